//! Which node types a task reads of its data, and how many nodes that leaves out.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::identity::StoredIdentity;
use crate::data::dataset::{Data, documents_of};
use crate::data::input::InputSettings;
use crate::{Recipe, Registry, Result};

#[derive(Clone)]
pub(super) struct NodeTypes {
    /// The input settings that the task uses. A user's own data is read whole by default.
    pub input: InputSettings,
    /// The settings without that default, if the default lets in further nodes of the data.
    narrower: Option<InputSettings>,
    /// The settings for a run's identity, which has the default only where it makes a difference.
    pub in_identity: InputSettings,
}

impl NodeTypes {
    pub fn new(recipe: &Recipe, task: &str, data: &Data, registry: &Registry) -> Result<Self> {
        let task = recipe.task(task)?;
        let input = recipe.settings.input_for(Some(task), registry)?;
        let written = task.shared.input.apply(&recipe.settings.input)?.normalized();
        Ok(if unread(&input, data) == unread(&written, data) {
            Self { input, narrower: None, in_identity: written }
        } else {
            Self { in_identity: input.clone(), input, narrower: Some(written) }
        })
    }

    /// Takes the narrower settings if some of `runs` have those and none has the wider ones, so
    /// that the runs continue and further seeds compare with them. Returns whether it did.
    pub fn narrow_to(&mut self, runs: &[&StoredIdentity]) -> bool {
        let is_used = |input: &InputSettings| runs.iter().any(|run| run.has_input(input));
        let narrower = self.narrower.take_if(|input| is_used(input) && !is_used(&self.in_identity));
        let Some(input) = narrower else { return false };
        (self.in_identity, self.input) = (input.clone(), input);
        true
    }

    /// How many nodes of each type do not reach the model.
    pub fn unread<'a>(&self, data: &'a Data) -> BTreeMap<&'a str, usize> {
        unread(&self.input, data)
    }

    pub fn describe_unread(&self, data: &Data) -> Option<String> {
        let counts = self.unread(data);
        let counts = counts.iter().map(|(kind, count)| format!("{count} `{kind}`")).join(", ");
        (!counts.is_empty()).then(|| {
            format!(
                "nodes left out by type: {counts}; `input.as_paragraphs = [\"*\"]` lets them in"
            )
        })
    }
}

fn unread<'a>(input: &InputSettings, data: &'a Data) -> BTreeMap<&'a str, usize> {
    let mut sums = BTreeMap::new();
    let documents = data.splits.values().flat_map(|examples| documents_of(examples));
    for document in documents.unique_by(|document| Arc::as_ptr(document)) {
        for (kind, count) in input.unread(document) {
            *sums.entry(kind).or_default() += count;
        }
    }
    sums
}

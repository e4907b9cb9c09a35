//! Which node types a task reads of its data, and how many nodes that leaves out.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use super::folder::MANIFEST_FILE;
use super::manifest::Manifest;
use crate::data::dataset::{Data, documents_of};
use crate::data::input::InputSettings;
use crate::{Recipe, Registry, Result};

pub(super) struct NodeTypes {
    /// What the task reads with.
    pub input: InputSettings,
    /// `input` before the default for a user's own data is filled in, if that default lets in
    /// further nodes of the data.
    narrower: Option<InputSettings>,
    /// `input` as a run's identity has it. A default that makes no difference to the data is left out.
    pub identity: Value,
}

impl NodeTypes {
    pub fn new(recipe: &Recipe, task: &str, data: &Data, registry: &Registry) -> Result<Self> {
        let task = recipe.task(task)?;
        let input = recipe.settings.input_for(Some(task), registry)?;
        let written = task.shared.input.apply(&recipe.settings.input)?.normalized();
        Ok(if unread(&input, data) == unread(&written, data) {
            Self { input, narrower: None, identity: json!(written) }
        } else {
            Self { identity: json!(input), input, narrower: Some(written) }
        })
    }

    /// Goes back to the narrower choice if a run in `task_folder` began with it on the same data,
    /// so that the run continues and further seeds compare with it. Returns whether it did.
    pub fn follow_earlier_runs(&mut self, task_folder: &Path, data_hashes: &Value) -> bool {
        let runs = std::fs::read_dir(task_folder).into_iter().flatten().flatten();
        // A damaged manifest is reported when its folder is claimed.
        let runs = runs.filter_map(|run| Manifest::read(&run.path().join(MANIFEST_FILE)).ok()?);
        let inputs = runs
            .filter(|run| run.identity()["data"] == *data_hashes)
            .map(|run| run.identity()["input"].clone())
            .collect_vec();
        let began_with = |input: &mut InputSettings| {
            inputs.contains(&json!(input)) && !inputs.contains(&self.identity)
        };
        let Some(input) = self.narrower.take_if(began_with) else { return false };
        (self.identity, self.input) = (json!(input), input);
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
    for document in data.splits.values().flat_map(|examples| documents_of(examples)) {
        for (kind, count) in input.unread(document) {
            *sums.entry(kind).or_default() += count;
        }
    }
    sums
}

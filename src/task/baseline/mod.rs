//! Baselines: predictions without a model, against which to compare a model's scores.

mod bm25;
mod lead;
mod majority;
mod mean;
mod random;
mod right_branching;

use std::cmp::Reverse;
use std::hash::Hash;

use anyhow::{Context, bail};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::component::{Catalog, Role, Shared, role};
use crate::data::dataset::Example;
use crate::data::input::InputSettings;
use crate::document::NodeId;
use crate::support::error::require;
use crate::task::prediction::{Output, OutputKind, Target};

/// Predicts one output of a task with no weights.
pub trait Baseline {
    /// Whether the baseline can predict this kind of output.
    fn gives(&self, kind: &OutputKind) -> bool;

    /// An output for each of the input's examples.
    fn predict(&self, input: &BaselineInput) -> Result<Vec<Output>>;
}
role!(Baseline, "baseline");

pub(crate) fn register(baselines: &mut Catalog<dyn Baseline>) -> Result<()> {
    baselines.add::<majority::Majority>("majority")?;
    baselines.add::<mean::Mean>("mean")?;
    baselines.add::<lead::Lead>("lead")?;
    baselines.add::<random::Random>("random")?;
    baselines.add::<bm25::Bm25>("bm25")?;
    baselines.add::<right_branching::RightBranching>("right-branching")
}

/// A baseline, which predicts one output of the task without a model.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct BaselineSettings {}

impl Shared for BaselineSettings {
    const ROLE: &'static str = <dyn Baseline>::NAME;
}

/// All that a baseline may look at.
#[non_exhaustive]
pub struct BaselineInput<'a> {
    /// The kind of output to predict.
    pub kind: &'a OutputKind,
    /// That output's target in each annotation of the training split.
    pub training: &'a [Target],
    /// The examples to predict for.
    pub examples: &'a [Example],
    /// The input settings, which say which nodes may be evidence.
    pub input: &'a InputSettings,
    /// A seed that differs between runs, outputs and splits.
    pub seed: u64,
}

impl BaselineInput<'_> {
    /// The nodes of an example's whole document that may be evidence.
    pub fn candidates(&self, example: &Example) -> Vec<NodeId> {
        let document = &example.document;
        document
            .reading_order()
            .iter()
            .copied()
            .filter(|&id| self.input.is_candidate(document.node(id)))
            .collect()
    }

    /// The output that predicts `target` with probability 1.
    fn output_for(&self, target: &Target) -> Result<Output> {
        match target {
            Target::Text(text) => Ok(Output::Text(text.clone())),
            Target::Answers(answers) => Ok(Output::Answers(answers.clone())),
            &Target::Class(class) => Ok(Output::Class(self.certainly(&[class]))),
            Target::Labels(classes) => Ok(Output::Class(self.certainly(classes))),
            _ => bail!("a baseline cannot repeat {target:?}"),
        }
    }

    /// The probability of each label, if exactly `classes` hold.
    fn certainly(&self, classes: &[usize]) -> Vec<f64> {
        let labels = self.kind.labels().unwrap_or_default();
        (0..labels.len()).map(|class| f64::from(classes.contains(&class))).collect()
    }

    fn require_training(&self) -> Result<()> {
        require!(
            !self.training.is_empty(),
            "this baseline needs a training split; add it to `data.path`, or divide the others with `data.resplit = {{}}`"
        );
        Ok(())
    }
}

/// The most frequent of `values`. Ties go to the first.
fn most_frequent<T: Eq + Hash>(values: impl Iterator<Item = T> + Clone) -> Result<T> {
    let counts = values.clone().counts();
    values.min_by_key(|value| Reverse(counts[value])).context("the training split has no labels")
}

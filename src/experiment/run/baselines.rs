//! A run without a model: each output comes from a baseline.

use serde_json::{Value, json};

use super::context::{Method, TaskContext};
use super::folder::{RunFolder, Scores};
use crate::data::dataset::Split;
use crate::support::ranks;
use crate::task::Record;
use crate::task::baseline::BaselineInput;
use crate::task::prediction::{Prediction, Targets};
use crate::{Registry, Result, Seed};

pub(super) struct Baselines<'a> {
    pub context: &'a TaskContext<'a>,
    pub registry: &'a Registry,
    /// The targets of each annotation in the training split.
    training: Vec<Targets>,
}

impl<'a> Baselines<'a> {
    pub fn new(context: &'a TaskContext, registry: &'a Registry) -> Result<Self> {
        let references =
            context.examples(Split::Train).iter().flat_map(|example| &example.references);
        let training =
            references.map(|reference| context.task.targets(reference)).collect::<Result<_>>()?;
        Ok(Self { context, registry, training })
    }

    fn predict(&self, split: Split, seed: Seed) -> Result<Vec<Record>> {
        let (task, examples) = (&self.context.task, self.context.examples(split));
        let mut predictions = vec![Prediction::new(); examples.len()];
        for (name, kind) in &task.outputs() {
            let Some(choice) = self.context.settings.shared.baselines.get(name) else { continue };
            let training: Vec<_> =
                self.training.iter().filter_map(|targets| targets.get(name).cloned()).collect();
            let input = BaselineInput {
                kind,
                training: &training,
                examples,
                input: &self.context.node_types.input,
                seed: seed.derive(split).derive(name).0,
            };
            for (prediction, output) in
                predictions.iter_mut().zip(self.registry.baselines.build(choice)?.predict(&input)?)
            {
                prediction.insert(name.clone(), output);
            }
        }
        Ok(examples
            .iter()
            .zip(&predictions)
            .map(|(example, prediction)| task.record(example, prediction))
            .collect())
    }
}

impl Method for Baselines<'_> {
    fn details(&self) -> Value {
        json!({})
    }

    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores> {
        ranks::lead(|| self.context.evaluate(seed, folder, |it| self.predict(it, Seed(seed))))
    }
}

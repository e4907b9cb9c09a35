//! A run without a model: each output comes from a baseline.

use serde_json::{Value, json};

use super::context::{Job, Method};
use super::folder::{RunFolder, Scores};
use crate::data::dataset::Split;
use crate::task::Record;
use crate::task::baseline::BaselineInput;
use crate::task::prediction::{Prediction, Targets};
use crate::{Registry, Result, Seed};

pub(super) struct Baselines<'a> {
    job: &'a Job<'a>,
    registry: &'a Registry,
    /// One per annotation of the training split.
    training: Vec<Targets>,
}

impl<'a> Baselines<'a> {
    pub fn new(job: &'a Job, registry: &'a Registry) -> Result<Self> {
        let references = job.examples(Split::Train).iter().flat_map(|example| &example.references);
        let training =
            references.map(|reference| job.task.targets(reference)).collect::<Result<_>>()?;
        Ok(Self { job, registry, training })
    }

    pub fn identity(&self) -> Value {
        json!({ "baselines": self.job.settings.shared.baselines, "input": self.job.node_types.identity })
    }

    fn predict(&self, split: Split, seed: Seed) -> Result<Vec<Record>> {
        let (task, examples) = (&self.job.task, self.job.examples(split));
        let mut predictions = vec![Prediction::new(); examples.len()];
        for (name, kind) in &task.outputs() {
            let Some(choice) = self.job.settings.shared.baselines.get(name) else { continue };
            let training: Vec<_> =
                self.training.iter().filter_map(|targets| targets.get(name).cloned()).collect();
            let input = BaselineInput {
                kind,
                training: &training,
                examples,
                input: &self.job.node_types.input,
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
        self.job.evaluate(seed, folder, |split| self.predict(split, Seed(seed)))
    }
}

//! The task as something to train on and to predict.

use std::collections::BTreeMap;

use super::job::Job;
use crate::dataset::Split;
use crate::input::{InputBuilder, Inputs};
use crate::model::{Lesson, Model};
use crate::support::interrupt;
use crate::support::progress::Progress;
use crate::task::{Metrics, Record};
use crate::train::Objective;
use crate::{Result, Seed};

pub(super) struct Finetuning<'a> {
    job: &'a Job<'a>,
    pub inputs: BTreeMap<Split, Inputs>,
    /// Each annotation is a lesson: the index of its example, and its own.
    annotations: Vec<(usize, usize)>,
}

impl<'a> Finetuning<'a> {
    pub fn new(job: &'a Job, builder: &std::sync::Arc<InputBuilder>) -> Result<Self> {
        let inputs = job
            .data
            .splits
            .iter()
            .map(|(&split, examples)| Ok((split, builder.prepare(examples)?)));
        let examples = job.examples(Split::Train).iter().enumerate();
        let annotations = examples.flat_map(|(index, example)| {
            (0..example.references.len()).map(move |own| (index, own))
        });
        Ok(Self { job, inputs: inputs.collect::<Result<_>>()?, annotations: annotations.collect() })
    }

    pub fn predict(&self, model: &Model, split: Split) -> Result<Vec<Record>> {
        let examples = self.job.examples(split);
        let progress = Progress::counting(format!("predict {split}"), 0, examples.len());
        let mut records = Vec::new();
        for (example, input) in examples.iter().zip(self.inputs[&split].iter()) {
            interrupt::check()?;
            let record = self.job.task.record(example, &model.predict(&example.document, &input)?);
            records.push(Record { cut: input.cut, ..record });
            progress.update(records.len() as u64, "");
        }
        Ok(records)
    }
}

impl Objective for Finetuning<'_> {
    fn lessons(&self) -> usize {
        self.annotations.len()
    }

    fn lesson(&self, index: usize, _: Seed) -> Result<Lesson<'_>> {
        let (index, annotation) = self.annotations[index];
        let example = &self.job.examples(Split::Train)[index];
        let targets = self.job.task.targets(&example.references[annotation])?;
        Ok(Lesson {
            document: &example.document,
            input: self.inputs[&Split::Train].get(index),
            targets,
        })
    }

    fn validate(&self, model: &Model) -> Result<Option<(Metrics, f64)>> {
        let (task, examples) = (&self.job.task, self.job.examples(Split::Dev));
        if examples.is_empty() {
            return Ok(None);
        }
        let metrics = task.score(examples, &self.predict(model, Split::Dev)?)?;
        let merit = task.merit(&metrics);
        Ok(Some((metrics, merit)))
    }
}

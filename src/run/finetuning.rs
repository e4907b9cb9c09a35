//! Fine-tuning the whole model on a task, and predicting with the result.

use std::collections::BTreeMap;

use serde_json::json;

use super::coverage::Coverage;
use super::folder::{RunFolder, Scores};
use super::foundation::Foundation;
use super::job::{Job, Predictor, PredictorFacts};
use crate::dataset::Split;
use crate::input::Inputs;
use crate::model::{Blueprint, Lesson, Model, Purpose};
use crate::support::progress::Progress;
use crate::support::{files, interrupt};
use crate::task::{Metrics, Record};
use crate::train::Objective;
use crate::{Result, Seed};

pub(super) struct Finetuning<'a> {
    job: &'a Job<'a>,
    foundation: Foundation<'a>,
    inputs: BTreeMap<Split, Inputs>,
    coverage: BTreeMap<Split, Coverage>,
    /// Each annotation is a lesson: the index of its example, and its own.
    annotations: Vec<(usize, usize)>,
}

impl<'a> Finetuning<'a> {
    pub fn new(foundation: Foundation<'a>) -> Result<Self> {
        let (job, builder) = (foundation.job, &foundation.blueprint.inputs);
        let inputs = job
            .data
            .splits
            .iter()
            .map(|(&split, examples)| Ok((split, builder.prepare(examples)?)));
        let examples = job.examples(Split::Train).iter().enumerate();
        let annotations = examples.flat_map(|(index, example)| {
            (0..example.references.len()).map(move |own| (index, own))
        });
        let inputs: BTreeMap<_, _> = inputs.collect::<Result<_>>()?;
        let coverage = inputs
            .iter()
            .map(|(&split, inputs)| (split, Coverage::measure(job.examples(split), inputs)))
            .collect();
        Ok(Self { job, foundation, inputs, coverage, annotations: annotations.collect() })
    }

    fn predict(&self, model: &Model, split: Split) -> Result<Vec<Record>> {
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
        if !self.job.has_gold(Split::Dev) {
            return Ok(None);
        }
        let metrics = task.score(examples, &self.predict(model, Split::Dev)?)?;
        let merit = task.merit(&metrics);
        Ok(Some((metrics, merit)))
    }
}

impl Predictor for Finetuning<'_> {
    fn facts(&self) -> Result<PredictorFacts> {
        let (mut facts, settings) = (self.foundation.facts()?, &self.job.settings.shared);
        let train = settings
            .train
            .as_ref()
            .map(|stage| self.foundation.stage_identity(stage, &stage.optimizer));
        facts.identity["heads"] = json!(settings.heads);
        facts.identity["train"] = json!(train.transpose()?);
        facts.details["inputs"] = json!(self.coverage);
        Ok(facts)
    }

    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores> {
        let (foundation, schedule) = (&self.foundation, self.job.settings.shared.train.as_ref());
        let size = schedule.map(|schedule| {
            schedule.size("train", self.lessons(), self.coverage[&Split::Train].mean_tokens())
        });
        foundation.announce(
            seed,
            self.coverage.iter().map(|(split, coverage)| format!("{split}: {coverage}")),
            size,
        );
        if !folder.model().exists() {
            let (model, log) = foundation.start("train", Seed(seed))?;
            match schedule {
                Some(schedule) => foundation
                    .training("train", &model, self, schedule, Seed(seed))
                    .run(&folder.state(), &folder.log(), &log)?,
                None => files::write_text(&folder.log(), &log)?,
            }
            foundation.save(&model, folder)?;
        }
        files::remove(&folder.state())?;
        // The scores are those of the saved model, as anyone else would open it.
        let model = Blueprint::of_folder(&folder.model(), foundation.registry)?.build(
            Purpose::Saved,
            foundation.device,
            foundation.registry,
        )?;
        self.job.evaluate(seed, folder, |split| self.predict(&model, split))
    }
}

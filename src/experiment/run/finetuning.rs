//! Fine-tuning the whole model on a task, and predicting with the result.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::auxiliary::Prerequisite;
use super::base_model::Foundation;
use super::context::{Job, Method};
use super::folder::{RunFolder, Scores};
use super::input_stats::Coverage;
use crate::data::dataset::Split;
use crate::data::input::{Inputs, UnknownText};
use crate::model::{Blueprint, Model, Purpose, Sample};
use crate::support::progress::Progress;
use crate::support::{files, hash, interrupt};
use crate::task::prediction::Targets;
use crate::task::{Metrics, Record};
use crate::train::{self, Objective, PredictionLog, Samples, Schedule};
use crate::{Result, Seed};

pub(super) struct Finetuning<'a> {
    job: &'a Job<'a>,
    foundation: Foundation<'a>,
    /// The models that graph modules need, by module.
    prerequisites: IndexMap<String, Prerequisite>,
    inputs: BTreeMap<Split, Inputs>,
    coverage: BTreeMap<Split, Coverage>,
    /// Each annotation is a sample: the index of its example, and its targets.
    annotations: Vec<(usize, Targets)>,
}

impl<'a> Finetuning<'a> {
    pub fn new(
        foundation: Foundation<'a>,
        prerequisites: IndexMap<String, Prerequisite>,
    ) -> Result<Self> {
        let (job, builder) = (foundation.job, &foundation.blueprint.inputs);
        let inputs = job
            .data
            .splits
            .iter()
            .map(|(&split, examples)| Ok((split, builder.prepare(examples)?)));
        let examples = job.examples(Split::Train).iter().enumerate();
        let annotations = examples.flat_map(|(index, example)| {
            example
                .references
                .iter()
                .map(move |reference| Ok((index, job.task.targets(reference)?)))
        });
        let inputs: BTreeMap<_, _> = inputs.collect::<Result<_>>()?;
        let coverage = inputs
            .iter()
            .map(|(&split, inputs)| {
                Ok((split, Coverage::measure(job.examples(split), inputs, &foundation)?))
            })
            .collect::<Result<_>>()?;
        Ok(Self {
            job,
            foundation,
            prerequisites,
            inputs,
            coverage,
            annotations: annotations.collect::<Result<_>>()?,
        })
    }

    /// All that decides the model, apart from the data and the seed.
    pub fn identity(
        foundation: &Foundation,
        prerequisites: &IndexMap<String, Prerequisite>,
    ) -> Result<Value> {
        let (mut identity, settings) = (foundation.identity()?, &foundation.job.settings.shared);
        let train =
            settings.train.as_ref().map(|stage| foundation.stage_identity(stage, &stage.optimizer));
        identity["heads"] = json!(settings.heads);
        identity["train"] = json!(train.transpose()?);
        if !foundation.blueprint.spec.graph.is_empty() {
            identity["graph"] = Self::graph_identity(foundation, prerequisites)?;
        }
        Ok(identity)
    }

    /// The graph modules' settings, with contents in place of the models and folders that they name.
    fn graph_identity(
        foundation: &Foundation,
        prerequisites: &IndexMap<String, Prerequisite>,
    ) -> Result<Value> {
        let (spec, registry) = (&foundation.blueprint.spec, foundation.registry);
        let mut identity = json!(spec.graph);
        for (name, source) in spec.auxiliaries(registry)? {
            remove_entries(&mut identity[&name], &json!(source));
            identity[&name]["companion"] = prerequisites[&name].key.as_str().into();
        }
        for (name, choice) in &spec.graph {
            if let Some(folder) = registry.graph_modules.build(choice)?.folder(registry)? {
                remove_entries(&mut identity[name], &json!({ "path": folder }));
                identity[name]["files"] = hash::of_folder(&folder)?.into();
            }
        }
        Ok(identity)
    }

    /// Whatever a graph module refuses, it refuses before training and not after.
    fn prepare(&self, model: &Model) -> Result<()> {
        let progress = Progress::counting(
            "prepare graphs",
            0,
            self.job.data.splits.values().flatten().count(),
        );
        let all = self
            .inputs
            .iter()
            .flat_map(|(&split, inputs)| self.job.examples(split).iter().zip(inputs.iter()));
        for (done, (example, input)) in (1..).zip(all) {
            model.prepare(&example.document, &input)?;
            progress.update(done, "");
        }
        Ok(())
    }

    /// Trains what is left to train, and writes the run's model.
    fn train(&self, schedule: Option<&Schedule>, seed: Seed, folder: &RunFolder) -> Result<()> {
        let foundation = &self.foundation;
        // They would be those of an earlier model.
        files::remove(&folder.prediction_logs())?;
        let (model, log) = if train::has_state(&folder.state()) {
            (
                foundation.blueprint.build(
                    Purpose::Task(seed),
                    foundation.device,
                    foundation.registry,
                )?,
                String::new(),
            )
        } else {
            foundation.start("train", seed)?
        };
        self.prepare(&model)?;
        let keep = || foundation.save(&model, folder);
        let Some(schedule) = schedule else {
            return files::write_text(&folder.log(), &log).and_then(|()| keep());
        };
        let training = foundation.training("train", &model, self, schedule, seed);
        training.run(&folder.state(), &folder.log(), &log, keep)
    }

    fn predict(
        &self,
        model: &Model,
        split: Split,
        prediction_log: PredictionLog,
    ) -> Result<Vec<Record>> {
        let examples = self.job.examples(split);
        prediction_log.complete(&format!("predict {split}"), examples.len(), |index| {
            let (example, input) = (&examples[index], self.inputs[&split].get(index));
            let (prediction, answer_cut) = model.predict_with_cut(&example.document, &input)?;
            let record = self.job.task.record(example, &prediction);
            Ok(Record { cut: input.cut, answer_cut, ..record }
                .with_threshold(model.evidence_threshold()))
        })
    }
}

/// Takes out of `settings`, at any depth, the keys that have the same value in `entries`.
fn remove_entries(settings: &mut Value, entries: &Value) {
    if let Some(table) = settings.as_object_mut() {
        table.retain(|key, value| entries.get(key) != Some(value));
        table.values_mut().for_each(|value| remove_entries(value, entries));
    }
}

impl Objective for Finetuning<'_> {
    fn samples(&self) -> Samples<'_> {
        let (examples, inputs) = (self.job.examples(Split::Train), &self.inputs[&Split::Train]);
        let annotations = &self.annotations;
        Samples::new(annotations.len(), move |number, _| {
            let (index, targets) = annotations[number].clone();
            Sample { document: &examples[index].document, input: inputs.get(index), targets }
        })
    }

    fn validate(
        &self,
        model: &Model,
        prediction_log: PredictionLog,
    ) -> Result<Option<(Metrics, f64)>> {
        let (task, examples) = (&self.job.task, self.job.examples(Split::Dev));
        if !self.job.has_gold(Split::Dev) {
            return Ok(None);
        }
        let metrics = task.score(examples, &self.predict(model, Split::Dev, prediction_log)?)?;
        let merit = task.merit(&metrics);
        Ok(Some((metrics, merit)))
    }
}

impl Method for Finetuning<'_> {
    fn details(&self) -> Value {
        let mut details = self.foundation.details();
        details["inputs"] = json!(self.coverage);
        details
    }

    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores> {
        let (foundation, schedule) = (&self.foundation, self.job.settings.shared.train.as_ref());
        if !folder.model().exists() {
            self.prerequisites.values().try_for_each(|model| model.provide(foundation.registry))?;
        }
        let size = schedule.map(|schedule| {
            schedule.size(
                "train",
                self.annotations.len(),
                self.coverage[&Split::Train].mean_tokens(),
            )
        });
        foundation.announce(
            seed,
            self.coverage.iter().map(|(split, coverage)| format!("{split}: {coverage}")),
            size,
        )?;
        self.coverage.values().map(|it| it.unknown).sum::<UnknownText>().warn(self.job.name);
        if !folder.model().exists() {
            self.train(schedule, Seed(seed), folder)?;
            interrupt::check()?;
        }
        // A kill may have come between writing the model and deleting this.
        files::remove(&folder.state())?;
        // The scores are those of the saved model, as anyone else would open it.
        let model = Blueprint::of_folder(&folder.model(), foundation.registry)?.build(
            Purpose::Saved,
            foundation.device,
            foundation.registry,
        )?;
        let predict = |split| {
            let records = self.predict(&model, split, folder.prediction_log(split));
            records.inspect(|records| Record::warn_of_cut_answers(records, split))
        };
        interrupt::deferred(|| self.job.evaluate(seed, folder, predict))
    }
}

//! Fine-tuning a model on a task, and predicting with the result.

use std::collections::BTreeMap;
use std::slice::from_ref;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::auxiliary::AuxiliaryStage;
use super::base_model::BaseModel;
use super::context::{Method, TaskContext};
use super::folder::{RunFolder, Scores};
use super::input_stats::InputStats;
use super::threshold;
use crate::data::dataset::Split;
use crate::data::input::{Inputs, UnknownText};
use crate::model::{Blueprint, Model, Purpose, Sample};
use crate::support::progress::Progress;
use crate::support::{files, interrupt, ranks};
use crate::task::prediction::Targets;
use crate::task::{self, Metrics, Record};
use crate::train::{self, Objective, PredictionLog, Samples, Schedule};
use crate::{Result, Seed};

pub(super) struct Finetuning<'a> {
    context: &'a TaskContext<'a>,
    base: BaseModel<'a>,
    /// The stages of the auxiliary models, by graph module.
    auxiliaries: IndexMap<String, AuxiliaryStage>,
    inputs: BTreeMap<Split, Inputs>,
    stats: BTreeMap<Split, InputStats>,
    /// Each annotation is a sample: the index of its example, and its targets.
    annotations: Vec<(usize, Targets)>,
}

impl<'a> Finetuning<'a> {
    pub fn new(base: BaseModel<'a>, auxiliaries: IndexMap<String, AuxiliaryStage>) -> Result<Self> {
        base.check_heads_can_learn()?;
        let (context, builder) = (base.context, &base.blueprint.inputs);
        let inputs = context
            .data
            .splits
            .iter()
            .map(|(&split, examples)| Ok((split, builder.prepare(examples)?)));
        let examples = context.examples(Split::Train).iter().enumerate();
        let annotations = examples.flat_map(|(index, example)| {
            example
                .references
                .iter()
                .map(move |reference| Ok((index, context.task.targets(reference)?)))
        });
        let inputs: BTreeMap<_, _> = inputs.collect::<Result<_>>()?;
        let stats = inputs
            .iter()
            .map(|(&split, inputs)| {
                Ok((split, InputStats::measure(context.examples(split), inputs, &base)?))
            })
            .collect::<Result<_>>()?;
        Ok(Self {
            context,
            base,
            auxiliaries,
            inputs,
            stats,
            annotations: annotations.collect::<Result<_>>()?,
        })
    }

    /// Builds every example's graphs, so that a graph module's errors come before training.
    fn prepare_graphs(&self, model: &Model) -> Result<()> {
        let progress = Progress::counting(
            "prepare graphs",
            0,
            self.context.data.splits.values().flatten().count(),
        );
        let all = self
            .inputs
            .iter()
            .flat_map(|(&split, inputs)| self.context.examples(split).iter().zip(inputs.iter()));
        for (done, (example, input)) in (1..).zip(all) {
            model.prepare(&example.document, &input)?;
            progress.update(done, "");
        }
        Ok(())
    }

    /// Trains what is left to train, and writes the run's model.
    fn train(&self, schedule: Option<&Schedule>, seed: Seed, folder: &RunFolder) -> Result<()> {
        let base = &self.base;
        // Any predictions so far are those of an earlier model.
        ranks::lead(|| files::remove(&folder.prediction_logs()))?;
        let (mut model, mut log) = if ranks::lead(|| Ok(train::has_state(&folder.state())))? {
            (base.blueprint.build(Purpose::Task(seed), base.device, base.registry)?, String::new())
        } else {
            base.start("train", seed)?
        };
        base.check_can_learn(&model)?;
        self.prepare_graphs(&model)?;
        log += &base.encode(&mut model, &self.inputs)?;
        model.observe(self.annotations.iter().map(|(_, targets)| targets));
        let save = || {
            self.fit_threshold(&model, folder)?;
            ranks::lead(|| base.save(&model, folder))
        };
        let Some(schedule) = schedule else {
            return ranks::lead(|| files::write_text(&folder.log(), &log)).and_then(|()| save());
        };
        self.check_best_by(&model, schedule)?;
        let training = base.training("train", &model, self, schedule, seed);
        training.run(&folder.state(), &folder.log(), &log, save)
    }

    /// Tries `best_by` on one dev example with all of the gold, so that a typo costs no training.
    fn check_best_by(&self, model: &Model, schedule: &Schedule) -> Result<()> {
        let (task, examples) = (&*self.context.task, self.context.examples(Split::Dev));
        let Some(name) = schedule.best_by.as_deref() else { return Ok(()) };
        let outputs = |it| task::targets_given(task, from_ref(it)).map_or(0, |given| given.len());
        let Some(index) = examples.iter().map(outputs).position_max() else { return Ok(()) };
        let record = self.record(model, Split::Dev, index)?;
        task::merit(task, Some(name), &task.score(&examples[index..=index], &[record])?).map(drop)
    }

    fn fit_threshold(&self, model: &Model, folder: &RunFolder) -> Result<()> {
        let Some(selection) = self.base.selection_to_fit() else { return Ok(()) };
        let fitted = match self.inputs.get(&Split::Dev) {
            Some(inputs) => threshold::fit(self.context, model, selection, inputs)?,
            None => self.context.threshold,
        };
        model.fitted_threshold.set(fitted);
        let keep = || files::write_json(&folder.threshold(), &fitted);
        if self.context.is_fold { ranks::lead(keep) } else { Ok(()) }
    }

    fn record(&self, model: &Model, split: Split, index: usize) -> Result<Record> {
        let (example, input) =
            (&self.context.examples(split)[index], self.inputs[&split].get(index));
        let (prediction, answer_cut) = model.predict_with_cut(&example.document, &input)?;
        let (cut, tokens) = (input.cut, input.ids.len() + input.cut.tokens);
        let record = self.context.task.record(example, &prediction);
        Ok(Record { cut, tokens, answer_cut, ..record }.with_threshold(model.evidence_threshold()))
    }

    fn predict(
        &self,
        model: &Model,
        split: Split,
        prediction_log: PredictionLog,
    ) -> Result<Vec<Record>> {
        let (label, total) = (format!("predict {split}"), self.context.examples(split).len());
        let tokens = |index| self.inputs[&split].tokens(index);
        prediction_log.complete(&label, total, tokens, |index| self.record(model, split, index))
    }
}

impl Objective for Finetuning<'_> {
    fn samples(&self) -> Samples<'_> {
        let (examples, inputs) = (self.context.examples(Split::Train), &self.inputs[&Split::Train]);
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
        let (task, examples) = (&self.context.task, self.context.examples(Split::Dev));
        if !self.context.has_gold(Split::Dev) {
            return Ok(None);
        }
        let metrics = task.score(examples, &self.predict(model, Split::Dev, prediction_log)?)?;
        let schedule = self.context.settings.shared.train.as_ref();
        let merit = task::merit(&**task, schedule.and_then(|it| it.best_by.as_deref()), &metrics)?;
        Ok(Some((metrics, merit)))
    }
}

impl Method for Finetuning<'_> {
    fn details(&self) -> Value {
        let mut details = self.base.details();
        details["inputs"] = json!(self.stats);
        details
    }

    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores> {
        let (base, schedule) = (&self.base, self.context.settings.shared.train.as_ref());
        if !ranks::exists(&folder.model())? {
            self.auxiliaries.values().try_for_each(|stage| stage.provide(base.registry))?;
        }
        let size = schedule.map(|schedule| {
            schedule.size("train", self.annotations.len(), self.stats[&Split::Train].mean_tokens())
        });
        base.announce(
            seed,
            self.stats.iter().map(|(split, stats)| format!("{split}: {stats}")),
            size,
        )?;
        self.stats.values().map(|it| it.unknown).sum::<UnknownText>().warn(self.context.name);
        if !ranks::exists(&folder.model())? {
            self.train(schedule, Seed(seed), folder)?;
            interrupt::check()?;
        }
        // A kill may have come between writing the model and deleting the state.
        ranks::lead(|| files::remove(&folder.state()))?;
        // Scoring the saved model shows that it opens, and gives the scores that its users will
        // get.
        let mut model = Blueprint::of_folder(&folder.model(), base.registry)?.build(
            Purpose::Saved,
            base.device,
            base.registry,
        )?;
        base.share_states(&mut model)?;
        let predict = |split| {
            let records = self.predict(&model, split, folder.prediction_log(split));
            records.inspect(|records| Record::warn_of_cut_answers(records, split))
        };
        interrupt::deferred(|| self.context.evaluate(seed, folder, predict))
    }
}

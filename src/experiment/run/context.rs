//! One task of a recipe with its data loaded: what all of its seeds share, whatever predicts.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::folder::{BySplit, RunFolder, Scores};
use super::manifest::Manifest;
use super::node_types::NodeTypes;
use crate::component::Choice;
use crate::data::dataset::{self, Data, Example, Split};
use crate::model::{self, TrainingExamples};
use crate::recipe::TaskSettings;
use crate::support::error::{Blame, bad_input, require};
use crate::support::wording::count;
use crate::support::{files, progress, secrets};
use crate::task::{self, Record, Tallies, Task};
use crate::{Recipe, Registry, Result};

/// Raise it when a change to the code changes what a stage gives, so that no old result is reused.
pub(super) const IMPLEMENTATION: u32 = 1;

pub(super) struct Job<'a> {
    pub name: &'a str,
    pub recipe: &'a Recipe,
    pub settings: &'a Choice<TaskSettings>,
    pub task: Box<dyn Task>,
    pub data: Data,
    pub data_hashes: BTreeMap<Split, String>,
    /// What the checkpoint was trained on, if it is the model of an earlier run.
    inherited: TrainingExamples,
    pub node_types: NodeTypes,
}

/// A way to get a job's predictions.
pub(super) trait Method {
    /// What a reader of a run's manifest may want to know besides its identity.
    fn details(&self) -> Value;

    /// Does what is left of one run, ending with [`Job::evaluate`].
    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores>;
}

impl<'a> Job<'a> {
    /// `checkpoint` is the folder of the weights that the task's model starts from.
    pub fn load(
        recipe: &'a Recipe,
        name: &'a str,
        checkpoint: Option<&Path>,
        registry: &Registry,
    ) -> Result<Self> {
        let settings = recipe.task(name)?;
        let source = &settings.shared.data;
        let mut data = source.shared.load(&*registry.datasets.build(source)?, &registry.formats)?;
        let inherited =
            checkpoint.map_or(Ok(TrainingExamples::none()), model::training_examples)?;
        if !settings.shared.heads.is_empty() {
            leave_out(&inherited, &mut data).blame(format_args!("task `{name}`"))?;
        }
        let data_hashes = hashes_of(&data)?;
        let job = Self {
            name,
            recipe,
            settings,
            task: registry.tasks.build(settings)?,
            node_types: NodeTypes::new(recipe, name, &data, registry)?,
            data,
            data_hashes,
            inherited,
        };
        let stages = &settings.shared;
        let can_train = if stages.train.is_some() || !stages.probes.is_empty() {
            job.has_gold(Split::Train)
        } else {
            stages.pretrain.is_none() || !job.examples(Split::Train).is_empty()
        };
        require!(
            can_train,
            "task `{name}` has nothing to train on; add the training split to `data.path`, or divide the others with `data.resplit = {{}}`"
        );
        job.describe_data().iter().for_each(|line| progress::note(format!("{name}: {line}")));
        for (&split, examples) in &job.data.splits {
            let given = task::targets_given(&*job.task, examples)?;
            let unlearnt = stages.heads.keys().find(|head| !given.contains(*head));
            if let Some(head) = unlearnt.filter(|_| split == Split::Train && stages.train.is_some())
            {
                return Err(bad_input!(
                    "no training example of task `{name}` has a target for the head `{head}`; add some, or set `tasks.{name}.heads.{head} = false`"
                ));
            }
        }
        Ok(job)
    }

    /// Reads the node types that the runs in `task_folder` began with.
    pub fn follow_earlier_runs(&mut self, task_folder: &Path) {
        if self.node_types.follow_earlier_runs(task_folder, &json!(self.data_hashes)) {
            let unread = self.node_types.describe_unread(&self.data).unwrap_or_default();
            progress::note(format!(
                "{}: as in the runs in {}, {unread}",
                self.name,
                task_folder.display()
            ));
        }
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.recipe.name, self.name)
    }

    /// Empty where the data lacks the split.
    pub fn examples(&self, split: Split) -> &[Example] {
        self.data.splits.get(&split).map_or(&[], Vec::as_slice)
    }

    /// Whether predictions for the split can be scored. A task without outputs makes its own labels.
    pub fn has_gold(&self, split: Split) -> bool {
        self.examples(split)
            .iter()
            .any(|example| !example.references.is_empty() || self.task.outputs().is_empty())
    }

    fn describe_data(&self) -> Vec<String> {
        let size = |split| match self.examples(split) {
            [] => format!("no {split} split"),
            examples => format!(
                "{split} {} on {}",
                count(examples.len(), "example"),
                count(dataset::documents_of(examples).len(), "document")
            ),
        };
        [Split::ALL.map(size).join("; ")]
            .into_iter()
            .chain(self.data.notes.iter().cloned())
            .chain(self.node_types.describe_unread(&self.data))
            .collect()
    }

    /// All that decides the result of a run, given what decides its method's predictions.
    pub fn identity(&self, seed: u64, mut identity: Value) -> Value {
        identity["implementation"] = IMPLEMENTATION.into();
        identity["seed"] = seed.into();
        identity["task"] = json!({ "type": self.settings.name, "settings": self.settings.own });
        identity["data"] = json!(self.data_hashes);
        secrets::redact_json(identity)
    }

    /// What the task's model will have been trained on.
    pub fn training_examples(&self) -> Result<TrainingExamples> {
        let stages = &self.settings.shared;
        let trains = stages.train.is_some() || stages.pretrain.is_some();
        self.inherited.clone().with(if trains { self.examples(Split::Train) } else { &[] })
    }

    pub fn manifest(&self, seed: u64, identity: Value, mut details: Value) -> Manifest {
        let sizes: BTreeMap<_, _> =
            self.data.splits.iter().map(|(split, examples)| (split, examples.len())).collect();
        details["recipe"] = self.recipe.name.as_str().into();
        details["protocol"] = self.task.protocol().into();
        details["data"] = json!({ "path": self.settings.shared.data.shared.path, "examples": sizes, "counts": self.data.counts });
        details["unread_nodes"] = json!(self.node_types.unread(&self.data));
        Manifest::new(self.name, seed, identity, details)
    }

    /// Predicts and scores dev and test. Writing the scores finishes the run.
    pub fn evaluate(
        &self,
        seed: u64,
        folder: &RunFolder,
        predict: impl Fn(Split) -> Result<Vec<Record>>,
    ) -> Result<Scores> {
        let mut scores = Scores::new(self.name, seed);
        let (mut tallies, mut breakdown) = (BySplit::new(), BySplit::new());
        for (split, metrics) in [(Split::Dev, &mut scores.dev), (Split::Test, &mut scores.test)] {
            let examples = self.examples(split);
            if examples.is_empty() {
                continue;
            }
            let records = predict(split)?;
            folder.write_predictions(split, &records)?;
            if self.has_gold(split) {
                *metrics = self.task.score(examples, &records)?;
                *tallies.of(split) = self.tallies_by_document(examples, &records)?;
                *breakdown.of(split) = self.task.breakdown(examples, &records)?;
                continue;
            }
            let mut message = format!(
                "{}: {split} has no annotations, so it gets predictions but no score",
                self.name
            );
            if let Some(submission) = self.task.submission(&records) {
                files::write_json(&folder.submission(split), &submission)?;
                let file = folder.destination().submission(split);
                message += &format!("; to submit: {}", file.display());
            }
            progress::note(message);
        }
        folder.write_tallies(&tallies)?;
        folder.write_breakdown(&breakdown)?;
        folder.finish(&scores)?;
        Ok(scores)
    }

    fn tallies_by_document(
        &self,
        examples: &[Example],
        records: &[Record],
    ) -> Result<IndexMap<String, Tallies>> {
        let examples =
            examples.iter().cloned().into_group_map_by(|example| example.document.id().to_owned());
        let mut by_document: IndexMap<_, Vec<_>> = IndexMap::new();
        for record in records {
            by_document.entry(record.document.clone()).or_default().push(record.clone());
        }
        let tally = |(document, records): (String, Vec<Record>)| {
            let tallies =
                self.task.tally(examples.get(&document).map_or(&[], Vec::as_slice), &records)?;
            Ok((document, tallies))
        };
        let mut tallies: IndexMap<_, _> =
            by_document.into_iter().map(tally).collect::<Result<_>>()?;
        if self.task.drops_empty_ratios() {
            task::drop_empty_ratios(tallies.values_mut().collect());
        }
        Ok(tallies)
    }
}

pub(super) fn hashes_of(data: &Data) -> Result<BTreeMap<Split, String>> {
    data.splits
        .iter()
        .map(|(&split, examples)| Ok((split, dataset::fingerprint(examples)?)))
        .collect()
}

/// Takes the examples that the checkpoint was trained on out of dev and test.
fn leave_out(trained_on: &TrainingExamples, data: &mut Data) -> Result<()> {
    if !trained_on.complete {
        let warning = "warning: the checkpoint does not record its training examples; any of them \
                       in dev or test are scored like the others";
        data.notes.push(warning.to_owned());
    }
    for split in [Split::Dev, Split::Test] {
        let Some(examples) = data.splits.remove(&split) else { continue };
        let unseen = trained_on.unseen(&examples)?;
        require!(
            split != Split::Test || !unseen.is_empty(),
            "the checkpoint was trained on every test example; add others"
        );
        if let seen @ 1.. = examples.len() - unseen.len() {
            data.count(&format!("{split}_examples_that_trained_the_checkpoint"), seen);
            let seen = count(seen, &format!("{split} example"));
            data.notes.push(format!("left out {seen} that the checkpoint was trained on"));
        }
        if !unseen.is_empty() {
            data.splits.insert(split, unseen);
        }
    }
    Ok(())
}

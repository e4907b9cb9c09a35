//! One task of a recipe with its data loaded, which all of the task's seeds share.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::folder::{BySplit, RunFolder, Scores};
use super::identity::{Components, DataIdentity, Identity, RunKind};
use super::manifest::Manifest;
use super::node_types::NodeTypes;
use crate::component::Choice;
use crate::data::dataset::{self, Data, Example, Split, duplicates};
use crate::model::{self, TrainingExamples};
use crate::recipe::TaskSettings;
use crate::support::error::{Blame, bad_input, require};
use crate::support::wording::count;
use crate::support::{files, progress, ranks};
use crate::task::{self, Record, Tallies, Task};
use crate::{Recipe, Registry, Result};

pub(super) struct TaskContext<'a> {
    /// The task's name in the recipe.
    pub name: &'a str,
    pub recipe: &'a Recipe,
    pub settings: &'a Choice<TaskSettings>,
    pub kind: RunKind,
    pub task: Arc<dyn Task>,
    pub components: Components,
    pub data: Data,
    pub data_identity: DataIdentity,
    /// Whether `data` has the examples that version 0.1.0 chose, in place of today's.
    pub keeps_released_examples: bool,
    /// Whether `data` is that of one fold, whose model is not kept.
    pub is_fold: bool,
    /// The mean of the folds' evidence thresholds, for the model on all the data, which has no dev.
    pub threshold: Option<f64>,
    /// What the checkpoint and the selector were trained on, if they are models of earlier runs.
    pub inherited: TrainingExamples,
    pub node_types: NodeTypes,
}

/// How the runs of one [`RunKind`] get their predictions.
pub(super) trait Method {
    /// The entries of a run's manifest that are particular to this kind.
    fn details(&self) -> Value;

    /// Does what is left of one run, ending with [`TaskContext::evaluate`].
    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores>;
}

impl<'a> TaskContext<'a> {
    /// `checkpoints` are the folders of the weights that the task's model and its selector start
    /// from.
    pub fn load(
        recipe: &'a Recipe,
        name: &'a str,
        checkpoints: &[&Path],
        registry: &Registry,
    ) -> Result<Self> {
        let settings = recipe.task(name)?;
        let (source, kind) = (&settings.shared.data, RunKind::of(&settings.shared));
        let (task, dataset) = (registry.tasks.build(settings)?, registry.datasets.build(source)?);
        let mut data = source.shared.load(&*dataset, task.needs(), &registry.formats)?;
        let mut inherited = TrainingExamples::none();
        for checkpoint in checkpoints {
            inherited.merge(model::training_examples(checkpoint)?);
        }
        leave_out(&inherited, kind, &mut data).blame(format_args!("task `{name}`"))?;
        let components = Components::of_run(recipe, name, registry)?;
        let context = Self {
            name,
            recipe,
            settings,
            kind,
            task: task.into(),
            node_types: NodeTypes::new(recipe, name, &data, registry)?,
            data_identity: DataIdentity::new(&data, &components)?,
            components,
            data,
            keeps_released_examples: false,
            is_fold: false,
            threshold: None,
            inherited,
        };
        let stages = &settings.shared;
        let can_train = if stages.train.is_some() || kind == RunKind::Probing {
            context.has_gold(Split::Train)
        } else {
            stages.pretrain.is_none() || !context.examples(Split::Train).is_empty()
        };
        require!(
            can_train,
            "task `{name}` has nothing to train on; add the training split to `data.path`, or divide the others with `data.resplit = {{}}`"
        );
        for line in context.describe_data() {
            progress::note(match line.strip_prefix("warning: ") {
                Some(warning) => format!("warning: {name}: {warning}"),
                None => format!("{name}: {line}"),
            });
        }
        for (&split, examples) in &context.data.splits {
            let given = task::targets_given(&*context.task, examples)?;
            let without_targets = stages.heads.keys().find(|head| !given.contains(*head));
            if let Some(head) =
                without_targets.filter(|_| split == Split::Train && stages.train.is_some())
            {
                return Err(bad_input!(
                    "no training example of task `{name}` has a target for the head `{head}`; add some, or set `tasks.{name}.heads.{head} = false`"
                ));
            }
        }
        Ok(context)
    }

    /// A task whose only examples are `train`, whatever its recipe says of the data.
    pub fn of_training(
        recipe: &'a Recipe,
        name: &'a str,
        train: Vec<Example>,
        checkpoint: &Path,
        registry: &Registry,
    ) -> Result<Self> {
        let (settings, mut data) = (recipe.task(name)?, Data::default());
        data.splits.extend((!train.is_empty()).then_some((Split::Train, train)));
        let components = Components::of_run(recipe, name, registry)?;
        Ok(Self {
            name,
            recipe,
            settings,
            kind: RunKind::of(&settings.shared),
            task: registry.tasks.build(settings)?.into(),
            node_types: NodeTypes::new(recipe, name, &data, registry)?,
            data_identity: DataIdentity::new(&data, &components)?,
            components,
            data,
            keeps_released_examples: false,
            is_fold: false,
            threshold: None,
            inherited: model::training_examples(checkpoint)?,
        })
    }

    /// The same task on other `splits`, which are made of this context's examples.
    pub fn with_splits(&self, splits: BTreeMap<Split, Vec<Example>>) -> Result<Self> {
        let data = Data { splits, ..Data::default() };
        Ok(Self {
            task: self.task.clone(),
            components: self.components.clone(),
            data_identity: DataIdentity::new(&data, &self.components)?,
            data,
            inherited: self.inherited.clone(),
            node_types: self.node_types.clone(),
            ..*self
        })
    }

    /// Takes the examples that the checkpoint was trained on out of the dev and test of `data`.
    pub fn leave_out_inherited(&self, data: &mut Data) -> Result<()> {
        leave_out(&self.inherited, self.kind, data).blame(format_args!("task `{}`", self.name))
    }

    /// Whether the files have test examples that are also in train, and that were left out.
    pub fn has_test_copies(&self) -> bool {
        self.data.counts.contains_key(&duplicates::count_name(Split::Test))
    }

    /// Whether a run on this data kept such examples in its test split, as version 0.1.0 did.
    pub fn has_leaked_into(&self, run: &Manifest) -> bool {
        self.has_test_copies() && !run.left_out_test_copies()
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.recipe.name, self.name)
    }

    /// The examples of `split`, or none if the data lacks it.
    pub fn examples(&self, split: Split) -> &[Example] {
        self.data.splits.get(&split).map_or(&[], Vec::as_slice)
    }

    /// Whether predictions for the split can be scored. Probes make their own labels.
    pub fn has_gold(&self, split: Split) -> bool {
        self.examples(split)
            .iter()
            .any(|example| !example.references.is_empty() || self.kind == RunKind::Probing)
    }

    fn describe_data(&self) -> Vec<String> {
        let size = |examples: &[Example]| {
            let documents = count(dataset::documents_of(examples).len(), "document");
            format!("{} on {documents}", count(examples.len(), "example"))
        };
        let of_split = |split| match self.examples(split) {
            [] => format!("no {split} split"),
            examples => format!("{split} {}", size(examples)),
        };
        let sizes = match &self.data.folds {
            Some(folds) => format!("{} folds of {}", folds.count, size(self.examples(Split::Test))),
            None => Split::ALL.map(of_split).join("; "),
        };
        [sizes]
            .into_iter()
            .chain(self.data.notes.iter().cloned())
            .chain(self.node_types.describe_unread(&self.data))
            .collect()
    }

    /// The examples that the task's model will have been trained on, with the checkpoint's own.
    pub fn training_examples(&self) -> Result<TrainingExamples> {
        let trains = self.settings.shared.trains();
        let used = |split| if trains { self.examples(split) } else { &[] };
        self.inherited.clone().with(used(Split::Train))?.with_validation(used(Split::Dev))
    }

    pub fn manifest(&self, identity: &Identity, mut details: Value) -> Manifest {
        details["recipe"] = self.recipe.name.as_str().into();
        details["protocol"] = self.task.protocol().into();
        details["data"] = json!({ "path": self.settings.shared.data.shared.path });
        details["unread_nodes"] = json!(self.node_types.unread(&self.data));
        let mut manifest = Manifest::new(self.name, identity, details);
        manifest.keeps_released_examples = self.keeps_released_examples;
        manifest.set_counts(&self.data);
        manifest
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
            let mut records = predict(split)?;
            if self.kind != RunKind::Probing {
                task::grade(&*self.task, examples, &mut records)?;
            }
            ranks::lead(|| folder.write_predictions(split, &records))?;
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
                ranks::lead(|| files::write_json(&folder.submission(split), &submission))?;
                let file = folder.destination().submission(split);
                message += &format!("; to submit: {}", file.display());
            }
            progress::note(message);
        }
        ranks::lead(|| {
            folder.write_tallies(&tallies)?;
            folder.write_breakdown(&breakdown)?;
            folder.finish(&scores)
        })?;
        Ok(scores)
    }

    /// The record of each example of `split`, from files of predictions.
    pub fn stored_records(&self, split: Split, paths: &[PathBuf]) -> Result<Vec<Record>> {
        let mut by_id = HashMap::new();
        for path in paths {
            by_id.extend(files::read_json_lines(path, |it: Record| Ok((it.id.clone(), it)))?);
        }
        let record = |example: &Example| {
            by_id.remove(&example.id).ok_or_else(|| {
                let paths = paths.iter().map(|path| path.display()).join(" with ");
                bad_input!("{paths} lacks example {}", example.id)
            })
        };
        self.examples(split).iter().map(record).collect()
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

/// Takes the checkpoint's training examples out of dev and test, and its dev examples out of test.
/// Probes keep them, as the checkpoint has not seen a probe's labels.
fn leave_out(trained_on: &TrainingExamples, kind: RunKind, data: &mut Data) -> Result<()> {
    if kind != RunKind::Finetuning {
        return Ok(());
    }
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
        let untrained = unseen.len();
        let unseen =
            if split == Split::Test { trained_on.not_validated_on(&unseen)? } else { unseen };
        if let seen @ 1.. = untrained - unseen.len() {
            require!(
                !unseen.is_empty(),
                "the checkpoint was trained or validated on every test example; add others"
            );
            data.count("test_examples_that_validated_the_checkpoint", seen);
            let seen = count(seen, "test example");
            data.notes.push(format!("left out {seen} that the checkpoint was validated on"));
        }
        if !unseen.is_empty() {
            data.splits.insert(split, unseen);
        }
    }
    Ok(())
}

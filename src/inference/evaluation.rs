//! Scoring a trained model on its own data or on other data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Predictor, held_out, task_of};
use crate::data::dataset::jsonl::{self, Jsonl};
use crate::data::dataset::{self, Data, DataFiles, Dataset, Example, Location, Split};
use crate::data::input::UnknownText;
use crate::experiment::run::RunFolder;
use crate::model::{SavedModel, TrainingExamples};
use crate::support::error::{Blame, require};
use crate::support::files::{self, OutputFile};
use crate::support::progress::{Progress, note};
use crate::support::wording::count;
use crate::task::{self, Record};
use crate::{DeviceChoice, Registry, Result};

/// What to score a model on.
#[derive(clap::Args)]
pub(crate) struct Evaluation {
    /// Data in the layout that the model was trained on, or your own JSON lines [default: its own data]
    #[arg(long, value_name = "PATH")]
    data: Option<String>,
    /// The split to score [default: dev and test, or else the only one]
    #[arg(long, value_enum, ignore_case = true)]
    split: Option<Split>,
    /// Also write the predictions to this file, as JSON lines
    #[arg(long, value_name = "FILE")]
    predictions: Option<PathBuf>,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

impl Evaluation {
    /// The scores, under their splits as in a run's `metrics.json`.
    pub fn of(&self, folder: &Path, registry: &Registry) -> Result<Value> {
        let out = self.predictions.as_deref().map(predictions_file).transpose()?;
        let saved = SavedModel::read(folder, registry)?;
        let (settings, outputs) = (task_of(&saved)?, saved.spec.outputs());
        let (source, formats) = (&settings.shared.data, &registry.formats);
        let mut task = registry.tasks.build(&settings)?;
        let mut is_own = source.name == "jsonl";
        let mut data = match &self.data {
            None => source.shared.load(&*registry.datasets.build(source)?, formats)?,
            Some(path) => {
                let files = DataFiles::gather(&[Location(path.clone())])?;
                if !is_own && jsonl::holds_examples(&files)? {
                    is_own = true;
                    task = task::generic_for(&outputs).blame(path)?;
                    Jsonl {}.load(&files, formats)?
                } else {
                    registry.datasets.build(source)?.load(&files, formats)?
                }
            }
        };
        out.iter().try_for_each(|out| out.check(folder))?;
        if self.data.is_none() {
            note(format!("data: {}", source.shared.path.as_slice().iter().join(", ")));
        }
        let own = self.data.is_none().then_some(&mut data);
        let trained_on = held_out::training_examples(folder, source, own, registry)?;
        data.notes.iter().for_each(note);
        // A lone file is loaded as training data, unless its name says otherwise.
        let says_train = self.data.as_ref().is_none_or(|path| {
            let (path, endings) =
                (&Location(path.clone()).without_query(), files::JSON_LINES_ENDINGS);
            let is_lone = files::has_ending(path, &endings)
                || (is_own && files::has_ending(path, &files::JSON_ENDINGS));
            !is_lone || dataset::split_of(path) == Some(Split::Train)
        });
        if !says_train && let Some(examples) = data.splits.remove(&Split::Train) {
            data.splits.insert(self.split.unwrap_or(Split::Test), examples);
        }
        let (splits, left_out) = without(&trained_on, self.splits(&data)?)?;
        for (_, examples) in &splits {
            task::targets_given(&*task, examples)?;
        }
        let predictor = Predictor { task, ..Predictor::of(saved, self.device, registry)? };
        let mut result =
            json!({ "format": 1, "task": settings.name, "protocol": predictor.task.protocol() });
        if !left_out.is_empty() {
            result["training_examples_left_out"] = json!(left_out);
        }
        if !trained_on.complete {
            result["training_examples_known"] = false.into();
        }
        let mut all = Vec::new();
        for (split, examples) in &splits {
            let progress = Progress::counting(format!("predict {split}"), 0, examples.len());
            let answer = |(done, example): (u64, &Example)| {
                progress.update(done, "");
                predictor
                    .answer(example)
                    .map(|(record, _)| record)
                    .map_err(|error| error.context(format!("example {}", example.id)))
            };
            let records: Vec<Record> = (0..).zip(examples).map(answer).try_collect()?;
            let partial = records.iter().filter(|record| !record.unread.is_empty()).count();
            note(format!(
                "{split}: {}; {partial} read only in part",
                count(examples.len(), "example")
            ));
            records.iter().map(|record| record.unknown).sum::<UnknownText>().warn(split);
            Record::warn_of_cut_answers(&records, split);
            let is_annotated = examples.iter().any(|example| !example.references.is_empty());
            let metrics = is_annotated
                .then(|| predictor.task.score(examples, &records))
                .transpose()?
                .unwrap_or_default();
            if metrics.is_empty() {
                note(format!(
                    "{split} has no annotations of what this model predicts, so it gets no score"
                ));
            }
            result[split.to_string()] = json!(metrics);
            all.extend(records);
        }
        out.iter().try_for_each(|out| files::write_json_lines(&out.path, &all))?;
        Ok(result)
    }

    fn splits<'a>(&self, data: &'a Data) -> Result<Vec<(Split, &'a [Example])>> {
        let is_wanted = |split: Split| {
            self.split
                .map_or(split != Split::Train || data.splits.len() == 1, |wanted| split == wanted)
        };
        let splits = data
            .splits
            .iter()
            .filter(|(split, _)| is_wanted(**split))
            .map(|(&split, examples)| (split, &examples[..]));
        let splits = splits.collect_vec();
        require!(
            !splits.is_empty(),
            "the data has no such split, only: {}",
            data.splits.keys().join(", ")
        );
        Ok(splits)
    }
}

type BySplit<T> = BTreeMap<Split, T>;

/// The examples to score, and how many of dev and test the model was trained on.
fn without(
    trained_on: &TrainingExamples,
    splits: Vec<(Split, &[Example])>,
) -> Result<(BySplit<Vec<Example>>, BySplit<usize>)> {
    let (mut kept, mut left_out) = (BySplit::new(), BySplit::new());
    let last = splits.last().map(|&(split, _)| split);
    for (split, examples) in splits {
        let unseen =
            if split == Split::Train { examples.to_vec() } else { trained_on.unseen(examples)? };
        require!(
            !unseen.is_empty() || Some(split) != last,
            "the model was trained on every {split} example; name others with `--data`"
        );
        if let seen @ 1.. = examples.len() - unseen.len() {
            note(format!(
                "{split}: left out {} that the model was trained on",
                count(seen, "example")
            ));
            left_out.insert(split, seen);
        }
        if !unseen.is_empty() {
            kept.insert(split, unseen);
        }
    }
    Ok((kept, left_out))
}

/// Refuses a file that this command does not read, but that is plainly not its own to replace.
fn predictions_file(path: &Path) -> Result<OutputFile> {
    let out = OutputFile::new(path, "--predictions")?;
    out.refuse_if("part of a run", |path| {
        let path = path.canonicalize().unwrap_or_default();
        let run = RunFolder::new(path.with_file_name(""));
        run.manifest().exists() && run.is_finished() && run.contents().contains(&path)
    })?;
    out.refuse_if("a file of examples", |path| {
        let start = files::start_of(path, 1 << 20);
        let start = String::from_utf8_lossy(&start).to_lowercase();
        // Every prediction has a `cut`.
        !start.contains("\"cut\"")
            && ["\"document\"", "\"text\""].iter().any(|key| start.contains(key))
    })?;
    Ok(out)
}

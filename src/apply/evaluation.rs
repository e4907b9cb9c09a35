//! Scoring a trained model on its own data or on other data.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Predictor, task_of};
use crate::dataset::jsonl::{self, Jsonl};
use crate::dataset::{self, Data, DataFiles, Dataset, Example, Location, Split};
use crate::input::UnknownText;
use crate::model::SavedModel;
use crate::support::error::{Blame, require};
use crate::support::files;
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
                    task = task::general(&outputs).blame(path)?;
                    Jsonl {}.load(&files, formats)?
                } else {
                    registry.datasets.build(source)?.load(&files, formats)?
                }
            }
        };
        data.notes.iter().for_each(note);
        // A lone file is loaded as training data, unless its name says otherwise.
        let says_train = self.data.as_ref().is_none_or(|path| {
            let (path, endings) = (Path::new(path), files::JSON_LINES_ENDINGS);
            let is_lone = files::has_ending(path, &endings)
                || (is_own && files::has_ending(path, &files::JSON_ENDINGS));
            !is_lone || dataset::split_of(path) == Some(Split::Train)
        });
        if !says_train && let Some(examples) = data.splits.remove(&Split::Train) {
            data.splits.insert(self.split.unwrap_or(Split::Test), examples);
        }
        let splits = self.splits(&data)?;
        for (_, examples) in &splits {
            task::targets_given(&*task, examples)?;
        }
        let predictor = Predictor { task, ..Predictor::of(saved, self.device, registry)? };
        let mut result =
            json!({ "format": 1, "task": settings.name, "protocol": predictor.task.protocol() });
        let mut all = Vec::new();
        for (split, examples) in splits {
            let progress = Progress::counting(format!("predict {split}"), 0, examples.len());
            let answer = |(done, example): (u64, &Example)| {
                progress.update(done, "");
                predictor
                    .answer(example)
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
        self.predictions.iter().try_for_each(|path| files::write_json_lines(path, &all))?;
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

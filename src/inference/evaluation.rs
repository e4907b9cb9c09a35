//! Scoring a trained model on its own data or on other data.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use itertools::Itertools;
use serde_json::{Value, json};

use super::held_out::{self, HeldOut};
use super::predictor::{Predictor, task_of};
use crate::data::dataset::jsonl::{self, Jsonl};
use crate::data::dataset::{self, Data, DataFiles, Dataset, Example, Location, Split};
use crate::data::input::UnknownText;
use crate::experiment::run::RunFolder;
use crate::model::SavedModel;
use crate::support::error::{Blame, require};
use crate::support::files::{self, OutputFile};
use crate::support::progress::{Progress, note};
use crate::support::wording::count;
use crate::task::{self, Metrics, Record};
use crate::{DeviceChoice, Registry, Result};

#[derive(clap::Args)]
pub(crate) struct EvaluateArgs {
    /// The `model` folder of a run
    model: PathBuf,
    /// Data in the layout that the model was trained on, or your own JSON lines [default: the model's own data]
    #[arg(long, value_name = "PATH")]
    data: Option<String>,
    /// The split to score [default: dev and test, or else the only one]
    #[arg(long, value_enum, ignore_case = true)]
    split: Option<Split>,
    /// Also write the predictions to this file, as JSON lines
    #[arg(long, value_name = "FILE")]
    predictions: Option<PathBuf>,
    /// Put every node directly under the root, to see how much the model relies on the tree
    #[arg(long)]
    flatten: bool,
    /// Where to run: auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

impl EvaluateArgs {
    /// The scores, under the names of their splits as in a run's `metrics.json`.
    pub fn evaluate(&self, registry: &Registry) -> Result<Value> {
        let out = self.predictions.as_deref().map(predictions_file).transpose()?;
        let saved = SavedModel::read(&self.model, registry)?;
        let settings = task_of(&saved)?;
        let (source, formats) = (&settings.shared.data, &registry.formats);
        let mut task = registry.tasks.build(&settings)?;
        let mut data = match &self.data {
            None => {
                let dataset = registry.datasets.build(source)?;
                let data = source.shared.load(&*dataset, task.needs(), formats)?;
                note(format!("data: {}", source.shared.path.as_slice().iter().join(", ")));
                data
            }
            Some(path) => {
                let location = Location(path.clone());
                let files = DataFiles::gather(std::slice::from_ref(&location))?;
                let mut is_jsonl = source.name == "jsonl";
                let mut data = if !is_jsonl && jsonl::holds_examples(&files)? {
                    is_jsonl = true;
                    task = task::generic_for(&saved.spec.outputs()).blame(&location)?;
                    Jsonl {}.load_for(task.needs(), &files, formats)?
                } else {
                    registry.datasets.build(source)?.load_for(task.needs(), &files, formats)?
                };
                if is_file_without_split(&location.without_query(), is_jsonl)
                    && let Some(examples) = data.splits.remove(&Split::Train)
                {
                    data.splits.insert(self.split.unwrap_or(Split::Test), examples);
                }
                data
            }
        };
        out.iter().try_for_each(|out| out.check(&self.model))?;
        let is_own = self.data.is_none();
        let seen = held_out::training_examples(&self.model, source, &mut data, is_own, registry)?;
        data.notes.iter().for_each(note);
        let held_out = HeldOut::new(&seen, &self.splits(&data)?)?;
        for examples in held_out.splits.values() {
            task::targets_given(&*task, examples)?;
        }
        let mut result = json!({ "format": 1, "task": settings.name, "protocol": task.protocol() });
        for (key, counts) in [
            ("training_examples_left_out", &held_out.trained_on),
            ("validation_examples_left_out", &held_out.validated_on),
        ] {
            if !counts.is_empty() {
                result[key] = json!(counts);
            }
        }
        if !seen.complete {
            result["training_examples_known"] = false.into();
        }
        if self.flatten {
            result["flattened"] = true.into();
        }
        let predictor = Predictor::new(saved, task, self.device, registry)?;
        let mut all_records = Vec::new();
        for (&split, examples) in &held_out.splits {
            let (records, metrics) = score_split(&predictor, split, examples, self.flatten)?;
            result[split.to_string()] = json!(metrics);
            all_records.extend(records);
        }
        out.iter().try_for_each(|out| files::write_json_lines(&out.path, &all_records))?;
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

/// Whether `path` is a single file that was loaded as training data only by default, and not
/// because its name says so.
fn is_file_without_split(path: &Path, is_jsonl: bool) -> bool {
    let is_single_file = files::has_ending(path, &files::JSON_LINES_ENDINGS)
        || files::has_ending(path, &dataset::TABLE_ENDINGS)
        || (is_jsonl && files::has_ending(path, &files::JSON_ENDINGS));
    is_single_file && dataset::split_of(path) != Some(Split::Train)
}

fn score_split(
    predictor: &Predictor,
    split: Split,
    examples: &[Example],
    flatten: bool,
) -> Result<(Vec<Record>, Metrics)> {
    let progress = Progress::counting(format!("predict {split}"), 0, examples.len());
    let mut records = Vec::new();
    let flat = flatten.then(|| flattened(examples)).transpose()?;
    for example in flat.as_deref().unwrap_or(examples) {
        let predicted = predictor.predict_example(example);
        records.push(predicted.with_context(|| format!("example {}", example.id))?.0);
        progress.update(records.len() as u64, "");
    }
    task::grade(predictor.task(), examples, &mut records)?;
    let partial = records.iter().filter(|record| !record.unread.is_empty()).count();
    note(format!("{split}: {}; {partial} read only in part", count(examples.len(), "example")));
    records.iter().map(|record| record.unknown).sum::<UnknownText>().warn(split);
    Record::warn_of_cut_answers(&records, split);
    let is_annotated = examples.iter().any(|example| !example.references.is_empty());
    let metrics =
        if is_annotated { predictor.task().score(examples, &records)? } else { Metrics::new() };
    if metrics.is_empty() {
        note(format!(
            "{split} has no annotations of what this model predicts, so it gets no score"
        ));
    }
    Ok((records, metrics))
}

fn flattened(examples: &[Example]) -> Result<Vec<Example>> {
    let mut copies = HashMap::new();
    for document in dataset::documents_of(examples) {
        copies.insert(Arc::as_ptr(document), Arc::new(document.flattened()?));
    }
    let copy = |it: &Example| copies[&Arc::as_ptr(&it.document)].clone();
    Ok(examples.iter().map(|it| Example { document: copy(it), ..it.clone() }).collect())
}

/// The output file, which may replace only earlier predictions that are no part of a finished run.
fn predictions_file(path: &Path) -> Result<OutputFile> {
    let out = OutputFile::new(path, "--predictions")?;
    out.refuse_if("part of a run", |path| {
        let path = path.canonicalize().unwrap_or_default();
        let run = RunFolder::new(path.with_file_name(""));
        run.manifest().exists() && run.is_finished() && run.contents().contains(&path)
    })?;
    out.replace_only("a file of predictions", |path| {
        let start = files::start_of(path, 1 << 20);
        let start = String::from_utf8_lossy(&start);
        start.starts_with(r#"{"id":"#) && start.contains(r#""cut":{"tokens":"#)
    })?;
    Ok(out)
}

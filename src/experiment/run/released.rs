//! Runs that version 0.1.0 began, which chose and scored examples by other rules.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::{Value, json};

use super::RunFolder;
use super::context::{Job, hashes_of};
use super::manifest::Manifest;
use crate::data::dataset::{Data, Example, Split, duplicates};
use crate::support::error::{bad_input, require};
use crate::support::{files, progress};
use crate::task::Record;
use crate::{Registry, Result};

/// A run folder with its manifest.
struct StoredRun {
    folder: RunFolder,
    manifest: Value,
}

impl StoredRun {
    /// A manifest that cannot be read is reported when its folder is claimed.
    fn read(path: PathBuf) -> Option<Self> {
        let folder = RunFolder::new(path);
        let manifest = json!(Manifest::read(&folder.manifest()).ok()??);
        Some(Self { folder, manifest })
    }

    fn has_data_of(&self, hashes: &Value) -> bool {
        self.manifest["identity"]["data"] == *hashes
    }

    /// Whether its test split has the training examples that `data` has left out.
    fn has_leak(&self, data: &Data) -> bool {
        let count = duplicates::count_name(Split::Test);
        data.counts.contains_key(&count) && self.manifest["data"]["counts"][&count].is_null()
    }
}

/// Gives `job` the examples of 0.1.0 if a seed beside `folders` was begun on those, so that it
/// continues and the other seeds stay comparable. Test still loses the examples that are in train.
pub(super) fn keep_examples(
    job: &mut Job,
    folders: &[RunFolder],
    is_forced: bool,
    registry: &Registry,
) -> Result<()> {
    let source = &job.settings.shared.data;
    let counts = [Split::Dev, Split::Test].map(duplicates::count_name);
    let may_differ = source.shared.limit.is_some()
        || source.shared.resplit.is_some()
        || counts.iter().any(|name| job.data.counts.contains_key(name));
    let task_folder = folders.first().and_then(|folder| folder.path().parent());
    let Some(entries) = task_folder.filter(|_| may_differ).and_then(|path| fs::read_dir(path).ok())
    else {
        return Ok(());
    };
    let mut runs =
        entries.flatten().filter_map(|entry| StoredRun::read(entry.path())).collect_vec();
    runs.retain(|run| !(is_forced && run.folder.is_finished()));
    let is_chosen = |run: &StoredRun| folders.iter().any(|own| own.path() == run.folder.path());
    let current = json!(job.data_hashes);
    if runs.iter().all(|run| run.has_data_of(&current))
        || runs.iter().any(|run| is_chosen(run) && run.has_data_of(&current))
    {
        return Ok(());
    }

    let dataset = registry.datasets.build(source)?;
    let mut data = source.shared.load_as_released(&*dataset, &registry.formats)?;
    let hashes = hashes_of(&data)?;
    runs.retain(|run| run.has_data_of(&json!(hashes)));
    if runs.is_empty() {
        return Ok(());
    }
    if !dataset.has_official_splits() {
        data.leave_out_trained(Split::Test)?;
    }
    for run in runs.iter().filter(|run| is_chosen(run) && !run.folder.is_finished()) {
        if run.has_leak(&data) {
            // Its predictions so far are kept by position, and test is now shorter.
            files::remove(&run.folder.prediction_logs())?;
        }
    }
    progress::note(format!(
        "{}: keeping the examples that an earlier docstruct chose for {}; another `--out` gets today's",
        job.name,
        runs[0].folder.path().display()
    ));
    (job.data, job.data_hashes) = (data, hashes);
    Ok(())
}

/// Scores a finished run again from its stored predictions, if it was scored by another protocol or
/// on training examples. Its scores then compare with those of the seeds that finish now.
pub(super) fn score_again(job: &Job, seed: u64, folder: &RunFolder) -> Result<()> {
    let Some(mut run) = StoredRun::read(folder.path().to_owned()) else { return Ok(()) };
    let (protocol, has_leak) = (job.task.protocol(), run.has_leak(&job.data));
    if run.manifest["protocol"] == protocol && !has_leak {
        return Ok(());
    }
    let mut scored = job.data.splits.keys().filter(|&&split| split != Split::Train);
    if job.task.outputs().is_empty() || !scored.all(|&split| folder.predictions(split).exists()) {
        require!(
            !has_leak,
            "{} was scored on test examples that are also in train; run it again with `--force`",
            folder.path().display()
        );
        return Ok(());
    }
    job.evaluate(seed, folder, |split| {
        let path = folder.predictions(split);
        let records = files::read_json_lines(&path, |it: Record| Ok((it.id.clone(), it)))?;
        let mut by_id: HashMap<_, _> = records.into_iter().collect();
        let record = |example: &Example| {
            let missing = || bad_input!("{} lacks example {}", path.display(), example.id);
            by_id.remove(&example.id).ok_or_else(missing)
        };
        job.examples(split).iter().map(record).collect()
    })?;
    run.manifest["protocol"] = protocol.into();
    run.manifest["data"]["counts"] = json!(job.data.counts);
    for (split, examples) in &job.data.splits {
        run.manifest["data"]["examples"][split.to_string()] = examples.len().into();
    }
    progress::note(format!(
        "{}, seed {seed}: scored its stored predictions again, by this release's rules",
        job.name
    ));
    files::write_json(&folder.manifest(), &run.manifest)
}

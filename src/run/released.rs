//! Lets the runs that version 0.1.0 began keep their examples, which it chose by other rules.

use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::{Value, json};

use super::RunFolder;
use super::job::{Job, hashes_of};
use super::manifest::Manifest;
use crate::dataset::{Split, duplicates};
use crate::support::error::require;
use crate::support::{files, progress};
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
    let [_, left_out] = &counts;
    let has_leak = |run: &&StoredRun| {
        data.counts.contains_key(left_out) && run.manifest["data"]["counts"][left_out].is_null()
    };
    for run in runs.iter().filter(|run| is_chosen(run)).filter(has_leak) {
        require!(
            !run.folder.is_finished(),
            "{} was scored on test examples that are also in train; run it again with `--force`, or delete its metrics.json to score its model without them",
            run.folder.path().display()
        );
        // Its predictions so far are kept by position, and test is now shorter.
        files::remove(&run.folder.journals())?;
    }
    progress::note(format!(
        "{}: keeping the examples that an earlier docstruct chose for {}; another `--out` gets today's",
        job.name,
        runs[0].folder.path().display()
    ));
    (job.data, job.data_hashes) = (data, hashes);
    Ok(())
}

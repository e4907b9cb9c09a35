//! Runs that version 0.1.0 began. It chose and scored examples by other rules, read fewer node
//! types, and gave other text for some documents.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::RunFolder;
use super::context::TaskContext;
use super::identity::{DataIdentity, ReleasedData, RunKind, differences};
use super::manifest::Manifest;
use crate::component::Choice;
use crate::data::dataset::{
    Data, DataFiles, DataSettings, Location, Split, documents_of, split_of,
};
use crate::support::error::{Blame, require};
use crate::support::{files, progress};
use crate::{Registry, Result};

struct StoredRun {
    folder: RunFolder,
    manifest: Manifest,
}

/// Makes `context` agree with the runs that version 0.1.0 began beside the `chosen` ones, so that
/// those stay finished or continue, and further seeds get the same examples. Changes no file.
pub(super) fn follow(
    context: &mut TaskContext,
    chosen: &[RunFolder],
    is_forced: bool,
    registry: &Registry,
) -> Result<()> {
    let Some(task_folder) = chosen.first().and_then(|folder| folder.path().parent()) else {
        return Ok(());
    };
    let read = |entry: fs::DirEntry| {
        let folder = RunFolder::new(entry.path());
        // A damaged manifest is reported when its own run is planned.
        Some(StoredRun { manifest: Manifest::read(&folder.manifest()).ok()??, folder })
    };
    let entries = fs::read_dir(task_folder).into_iter().flatten().flatten();
    let mut runs = entries.sorted_by_key(fs::DirEntry::path).filter_map(read).collect_vec();
    runs.retain(|run| !(is_forced && run.folder.is_finished()));
    follow_examples(context, &runs, chosen, registry)?;

    let identities = runs.iter().map(|run| &run.manifest.identity);
    let on_same_data = identities.filter(|it| context.data_identity.matches(it)).collect_vec();
    if !is_forced && context.node_types.narrow_to(&on_same_data) {
        let unread = context.node_types.describe_unread(&context.data).unwrap_or_default();
        let (name, task_folder) = (context.name, task_folder.display());
        progress::note(format!("{name}: as in the runs in {task_folder}, {unread}"));
    }
    Ok(())
}

/// Gives `context` the examples that version 0.1.0 chose, if one of `runs` began on those. The test
/// split still loses the examples that are in train.
fn follow_examples(
    context: &mut TaskContext,
    runs: &[StoredRun],
    chosen: &[RunFolder],
    registry: &Registry,
) -> Result<()> {
    let is_current = |run: &StoredRun, identity: &DataIdentity| {
        let lacks_meta = run.manifest.is_from_first_release() && identity.has_meta();
        identity.reads_as(&run.manifest.identity) && !lacks_meta
    };
    let released = || runs.iter().filter(|run| run.manifest.has_released_examples());
    if context.data.folds.is_some() || released().all(|run| is_current(run, &context.data_identity))
    {
        return Ok(());
    }
    let source = &context.settings.shared.data;
    let dataset = registry.datasets.build(source)?;
    let mut data =
        progress::quietly(|| source.shared.load_as_released(&*dataset, &registry.formats))?;
    if context.leave_out_inherited(&mut data).is_err() {
        // The checkpoint was trained on the whole test split, so no run can have used this data.
        return Ok(());
    }
    let mut identity = DataIdentity::new(&data, &context.components)?;
    for run in runs.iter().filter(|run| run.manifest.is_from_first_release()) {
        if !is_current(run, &identity) && has_same_data_settings(context, &run.folder)? {
            let check = progress::quietly(|| check_unchanged(&run.folder, source, &data, registry));
            let doubt = check.err().map(|cause| {
                format!("version 0.1.0 began it, and read some files differently, and {cause:#}")
            });
            let stored = run.manifest.identity.clone();
            identity.released.push(ReleasedData { identity: stored, doubt });
        }
    }
    if identity.has_examples_of(&context.data_identity) {
        context.data_identity = identity;
        return Ok(());
    }

    let is_chosen = |run: &&StoredRun| chosen.iter().any(|own| own.path() == run.folder.path());
    let mut chosen_runs = runs.iter().filter(is_chosen);
    let has_moved_on = chosen_runs.any(|it| context.data_identity.reads_as(&it.manifest.identity));
    let first = released().find(|run| identity.matches(&run.manifest.identity));
    let Some(first) = first.filter(|_| !has_moved_on) else {
        identity.released.retain(|released| released.doubt.is_some());
        context.data_identity.released = identity.released;
        return Ok(());
    };
    if !dataset.is_benchmark() {
        data.leave_out_trained(Split::Test)?;
    }
    progress::note(format!(
        "{}: keeping the examples that an earlier docstruct chose for {}; another `--out` gets today's",
        context.name,
        first.folder.path().display()
    ));
    (context.data, context.data_identity) = (data, identity);
    context.keeps_released_examples = true;
    Ok(())
}

/// Whether the run's recipe had the same `data` table. A path may differ if the data has moved.
fn has_same_data_settings(context: &TaskContext, folder: &RunFolder) -> Result<bool> {
    let Some(stored) = folder.stored_recipe() else { return Ok(false) };
    let recipes = [stored, context.recipe.to_json()?];
    let [old, new] = recipes.each_ref().map(|recipe| &recipe["tasks"][context.name]["data"]);
    let paths = old["path"].as_array().map_or(std::slice::from_ref(&old["path"]), Vec::as_slice);
    let is_gone = |path: &str| !Location(path.to_owned()).is_url() && !Path::new(path).exists();
    let has_moved = paths.iter().filter_map(Value::as_str).any(is_gone);
    Ok(differences(old, new).iter().all(|key| key == "path" && has_moved))
}

/// Fails unless `data`, as `load_as_released` gives it from `source`, is from the files that a run
/// of version 0.1.0 read. That version hashed only the text that it made of the files, so the
/// evidence is that none of them has changed since the run's manifest was written.
pub(crate) fn check_unchanged(
    run: &RunFolder,
    source: &Choice<DataSettings>,
    data: &Data,
    registry: &Registry,
) -> Result<()> {
    let manifest = run.manifest();
    let stored = Manifest::read(&manifest)?.filter(Manifest::is_from_first_release);
    let stored = stored.context("the run is not from version 0.1.0")?;
    for split in Split::ALL {
        let (then, now) = (stored.examples(split), data.splits.get(&split).map(Vec::len));
        let now = now.unwrap_or(0) as u64;
        ensure!(then == now, "its {split} split had {then} examples and now has {now}");
    }
    // A file that was moved into place keeps its modification time, but gets a new change time.
    let times = |path: &Path| -> Result<_> {
        let file = fs::metadata(path).blame(path.display())?;
        Ok([(file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec())])
    };
    let written = times(&manifest)?;
    for file in source_files(source, data, registry)? {
        ensure!(
            times(&file)?.iter().zip(&written).all(|(file, manifest)| file <= manifest),
            "{} is newer than the run (if the data was only copied, `touch {}` keeps the run)",
            file.display(),
            manifest.display()
        );
    }
    Ok(())
}

/// The files that `data` may have been read from, with the documents outside `data.path`.
fn source_files(
    source: &Choice<DataSettings>,
    data: &Data,
    registry: &Registry,
) -> Result<Vec<PathBuf>> {
    let found = DataFiles::gather(source.shared.path.as_slice())?;
    let is_list = |path: &Path| files::has_ending(path, &files::JSON_LINES_ENDINGS);
    let mut paths = Vec::new();
    if source.name == "jsonl" {
        let has_examples =
            |path: &Path| split_of(path).is_some() || is_list(path) || found.is_named(path);
        for list in found.top(has_examples).into_iter().filter(|path| has_examples(path)) {
            // The id of a document from a file is its path, as the list has it.
            let documents = data.splits.values().flat_map(|examples| documents_of(examples));
            let named = documents.map(|document| files::beside(&list, document.id()));
            paths.extend(named.filter(|path| path.is_file()));
            paths.push(list);
        }
        return Ok(paths);
    }
    let is_corpus = source.name == "corpus";
    let is_read = |path: &Path| !is_corpus || is_list(path) || registry.formats.can_read(path);
    for path in found.all_for(is_read).into_iter().filter(|path| is_read(path)) {
        if is_corpus && is_list(path) {
            let named = |line: Value| Ok(line["path"].as_str().map(|it| files::beside(path, it)));
            paths.extend(files::read_json_lines(path, named)?.into_iter().flatten());
        }
        paths.push(path.to_owned());
    }
    Ok(paths)
}

/// Prepares an unfinished run to go on under the `new` manifest, by deleting its partial results
/// on other examples or other text. The caller holds the folder's lock.
pub(super) fn prepare_to_continue(
    context: &TaskContext,
    folder: &RunFolder,
    new: &mut Manifest,
) -> Result<()> {
    let Some(old) = Manifest::read(&folder.manifest())? else { return Ok(()) };
    let has_other_text = !context.data_identity.reads_as(&old.identity);
    if has_other_text || context.has_leaked_into(&old) {
        files::remove(&folder.prediction_logs())?;
    }
    new.began_on_data = old.began_on_data;
    if has_other_text {
        let state = fs::read_dir(folder.state()).into_iter().flatten().flatten();
        let mut dev_predictions = state.filter(|it| files::has_ending(&it.path(), &[".jsonl"]));
        dev_predictions.try_for_each(|entry| files::remove(&entry.path()))?;
        if context.kind == RunKind::Probing {
            // The saved encoder may have been pre-trained on the old text.
            files::remove(&folder.model())?;
        }
        new.began_on_data = Some(old.identity.data().clone());
        progress::note(format!(
            "{}: version 0.1.0 began {}, and read its files differently; it continues on today's text",
            context.name,
            folder.path().display()
        ));
    }
    Ok(())
}

/// Scores a finished run again from its stored predictions, if it was scored by another protocol or
/// on training examples. Its scores then compare with those of the seeds that finish now.
pub(super) fn score_again(context: &TaskContext, seed: u64, folder: &RunFolder) -> Result<()> {
    let Some(mut manifest) = Manifest::read(&folder.manifest())? else { return Ok(()) };
    let (protocol, has_leak) = (context.task.protocol(), context.has_leaked_into(&manifest));
    // Predictions name nodes by position, so they cannot be scored on documents with other nodes.
    let has_other_text = !context.data_identity.reads_as(&manifest.identity);
    let mut scored = context.data.splits.keys().filter(|&&split| split != Split::Train);
    let can_score = context.kind != RunKind::Probing
        && !has_other_text
        && scored.all(|&split| folder.predictions(split).exists());
    require!(
        can_score || !has_leak,
        "{} was scored on test examples that are also in train; run it again with `--force`",
        folder.path().display()
    );
    if has_other_text {
        progress::note(format!(
            "{}, seed {seed}: its files are unchanged, and its scores are on their text as version 0.1.0 read it",
            context.name
        ));
    }
    if !can_score || (manifest.protocol() == Some(&protocol) && !has_leak) {
        return Ok(());
    }
    let stored = |split| context.stored_records(split, &[folder.predictions(split)]);
    context.evaluate(seed, folder, stored)?;
    progress::note(format!(
        "{}, seed {seed}: scored its stored predictions again, by this release's rules",
        context.name
    ));
    manifest.set_protocol(protocol);
    manifest.set_counts(&context.data);
    files::write_json(&folder.manifest(), &manifest)
}

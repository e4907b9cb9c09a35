//! Finds and reads the runs that the command line names.

mod csv;
mod details;
mod folder;
mod log;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use super::run::FinishedRun;
use crate::Result;
use crate::experiment::run::folder::FORMAT;
use crate::support::error::{Blame, require};
use crate::support::{files, stored};

pub(super) fn read(inputs: &[PathBuf], warnings: &mut Vec<String>) -> Result<Vec<FinishedRun>> {
    let mut paths = Vec::new();
    for input in inputs {
        paths.extend(sources_in(input, warnings)?);
    }
    // Folders may overlap, or be linked.
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    let (folders, csv_files): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.is_dir());

    let mut runs = Vec::new();
    for path in &csv_files {
        let has_namesake =
            csv_files.iter().filter(|it| it.file_name() == path.file_name()).count() > 1;
        let name = path.file_name().filter(|_| !has_namesake).unwrap_or(path.as_os_str());
        runs.extend(csv::read(path, &name.to_string_lossy())?);
    }
    runs.extend(read_folders(&folders, warnings)?);
    require!(!runs.is_empty(), "no run has scores to report:\n  {}", warnings.join("\n  "));
    Ok(runs)
}

/// The runs with scores among `folders`, each of which is a run's.
pub(super) fn read_folders(
    folders: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<Vec<FinishedRun>> {
    let read_folder = |path: &PathBuf| {
        let mut warnings = Vec::new();
        folder::read(path, &mut warnings).map(|run| (run, warnings))
    };
    let mut runs = Vec::new();
    for outcome in folders.par_iter().map(read_folder).collect::<Vec<_>>() {
        let (run, own_warnings) = outcome?;
        runs.extend(run);
        warnings.extend(own_warnings);
    }
    Ok(runs)
}

/// A file itself, or the run folders below a folder, or else the CSV files directly in it.
fn sources_in(input: &Path, warnings: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    if !fs::metadata(input).blame(input.display())?.is_dir() {
        require!(
            !files::has_ending(input, &[".json", ".jsonl"]),
            "{}: name the run's folder, not a file in it",
            input.display()
        );
        return Ok(vec![input.to_owned()]);
    }
    let (mut folders, mut csv_files) = (Vec::new(), Vec::new());
    let mut walk = WalkDir::new(input).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry.map_err(|error| warnings.push(format!("Not searched: {error}.")))
        else {
            continue;
        };
        let is_hidden = entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with('.');
        if !entry.file_type().is_dir() {
            if entry.depth() == 1 && !is_hidden && files::has_ending(entry.path(), &[".csv"]) {
                csv_files.push(entry.into_path());
            }
        } else if is_hidden {
            walk.skip_current_dir();
        } else if folder::is_run(entry.path()) {
            folders.push(entry.into_path());
            walk.skip_current_dir();
        }
    }
    require!(
        !folders.is_empty() || !csv_files.is_empty(),
        "{}: no run folder (<task>/seed-<N>) below it, and no CSV file in it",
        input.display()
    );
    if folders.is_empty() {
        return Ok(csv_files);
    }
    if !csv_files.is_empty() {
        let listed = csv_files.iter().map(|path| path.display()).join(", ");
        warnings.push(format!("CSV files beside runs are read only if named: {listed}."));
    }
    Ok(folders)
}

/// `None` if the run has no such file.
fn read_stored<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    stored::read_if_there(path, FORMAT, "restore it, or repeat its run with `--force`")
}

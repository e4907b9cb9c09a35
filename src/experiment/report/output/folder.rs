//! Writes a report's files without losing any of the user's.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::File;
use crate::Result;
use crate::support::error::require;
use crate::support::{files, stored};

/// Lists the files of the last report in a folder, which the next one may replace or delete.
const LIST_FILE: &str = ".report.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct List {
    format: u32,
    files: Vec<String>,
}

pub(in crate::experiment::report) fn save(
    out: &Path,
    new: &[File],
    inputs: &[PathBuf],
) -> Result<()> {
    const REMEDY: &str = "choose another `--out`";
    require!(out.is_dir() || !out.exists(), "{} is not a folder; {REMEDY}", out.display());
    let list = out.join(LIST_FILE);
    let mut old = stored::read_if_there(&list, FORMAT, REMEDY)?
        .map_or(Vec::new(), |List { files, .. }| files);
    old.retain(|name| !name.contains('/') && out.join(name).is_file());
    let new_names = new.iter().map(|(name, _)| name.clone()).collect_vec();
    let all = old.iter().chain(&new_names).unique().cloned().collect_vec();

    let inputs = inputs.iter().flat_map(|input| input.canonicalize()).collect_vec();
    for (name, path) in all.iter().map(|name| (name, out.join(name))) {
        let Ok(real) = path.canonicalize() else { continue };
        let path = path.display();
        require!(!inputs.contains(&real), "{path} is an input, and would be replaced; {REMEDY}");
        require!(old.contains(name), "{path} is not from an earlier report; move it, or {REMEDY}");
    }
    // The list is written first, so that an interrupted report's files may be replaced.
    files::write_json(&list, &List { format: FORMAT, files: all })?;
    new.iter().try_for_each(|(name, content)| files::write_text(&out.join(name), content))?;
    let mut stale = old.iter().filter(|name| !new_names.contains(name));
    stale.try_for_each(|name| files::remove(&out.join(name)))?;
    files::write_json(&list, &List { format: FORMAT, files: new_names })
}

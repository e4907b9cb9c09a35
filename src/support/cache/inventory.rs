//! Listing the cache's entries, and deleting those that no process uses.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;
use walkdir::WalkDir;

use super::{CONTENT_FOLDER, DATA_AREA, FORMAT, METADATA_FILE, STAGE_AREA, USE_FILE, is_still_at};
use crate::support::error::Result;
use crate::support::stored::TRAINING_STATE_FILE;
use crate::support::{files, partial, wording};

const AREAS: [&str; 2] = [DATA_AREA, STAGE_AREA];

pub(crate) struct Entry {
    pub name: String,
    pub folder: PathBuf,
}

/// Why an entry must stay.
#[derive(Debug, thiserror::Error)]
pub(crate) enum KeepReason {
    #[error("in use")]
    InUse,
    /// A newer docstruct may lock its entries in another way.
    #[error("from a newer docstruct")]
    Newer,
}

/// Only folders with an entry's name and its lock file count, since `DOCSTRUCT_CACHE` may name a
/// folder that holds other things too.
pub(crate) fn entries() -> Result<Vec<Entry>> {
    let (root, pattern) =
        (files::cache_root()?, Regex::new("^[a-z-]+-[0-9a-f]{16}$").expect("a valid pattern"));
    let mut entries = Vec::new();
    for area in AREAS.map(|area| root.join(area)).iter().filter(|area| area.is_dir()) {
        for found in WalkDir::new(area).min_depth(1).max_depth(1).sort_by_file_name() {
            let found = found?;
            let name = found.file_name().to_string_lossy().into_owned();
            let has_lock = found.path().join(USE_FILE).exists();
            if found.file_type().is_dir() && pattern.is_match(&name) && has_lock {
                entries.push(Entry { name, folder: found.into_path() });
            }
        }
    }
    Ok(entries)
}

/// Deletes what remains of entries whose deletion was cut short.
pub(crate) fn delete_leftovers() -> Result<()> {
    let root = files::cache_root()?;
    let delete = |area| partial::delete_all_in(&root.join(area));
    AREAS.into_iter().try_for_each(delete).context("cannot clear the cache")
}

/// The size of each file under `folder`.
pub(crate) fn file_sizes(folder: &Path) -> Vec<u64> {
    let all = WalkDir::new(folder).into_iter().flatten().flat_map(|found| found.metadata());
    all.filter(|metadata| metadata.is_file()).map(|metadata| metadata.len()).collect()
}

impl Entry {
    /// What a stage was made for, or the names of the data's files.
    pub fn about(&self) -> String {
        let files = self.folder.join(CONTENT_FOLDER).read_dir().into_iter().flatten().flatten();
        let names = files.map(|file| file.file_name().display().to_string()).sorted().join(", ");
        wording::excerpt(self.metadata()["about"].as_str().unwrap_or(&names))
    }

    pub fn time_since_last_use(&self) -> Option<Duration> {
        self.folder.join(USE_FILE).metadata().ok()?.modified().ok()?.elapsed().ok()
    }

    /// Whether the entry holds a training that has stopped part-way, and can continue.
    pub fn is_unfinished(&self) -> bool {
        let mut files = WalkDir::new(&self.folder).into_iter().flatten();
        self.folder.parent().is_some_and(|area| area.ends_with(STAGE_AREA))
            && self.metadata()["sha256"].is_null()
            && files.any(|file| file.file_name() == TRAINING_STATE_FILE)
    }

    pub fn keep_reason(&self) -> Option<KeepReason> {
        if self.metadata()["format"].as_u64() > Some(FORMAT.into()) {
            return Some(KeepReason::Newer);
        }
        let file = File::options().append(true).open(self.folder.join(USE_FILE)).ok()?;
        matches!(file.try_lock(), Err(TryLockError::WouldBlock)).then_some(KeepReason::InUse)
    }

    /// Deletes the entry, or returns why it must stay.
    pub fn delete(&self) -> Result<Option<KeepReason>> {
        let attempt = || -> io::Result<Option<KeepReason>> {
            // Held until the entry has lost its name, so that no process comes in between.
            let path = self.folder.join(USE_FILE);
            let lock = File::options().append(true).create(true).open(&path)?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(Some(KeepReason::InUse)),
                locked => locked?,
            }
            // Another process has deleted the entry meanwhile, and a third may have created it
            // again.
            if !is_still_at(&lock, &path)? {
                return Ok(Some(KeepReason::InUse));
            }
            let aside = partial::set_aside(&self.folder)?;
            // NFS cannot delete a folder with an open file.
            drop(lock);
            partial::delete(&aside).map(|()| None)
        };
        let outcome = self.keep_reason().map_or_else(attempt, |reason| Ok(Some(reason)));
        outcome.with_context(|| format!("cannot remove {}", self.folder.display()))
    }

    /// Null if the file is damaged, since a damaged entry must still be listed and deleted.
    fn metadata(&self) -> Value {
        files::read_json(&self.folder.join(METADATA_FILE)).unwrap_or_default()
    }
}

//! The folder that holds downloads and finished stages, shared by all processes of a user.
//!
//! An entry is a folder `<area>/<kind>-<hash>`. A process holds a shared lock on each entry that
//! it has opened until the process ends, so [`inventory`] does not delete the entry. Writing takes
//! a second, exclusive lock.

pub(crate) mod inventory;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::error::Result;

use super::{files, hash, lock, ranks, stored};

const FORMAT: u32 = 1;
const DATA_AREA: &str = "data";
const STAGE_AREA: &str = "stages";
const CONTENT_FOLDER: &str = "content";
const METADATA_FILE: &str = "entry.json";
/// The file with the shared lock. Its modification time is the entry's last use.
const USE_FILE: &str = ".in-use";

/// The contents of `entry.json`. An entry without that file has format 1.
#[derive(Serialize, Deserialize)]
struct Metadata {
    format: u32,
    /// What a stage was made for, or the label of data.
    about: Option<String>,
    /// The hash of the entry's result, once the result is complete.
    sha256: Option<String>,
}

impl Metadata {
    fn read(entry: &Path) -> Result<Option<Self>> {
        stored::read_if_there(&entry.join(METADATA_FILE), FORMAT, &remedy(entry))
    }

    fn write(entry: &Path, about: Option<&str>, sha256: Option<String>) -> Result<()> {
        let metadata = Self { format: FORMAT, about: about.map(String::from), sha256 };
        files::write_json(&entry.join(METADATA_FILE), &metadata)
    }
}

/// The folder `data/<key>/content` of the cache, which `fill` writes the first time.
pub(crate) fn data_folder(key: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    labelled_data_folder(key, None, fill)
}

/// [`data_folder`] with a `label`, by which [`data_labelled`] finds it.
pub(crate) fn labelled_data_folder(
    key: &str,
    label: Option<&str>,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let entry = open(DATA_AREA, key)?;
    let content = entry.join(CONTENT_FOLDER);
    let make = |_: &dyn Fn() -> Result<()>| {
        files::remove(&content)?;
        files::create_folder_atomically(&content, fill)
    };
    ranks::alone(|| provide(&entry, &content, label, make))?;
    Ok(content)
}

pub(crate) fn has_data_folder(key: &str) -> Result<bool> {
    let entry = files::cache_root()?.join(DATA_AREA).join(key);
    Ok(recorded_hash(&entry, &entry.join(CONTENT_FOLDER))?.is_some())
}

/// The keys of the data with this label, one for each different content.
pub(crate) fn data_labelled(label: &str) -> Result<Vec<String>> {
    let mut by_hash = BTreeMap::new();
    for entry in files::cache_root()?.join(DATA_AREA).read_dir().into_iter().flatten().flatten() {
        if let Ok(Some(Metadata { about, sha256: Some(hash), .. })) = Metadata::read(&entry.path())
            && about.as_deref() == Some(label)
        {
            by_hash.insert(hash, entry.file_name().to_string_lossy().into_owned());
        }
    }
    Ok(by_hash.into_values().collect())
}

/// The entry for a stage's result. `key` is the hash of everything that determines the result.
pub(crate) fn stage_folder(stage: &str, key: &str) -> Result<PathBuf> {
    open(STAGE_AREA, &format!("{stage}-{}", hash::short(key)))
}

/// Calls `make` to write `result`, a file or folder within `entry`, and returns true. If the result
/// is there already, checks its hash and returns false.
///
/// A result counts only once its hash is recorded, so `make` may find an unchecked result in its
/// way. `make` gets a function that records the hash, and should call that function before it
/// deletes a training state or anything else that would spare it starting again. All ranks call
/// `make`.
pub(crate) fn provide(
    entry: &Path,
    result: &Path,
    about: Option<&str>,
    make: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<()>,
) -> Result<bool> {
    let hash = || if result.is_dir() { hash::of_folder(result) } else { hash::of_file(result) };
    let recorded = || ranks::lead(|| recorded_hash(entry, result));
    let mut expected = recorded()?;
    if expected.is_none() {
        let _lock = ranks::lock(entry)?;
        expected = recorded()?;
        if expected.is_none() {
            let record_hash = || ranks::lead(|| Metadata::write(entry, about, Some(hash()?)));
            ranks::lead(|| Metadata::write(entry, about, None))?;
            make(&record_hash)?;
            if recorded()?.is_none() {
                record_hash()?;
            }
            return Ok(true);
        }
    }
    ensure!(
        Some(ranks::lead(hash)?) == expected,
        "the cache is damaged: {} has changed since it was written; {}",
        result.display(),
        remedy(entry)
    );
    Ok(false)
}

/// `None` unless `result` is complete.
fn recorded_hash(entry: &Path, result: &Path) -> Result<Option<String>> {
    Ok(Metadata::read(entry)?.and_then(|metadata| metadata.sha256).filter(|_| result.exists()))
}

/// Locks an entry that grows file by file for writing, until the returned file is dropped.
pub(crate) fn extend(entry: &Path, about: &str) -> Result<File> {
    let lock = lock::exclusive(entry)?;
    Metadata::write(entry, Some(about), None)?;
    Ok(lock)
}

/// What to do about a damaged entry.
pub(crate) fn remedy(entry: &Path) -> String {
    let name = entry.file_name().unwrap_or_default().display();
    format!("run `docstruct cache clear {name}`, and it is made again")
}

/// Creates an entry if need be, and marks it as in use for the rest of this process.
fn open(area: &str, name: &str) -> Result<PathBuf> {
    static IN_USE: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());
    let entry = files::cache_root()?.join(area).join(name);
    match lock_shared(&entry) {
        Ok(lock) => {
            IN_USE.lock().unwrap_or_else(PoisonError::into_inner).insert(entry.clone(), lock);
        }
        // A cache that someone else filled may be read all the same.
        Err(error) if is_read_only(&error) && entry.exists() => {}
        Err(error) => return Err(error).context(format!("cannot use {}", entry.display())),
    }
    Metadata::read(&entry)?;
    Ok(entry)
}

fn lock_shared(entry: &Path) -> io::Result<File> {
    let path = entry.join(USE_FILE);
    loop {
        fs::create_dir_all(entry)?;
        // On NFS a shared lock needs read access. Truncating updates the time of the last use.
        let opened = File::options().read(true).write(true).create(true).truncate(true).open(&path);
        // The entry may be cleared at any moment until the lock is held.
        if opened.is_err() && !entry.exists() {
            continue;
        }
        let file = opened?;
        file.lock_shared()?;
        if is_still_at(&file, &path)? {
            return Ok(file);
        }
    }
}

fn is_still_at(file: &File, path: &Path) -> io::Result<bool> {
    let opened = file.metadata()?.ino();
    Ok(path.metadata().is_ok_and(|present| present.ino() == opened))
}

fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

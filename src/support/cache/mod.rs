//! The folder that holds downloads and finished stages, shared by all processes of a user.
//!
//! An entry is a folder `<shelf>/<kind>-<hash>`. A process that may read one holds a shared lock on
//! it until it ends, which keeps [`inventory`] from deleting it. Writing takes a second, exclusive
//! lock.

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
use super::{files, hash, lock, stored};

const FORMAT: u32 = 1;
const DATA_SHELF: &str = "data";
const STAGE_SHELF: &str = "stages";
const CONTENT_FOLDER: &str = "content";
const RECORD_FILE: &str = "entry.json";
/// Carries the shared lock, and the time of the last use.
const USE_FILE: &str = ".in-use";

/// What an entry says of itself. One without a record has format 1.
#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    /// What a stage was made for, or the label of data.
    about: Option<String>,
    /// The hash of its result, once that is complete.
    sha256: Option<String>,
}

impl Record {
    fn read(entry: &Path) -> Result<Option<Self>> {
        stored::read_if_there(&entry.join(RECORD_FILE), FORMAT, &remedy(entry))
    }

    fn write(entry: &Path, about: Option<&str>, sha256: Option<String>) -> Result<()> {
        let record = Self { format: FORMAT, about: about.map(String::from), sha256 };
        files::write_json(&entry.join(RECORD_FILE), &record)
    }
}

/// `DOCSTRUCT_CACHE`, or else `docstruct` in the platform's cache folder.
pub(crate) fn root() -> Result<PathBuf> {
    match std::env::var_os("DOCSTRUCT_CACHE").filter(|value| !value.is_empty()) {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => {
            Ok(dirs::cache_dir().context("no cache folder; set DOCSTRUCT_CACHE")?.join("docstruct"))
        }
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
    let entry = open(DATA_SHELF, key)?;
    let content = entry.join(CONTENT_FOLDER);
    provide(&entry, &content, label, |_| {
        files::remove(&content)?;
        files::create_folder_atomically(&content, fill)
    })?;
    Ok(content)
}

pub(crate) fn has_data_folder(key: &str) -> Result<bool> {
    let entry = root()?.join(DATA_SHELF).join(key);
    Ok(recorded_hash(&entry, &entry.join(CONTENT_FOLDER))?.is_some())
}

/// The keys of the data with this label, one for each different content.
pub(crate) fn data_labelled(label: &str) -> Result<Vec<String>> {
    let mut by_hash = BTreeMap::new();
    for entry in root()?.join(DATA_SHELF).read_dir().into_iter().flatten().flatten() {
        if let Ok(Some(Record { about, sha256: Some(hash), .. })) = Record::read(&entry.path())
            && about.as_deref() == Some(label)
        {
            by_hash.insert(hash, entry.file_name().to_string_lossy().into_owned());
        }
    }
    Ok(by_hash.into_values().collect())
}

/// The entry for the result of a stage, given the hash of all that decides it.
pub(crate) fn stage_folder(stage: &str, key: &str) -> Result<PathBuf> {
    open(STAGE_SHELF, &format!("{stage}-{}", hash::short(key)))
}

/// Has `make` write `result`, a file or folder within `entry`, and returns true. If that was done
/// before, it checks that the result is unchanged and returns false.
///
/// A result counts only once its hash is recorded, so `make` may find an unchecked one in its way.
/// It gets a function that records the hash, to call before it deletes what it would need to write
/// the result again.
pub(crate) fn provide(
    entry: &Path,
    result: &Path,
    about: Option<&str>,
    make: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<()>,
) -> Result<bool> {
    let hash = || if result.is_dir() { hash::of_folder(result) } else { hash::of_file(result) };
    let mut expected = recorded_hash(entry, result)?;
    if expected.is_none() {
        let _lock = lock::exclusive(entry)?;
        expected = recorded_hash(entry, result)?;
        if expected.is_none() {
            let record_hash = || Record::write(entry, about, Some(hash()?));
            Record::write(entry, about, None)?;
            make(&record_hash)?;
            if recorded_hash(entry, result)?.is_none() {
                record_hash()?;
            }
            return Ok(true);
        }
    }
    ensure!(
        Some(hash()?) == expected,
        "the cache is damaged: {} has changed since it was written; {}",
        result.display(),
        remedy(entry)
    );
    Ok(false)
}

/// `None` unless `result` is complete.
fn recorded_hash(entry: &Path, result: &Path) -> Result<Option<String>> {
    Ok(Record::read(entry)?.and_then(|record| record.sha256).filter(|_| result.exists()))
}

/// Takes an entry that grows file by file, until the returned lock is dropped.
pub(crate) fn extend(entry: &Path, about: &str) -> Result<File> {
    let lock = lock::exclusive(entry)?;
    Record::write(entry, Some(about), None)?;
    Ok(lock)
}

/// What to do about a damaged entry.
pub(crate) fn remedy(entry: &Path) -> String {
    let name = entry.file_name().unwrap_or_default().display();
    format!("run `docstruct cache clear {name}`, and it is made again")
}

/// Creates an entry if need be, and marks it as in use for the rest of this process.
fn open(shelf: &str, name: &str) -> Result<PathBuf> {
    static IN_USE: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());
    let entry = root()?.join(shelf).join(name);
    match share(&entry) {
        Ok(lock) => {
            IN_USE.lock().unwrap_or_else(PoisonError::into_inner).insert(entry.clone(), lock);
        }
        // A cache that someone else filled may be read all the same.
        Err(error) if is_read_only(&error) && entry.exists() => {}
        Err(error) => return Err(error).context(format!("cannot use {}", entry.display())),
    }
    Record::read(&entry)?;
    Ok(entry)
}

fn share(entry: &Path) -> io::Result<File> {
    let path = entry.join(USE_FILE);
    loop {
        fs::create_dir_all(entry)?;
        // NFS shares a lock only for reading. Truncating sets the time.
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

//! The folder that holds downloads and finished stages, shared by all processes of a user.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::error::Result;
use super::{files, hash, progress};

/// `DOCSTRUCT_CACHE`, or else `docstruct` in the platform's cache folder.
pub(crate) fn root() -> Result<PathBuf> {
    match std::env::var_os("DOCSTRUCT_CACHE").filter(|value| !value.is_empty()) {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => {
            Ok(dirs::cache_dir().context("no cache folder; set DOCSTRUCT_CACHE")?.join("docstruct"))
        }
    }
}

/// Creates `folder` and keeps other processes out of it until the returned file is dropped.
pub(crate) fn lock(folder: &Path) -> Result<File> {
    files::create_folder(folder)?;
    let cannot_lock = || format!("cannot lock {}", folder.display());
    let file = File::create(folder.join(".lock")).with_context(cannot_lock)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        progress::note(format!("waiting for another process that works in {}", folder.display()));
    }
    file.lock().with_context(cannot_lock)?;
    files::remove_partial_files(folder)?;
    Ok(file)
}

/// The folder `data/<key>/content` of the cache, which `fill` writes the first time.
pub(crate) fn data_folder(key: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = data_entry(key)?;
    let content = entry.join("content");
    if !content.exists() {
        let _lock = lock(&entry)?;
        if !content.exists() {
            files::create_folder_atomically(&content, fill)?;
        }
    }
    Ok(content)
}

/// Where the result of a stage belongs, given the hash of all that decides it.
pub(crate) fn stage_folder(stage: &str, key: &str) -> Result<PathBuf> {
    Ok(root()?.join("stages").join(format!("{stage}-{}", hash::short(key))))
}

pub(crate) fn has_data_folder(key: &str) -> Result<bool> {
    Ok(data_entry(key)?.join("content").exists())
}

fn data_entry(key: &str) -> Result<PathBuf> {
    Ok(root()?.join("data").join(key))
}

//! An exclusive lock on a folder. The kernel releases it if its process is killed.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::Context;

use super::error::Result;
use super::{files, partial, progress};

const LOCK_FILE: &str = ".lock";

/// [`exclusive`] without waiting: `None` if another process holds the lock.
pub(crate) fn if_free(folder: &Path) -> Result<Option<File>> {
    files::create_folder(folder)?;
    let attempt = || -> std::io::Result<Option<File>> {
        let file = File::create(folder.join(LOCK_FILE))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        partial::delete_all_in(folder)?;
        Ok(Some(file))
    };
    attempt().with_context(|| format!("cannot lock {}", folder.display()))
}

/// Creates `folder` and keeps other processes out of it until the returned file is dropped.
pub(crate) fn exclusive(folder: &Path) -> Result<File> {
    files::create_folder(folder)?;
    let attempt = || -> std::io::Result<File> {
        let file = File::create(folder.join(LOCK_FILE))?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            let folder = folder.display();
            progress::note(format!("waiting for another process that works in {folder}"));
        }
        file.lock()?;
        partial::delete_all_in(folder)?;
        Ok(file)
    };
    attempt().with_context(|| format!("cannot lock {}", folder.display()))
}

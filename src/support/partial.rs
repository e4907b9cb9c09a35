//! Temporary names for files and folders that are still being written or deleted.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

const PREFIX: &str = ".docstruct-partial-";
/// In a folder without a lock, a temporary file that is unchanged for this long counts as
/// abandoned.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Makes temporary files in `folder`. The first call for a folder deletes the abandoned files
/// there.
pub(super) fn builder(folder: &Path) -> tempfile::Builder<'static, 'static> {
    static CLEANED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if CLEANED.lock().is_ok_and(|mut cleaned| cleaned.insert(folder.to_owned())) {
        // Another user's files cannot be deleted, which is no reason not to write.
        all_in(folder).filter(is_abandoned).for_each(|entry| drop(delete(&entry.path())));
    }
    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX);
    builder
}

/// Deletes what killed processes left in `folder`. No other process may be writing there.
pub(super) fn delete_all_in(folder: &Path) -> io::Result<()> {
    all_in(folder).try_for_each(|entry| delete(&entry.path()))
}

/// Renames `folder` for [`delete`], so that a kill cannot leave half a folder under the old
/// name. Renaming needs no free space.
pub(super) fn set_aside(folder: &Path) -> io::Result<PathBuf> {
    let mut name = OsString::from(PREFIX);
    name.extend(folder.file_name());
    let aside = folder.with_file_name(name);
    delete(&aside)?;
    unless_gone(fs::rename(folder, &aside))?;
    Ok(aside)
}

/// Deletes a file or folder, if it exists. Links are not followed.
pub(super) fn delete(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => unless_gone(fs::remove_dir_all(path)),
        Ok(_) => unless_gone(fs::remove_file(path)),
        Err(_) => Ok(()),
    }
}

/// Another process may be deleting the same thing.
fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn all_in(folder: &Path) -> impl Iterator<Item = DirEntry> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX))
}

fn is_abandoned(entry: &DirEntry) -> bool {
    let changed = entry.metadata().and_then(|metadata| metadata.modified());
    changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
}

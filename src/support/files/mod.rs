//! Files on disk.

mod json;
mod output;
mod read;
mod write;

use std::path::{Path, PathBuf};

pub(crate) use json::*;
pub(crate) use output::*;
pub(crate) use read::*;
pub(crate) use write::*;

/// Whether the file name ends in one of `endings`, in any letter case.
pub(crate) fn has_ending(path: &Path, endings: &[&str]) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Resolves a path that is `written` in `file` against the folder of `file`. Backslashes separate
/// too.
pub(crate) fn beside(file: &Path, written: &str) -> PathBuf {
    file.with_file_name("").join(written.replace('\\', "/"))
}

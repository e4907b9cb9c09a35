//! Files on disk.

mod json;
mod output;
mod read;
mod write;

use std::path::{Path, PathBuf};

use anyhow::Context;

pub(crate) use json::*;
pub(crate) use output::*;
pub(crate) use read::*;
pub(crate) use write::*;

use super::error::Result;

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

/// `DOCSTRUCT_CACHE`, or else `docstruct` in the platform's cache folder.
pub(crate) fn cache_root() -> Result<PathBuf> {
    match std::env::var_os("DOCSTRUCT_CACHE").filter(|value| !value.is_empty()) {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => {
            Ok(dirs::cache_dir().context("no cache folder; set DOCSTRUCT_CACHE")?.join("docstruct"))
        }
    }
}

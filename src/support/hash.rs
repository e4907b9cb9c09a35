//! SHA-256 in hexadecimal, for cache keys and manifests.

use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::Serialize;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::error::{Blame, Result};
use super::files;

pub(crate) fn of_bytes(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

/// Hashes the JSON form of `value`, whatever the order of its keys.
pub(crate) fn of_value(value: &impl Serialize) -> Result<String> {
    let mut value = serde_json::to_value(value)?;
    value.sort_all_objects();
    Ok(of_bytes(value.to_string()))
}

pub(crate) fn of_file(path: &Path) -> Result<String> {
    let file = files::open_input(path).blame(path.display())?;
    let mut reader = BufReader::with_capacity(1 << 20, file);
    let mut hasher = Sha256::new();
    loop {
        let chunk = reader.fill_buf().blame(path.display())?;
        let length = chunk.len();
        if length == 0 {
            return Ok(hex(&hasher.finalize()));
        }
        hasher.update(chunk);
        reader.consume(length);
    }
}

/// Hashes the names and contents of all files under `folder`.
pub(crate) fn of_folder(folder: &Path) -> Result<String> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let entry = entry.blame(folder.display())?;
        if entry.file_type().is_file() {
            files.push((entry.path().strip_prefix(folder)?.to_owned(), of_file(entry.path())?));
        }
    }
    of_value(&files)
}

/// Enough of a hash to name a folder.
pub(crate) fn short(hash: &str) -> &str {
    &hash[..16]
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

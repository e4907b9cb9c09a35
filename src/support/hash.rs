//! SHA-256 in hexadecimal, for cache keys and manifests.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::error::{Blame, Result};
use super::files;

/// The hashes of files from this size on are remembered, so that a model is not read at each start.
const REMEMBERED_BYTES: u64 = 16 << 20;
/// A file system's clock may be this coarse, so a later change could leave the same time.
const CLOCK_STEP: Duration = Duration::from_secs(2);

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
    match files::cache_root() {
        Ok(root) if file.metadata()?.len() >= REMEMBERED_BYTES => {
            remembered(&file, path, &root.join("hashes"), SystemTime::now())
        }
        _ => read(&file, path),
    }
}

/// Reads `file` only if `folder` has no hash of it since its last change. Every write moves a file's
/// change time, which no program can set back.
fn remembered(file: &File, path: &Path, folder: &Path, now: SystemTime) -> Result<String> {
    let stamp = || {
        let it = file.metadata()?;
        let changed = UNIX_EPOCH + Duration::new(it.ctime() as u64, it.ctime_nsec() as u32);
        std::io::Result::Ok((it.ino(), it.len(), changed))
    };
    let before = stamp()?;
    let note = folder.join(of_bytes(std::path::absolute(path)?.as_os_str().as_encoded_bytes()));
    let (text, label) = (fs::read_to_string(&note).unwrap_or_default(), format!("{before:?} "));
    if let Some(hash) = text.strip_prefix(&label).and_then(|rest| rest.strip_suffix('\n')) {
        return Ok(hash.to_owned());
    }
    let hash = read(file, path)?;
    if before.2 + CLOCK_STEP < now && stamp()? == before {
        // A cache that cannot be written only costs the next start the same time.
        drop(fs::create_dir_all(folder).and_then(|()| fs::write(note, format!("{label}{hash}\n"))));
    }
    Ok(hash)
}

fn read(file: &File, path: &Path) -> Result<String> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_remembered_until_the_file_changes_even_under_its_old_modification_time() {
        let folder = tempfile::TempDir::new().unwrap();
        let (path, notes) = (folder.path().join("weights"), folder.path().join("hashes"));
        let later = SystemTime::now() + 100 * CLOCK_STEP;
        let hash = |file: &File, now| remembered(file, &path, &notes, now).unwrap();
        let open = || File::open(&path).unwrap();
        fs::write(&path, "one").unwrap();
        assert_eq!(hash(&open(), SystemTime::now()), of_bytes("one"));
        assert!(!notes.exists(), "the file is too new to be remembered");
        // The second call would read nothing, since the first leaves the file at its end.
        let file = open();
        assert_eq!([hash(&file, later), hash(&file, later)], [of_bytes("one"), of_bytes("one")]);

        let modified = file.metadata().unwrap().modified().unwrap();
        std::thread::sleep(Duration::from_millis(50));
        fs::write(&path, "two").unwrap();
        file.set_modified(modified).unwrap();
        assert_eq!(hash(&open(), later), of_bytes("two"));
    }
}

//! Keeps a command's output file from overwriting any of its inputs.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::write::is_descriptor;
use crate::support::error::{Result, require};

/// A device and an inode, which are the same under every name and link of a file.
type FileId = (u64, u64);

/// The files that outputs would replace, and whether each has been read.
fn watched() -> MutexGuard<'static, BTreeMap<FileId, bool>> {
    static WATCHED: Mutex<BTreeMap<FileId, bool>> = Mutex::new(BTreeMap::new());
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn id_of(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

/// Opens a file as an input, which [`OutputFile::check`] then keeps from being overwritten.
pub(crate) fn open_input(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    watched().entry(id_of(&file.metadata()?)).and_modify(|is_read| *is_read = true);
    Ok(file)
}

/// The first `length` bytes of a regular file, to tell its kind. This does not mark it as an input.
pub(crate) fn start_of(path: &Path, length: usize) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        File::open(path).and_then(|file| file.take(length as u64).read_to_end(&mut start)).ok();
    }
    start
}

/// The path after a flag such as `--out`.
pub(crate) struct OutputFile {
    pub path: PathBuf,
    flag: &'static str,
    /// The existing file at the path, unless it is a device, a FIFO or empty, and so has nothing to
    /// lose.
    replaces: Option<FileId>,
}

impl OutputFile {
    /// Must be called before any input is read, since only later reads are noticed.
    pub fn new(path: &Path, flag: &'static str) -> Result<Self> {
        require!(!path.is_dir(), "{} is a folder, but `{flag}` takes a file", path.display());
        let present = path.metadata().ok().filter(|found| found.is_file() && found.len() > 0);
        let replaces = present.as_ref().map(id_of);
        watched().extend(replaces.map(|id| (id, false)));
        Ok(Self { path: path.to_owned(), flag, replaces })
    }

    /// Fails if the file has been read since [`Self::new`], or is part of the folder `model`.
    pub fn check(&self, model: &Path) -> Result<()> {
        let is_read = self.replaces.is_some_and(|id| watched()[&id]);
        let mut parts = model.read_dir().into_iter().flatten().flatten();
        let is_part =
            parts.any(|part| part.path().metadata().ok().as_ref().map(id_of) == self.replaces);
        self.refuse_if("an input", |_| is_read || is_part)
    }

    /// Fails if the output would replace a file that is not an earlier output of the same kind.
    /// `what` names that kind, and `is_output` recognises it. An open descriptor is written to, not
    /// replaced.
    pub fn replace_only(&self, what: &str, is_output: impl FnOnce(&Path) -> bool) -> Result<()> {
        let what = format!("not {what} that docstruct wrote");
        self.refuse_if(&what, |path| !is_descriptor(path) && !is_output(path))
    }

    /// Fails if the output would replace a file for which `is_kept` holds. `what` describes such a
    /// file.
    pub fn refuse_if(&self, what: &str, is_kept: impl FnOnce(&Path) -> bool) -> Result<()> {
        require!(
            self.replaces.is_none() || !is_kept(&self.path),
            "{} is {what}, so it is not overwritten; give `{}` another file",
            self.path.display(),
            self.flag
        );
        Ok(())
    }
}

//! Writing and deleting so that a crash leaves no incomplete file or folder.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::Serialize;

use crate::support::error::{Blame, Result};
use crate::support::partial;

/// As many symbolic links in a row as Linux follows.
const MAX_LINKS: usize = 40;

/// Lets `write` fill a temporary file, which takes the place of `path` only when complete. A
/// symbolic link stays, and its target is replaced. A FIFO, a device or an open descriptor such as
/// `/dev/stdout` is written to directly.
pub(crate) fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    let attempt = || -> Result<()> {
        let path = follow_links(path)?;
        if let Some(stream) = open_stream(&path)? {
            return write_stream(&stream, write);
        }
        let folder = path.parent().context("not a file name")?;
        fs::create_dir_all(folder)?;
        // A private file stays private.
        let permissions =
            path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let file = partial::builder(folder).permissions(permissions).tempfile_in(folder)?;
        let mut writer = BufWriter::new(file.as_file());
        write(&mut writer)?;
        writer.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// The absolute path at the end of any symbolic links. Nothing need exist there.
fn follow_links(path: &Path) -> Result<PathBuf> {
    // Without a slash at the end, which would hide a link.
    let mut path: PathBuf = std::path::absolute(path)?.components().collect();
    for _ in 0..MAX_LINKS {
        match path.read_link() {
            Ok(target) if descriptor_at(&path).is_none() => {
                path = path.with_file_name("").join(target)
            }
            _ => return Ok(path),
        }
    }
    bail!("too many levels of symbolic links")
}

/// This process's file descriptor that `path` names: 63 for `/dev/fd/63`.
fn descriptor_at(path: &Path) -> Option<RawFd> {
    let number = path.file_name()?.to_str()?.parse().ok()?;
    let is_ours =
        path.parent()?.canonicalize().ok()? == Path::new("/dev/fd").canonicalize().ok()?;
    (is_ours && path.exists()).then_some(number)
}

/// Whether `path` leads to one of this process's open files, as `/dev/stdout` does.
pub(super) fn is_descriptor(path: &Path) -> bool {
    follow_links(path).is_ok_and(|path| descriptor_at(&path).is_some())
}

/// Opens `path` if it is a descriptor, FIFO or device, which a renamed file must not replace.
fn open_stream(path: &Path) -> io::Result<Option<File>> {
    if let Some(number) = descriptor_at(path) {
        // A duplicate shares the file offset, so later output to the descriptor is appended.
        // SAFETY: the descriptor is open, and is borrowed only to be duplicated.
        return Ok(Some(unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned()?.into()));
    }
    let is_stream = path.metadata().is_ok_and(|found| !found.is_file());
    is_stream.then(|| File::options().write(true).open(path)).transpose()
}

fn write_stream(
    stream: &File,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    let mut writer = BufWriter::new(stream);
    let kind_of = |error: &anyhow::Error| error.downcast_ref().map(io::Error::kind);
    match write(&mut writer).and_then(|()| Ok(writer.flush()?)) {
        // A reader such as `head` has all that it wants.
        Err(error) if kind_of(&error) == Some(ErrorKind::BrokenPipe) => Ok(()),
        outcome => outcome,
    }
}

/// Lets `fill` write into a temporary folder, which becomes `path`, or the target of a symbolic
/// link there, only when complete.
pub(crate) fn create_folder_atomically(
    path: &Path,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let cannot_create = || format!("cannot create {}", path.display());
    let target = follow_links(path).with_context(cannot_create)?;
    let parent = target.parent().context("not a folder name")?;
    create_folder(parent)?;
    let folder = partial::builder(parent).tempdir_in(parent)?;
    fill(folder.path())?;
    fs::rename(folder.path(), &target).with_context(cannot_create)
}

/// Gives a file or folder another name on the same file system.
pub(crate) fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to)
        .with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    let attempt = || -> Result<()> {
        // A symbolic link on the way may point to a folder that is yet to be made.
        for link in path.ancestors().filter(|part| part.is_symlink() && !part.exists()) {
            fs::create_dir_all(follow_links(link)?)?;
        }
        Ok(fs::create_dir_all(path)?)
    };
    attempt().with_context(|| format!("cannot create {}", path.display()))
}

/// Copies the files at the top of `from` into a new folder `to`.
pub(crate) fn copy_files(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from).blame(from.display())? {
        let entry = entry?;
        if entry.path().is_file() {
            write_atomically(&to.join(entry.file_name()), |file| {
                Ok(io::copy(&mut File::open(entry.path())?, file).map(drop)?)
            })?;
        }
    }
    Ok(())
}

/// Deletes a file or folder, if it exists. A folder goes whole or not at all.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let target = if path.is_dir() { partial::set_aside(path) } else { Ok(path.to_owned()) };
    let removed = target.and_then(|target| partial::delete(&target));
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    write_atomically(path, |file| Ok(file.write_all(text.as_bytes())?))
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_text(path, &(serde_json::to_string_pretty(value)? + "\n"))
}

pub(crate) fn write_json_lines(path: &Path, rows: &[impl Serialize]) -> Result<()> {
    write_atomically(path, |file| {
        rows.iter().try_for_each(|row| Ok(writeln!(file, "{}", serde_json::to_string(row)?)?))
    })
}

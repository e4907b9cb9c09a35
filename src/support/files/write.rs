//! Writing and deleting so that a crash leaves no half file or folder.

use std::fs::{self, File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use serde::Serialize;

use crate::support::error::{Blame, Result};
use crate::support::partial;

/// Lets `write` fill a temporary file, which takes the place of `path` only when complete.
pub(crate) fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    let attempt = || -> Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().context("not a file name")?;
        fs::create_dir_all(folder)?;
        let file = partial::builder(folder)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        let mut writer = BufWriter::new(file.as_file());
        write(&mut writer)?;
        writer.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Lets `fill` write into a temporary folder, which becomes `path` only when complete.
pub(crate) fn create_folder_atomically(
    path: &Path,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let parent = path.parent().context("not a folder name")?;
    create_folder(parent)?;
    let folder = partial::builder(parent).tempdir_in(parent)?;
    fill(folder.path())?;
    fs::rename(folder.path(), path).with_context(|| format!("cannot create {}", path.display()))
}

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

/// Copies the files at the top of `from` into a new folder `to`.
pub(crate) fn copy_files(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from).blame(from.display())? {
        let entry = entry?;
        if entry.path().is_file() {
            write_atomically(&to.join(entry.file_name()), |file| {
                Ok(std::io::copy(&mut File::open(entry.path())?, file).map(drop)?)
            })?;
        }
    }
    Ok(())
}

/// Deletes a file or folder, if it exists. A folder goes whole or not at all.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let doomed = if path.is_dir() { partial::set_aside(path) } else { Ok(path.to_owned()) };
    let removed = doomed.and_then(|doomed| partial::delete(&doomed));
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

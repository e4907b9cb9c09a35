//! Unpacks tar archives: only plain files, only into the given folder, and only within the limits.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use tar::{Archive, EntryType};

use crate::Result;
use crate::support::error::{Blame, require};
use crate::support::wording::count;
use crate::support::{cache, files, hash, limits, progress};

const GZIP_ENDINGS: [&str; 2] = [".tgz", ".tar.gz"];

pub(super) fn is_archive(path: &Path) -> bool {
    path.is_file() && (files::has_ending(path, &GZIP_ENDINGS) || files::has_ending(path, &[".tar"]))
}

/// Unpacks a local archive into the cache, unless it is there already, and returns the folder.
pub(super) fn unpacked(archive: &Path) -> Result<PathBuf> {
    let cannot_unpack = format!("cannot unpack {}", archive.display());
    limits::ARCHIVE_BYTES.check(size_of_file(archive)?).blame(&cannot_unpack)?;
    let key = format!("archive-{}", hash::short(&hash::of_file(archive)?));
    cache::data_folder(&key, |folder| {
        check(archive).blame(&cannot_unpack)?;
        extract(archive, folder).map_err(|error| error.context(cannot_unpack))
    })
}

/// Reads the archive to its end, so that a damaged or oversized one fills no disk.
pub(super) fn check(path: &Path) -> Result<()> {
    let packed = size_of_file(path)?.max(1);
    let check_size = |unpacked: usize| {
        limits::ARCHIVE_BYTES.check(unpacked)?;
        let is_small = unpacked <= limits::ARCHIVE_BYTES_AT_ANY_EXPANSION;
        limits::ARCHIVE_EXPANSION.check(if is_small { 0 } else { unpacked.div_ceil(packed) })
    };
    let (mut archive, mut unpacked) = (open(path)?, 0);
    // Raw entries include the headers for long names, before those are read into memory.
    for (number, entry) in (1..).zip(archive.entries()?.raw(true)) {
        let entry = entry?;
        let size = entry.size() as usize;
        limits::ARCHIVE_ENTRIES.check(number)?;
        if let EntryType::GNULongName | EntryType::GNULongLink | EntryType::XHeader =
            entry.header().entry_type()
        {
            limits::ARCHIVE_HEADER_BYTES.check(size)?;
        }
        unpacked = size.saturating_add(entry.raw_file_position() as usize);
        check_size(unpacked)?;
    }
    // gzip keeps its checksum after the last entry.
    let mut rest = archive.into_inner();
    while let length @ 1.. = io::copy(&mut rest.by_ref().take(1 << 20), &mut io::sink())? {
        unpacked += length as usize;
        check_size(unpacked)?;
    }
    Ok(())
}

/// Unpacks an archive that has passed [`check`].
pub(super) fn extract(archive: &Path, folder: &Path) -> Result<()> {
    let mut links = Vec::new();
    for entry in open(archive)?.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.display().to_string();
        match entry.header().entry_type() {
            EntryType::Regular => {
                require!(entry.unpack_in(folder)?, "`{name}` leads out of the archive's folder")
            }
            EntryType::Directory | EntryType::XGlobalHeader => {}
            // A link could point out of the folder.
            _ => links.push(name),
        }
    }
    if let Some(first) = links.first() {
        let left_out = count(links.len(), "link");
        progress::note(format!("left out {left_out} in the archive, such as {first}"));
    }
    Ok(())
}

fn open(path: &Path) -> Result<Archive<Box<dyn Read>>> {
    let file = BufReader::new(File::open(path)?);
    let is_gzip = files::has_ending(path, &GZIP_ENDINGS);
    Ok(Archive::new(if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) }))
}

fn size_of_file(path: &Path) -> Result<usize> {
    Ok(path.metadata().blame(path.display())?.len() as usize)
}

//! Downloads and unpacks data into the cache, where an entry is either whole or absent.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use flate2::read::MultiGzDecoder;

use crate::Result;
use crate::support::error::{Blame, require};
use crate::support::progress::{self, Progress};
use crate::support::{cache, files, hash};

/// How long a server may stay silent; a download as a whole may take longer.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const GZIP_ENDINGS: [&str; 2] = [".tgz", ".tar.gz"];

fn key_of(url: &str) -> String {
    format!("download-{}", hash::short(&hash::of_bytes(url)))
}

pub(super) fn is_cached(url: &str) -> Result<bool> {
    cache::has_data_folder(&key_of(url))
}

/// The folder that holds the file at `url`, or its contents if it is an archive.
pub(super) fn fetch(url: &str) -> Result<PathBuf> {
    let parsed = reqwest::Url::parse(url).blame(url)?;
    let name = parsed.path_segments().and_then(|mut parts| parts.next_back()).unwrap_or_default();
    require!(!name.is_empty(), "{url}: the URL must end in the name of a file or archive");
    cache::data_folder(&key_of(url), |folder| {
        let file = folder.join(name);
        save(url, &file)?;
        // Unpacking before the entry counts as cached keeps an error page from sticking.
        if is_archive(&file) {
            extract(&file, folder).context("the file is not a whole archive")?;
            files::remove(&file)?;
        }
        Ok(())
    })
    .with_context(|| format!("cannot download {url} (a copy on disk also works as `data.path`)"))
}

fn save(url: &str, path: &Path) -> Result<()> {
    progress::note(format!("downloading {url}"));
    let client = reqwest::blocking::Client::builder().timeout(SILENCE_LIMIT).build()?;
    let response = client.get(url).send().and_then(|response| response.error_for_status());
    let mut response = response.map_err(reqwest::Error::without_url)?;
    let progress = Progress::bytes("download", response.content_length().unwrap_or(0));
    let (mut file, mut buffer, mut received) = (File::create(path)?, vec![0; 1 << 16], 0);
    loop {
        let length = response.read(&mut buffer).context("the download broke off")?;
        if length == 0 {
            return Ok(file.sync_all()?);
        }
        file.write_all(&buffer[..length])?;
        received += length as u64;
        progress.update(received, "");
    }
}

pub(super) fn is_archive(path: &Path) -> bool {
    path.is_file() && (files::has_ending(path, &GZIP_ENDINGS) || files::has_ending(path, &[".tar"]))
}

/// The folder that holds the contents of a local archive.
pub(super) fn unpack(archive: &Path) -> Result<PathBuf> {
    let key = format!("archive-{}", hash::short(&hash::of_file(archive)?));
    cache::data_folder(&key, |folder| {
        extract(archive, folder).blame(format_args!("cannot unpack {}", archive.display()))
    })
}

fn extract(archive: &Path, folder: &Path) -> Result<()> {
    let file = BufReader::new(File::open(archive)?);
    let is_gzip = files::has_ending(archive, &GZIP_ENDINGS);
    let reader: Box<dyn Read> =
        if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut archive = tar::Archive::new(reader);
    for entry in archive.entries()? {
        let mut entry = entry?;
        // Links could point out of the folder, and `unpack_in` refuses paths that do.
        if entry.header().entry_type().is_file() {
            entry.unpack_in(folder)?;
        }
    }
    // gzip keeps its checksum after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(())
}

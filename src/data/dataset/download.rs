//! Downloads data into the cache, where an entry is either whole or absent.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use itertools::Itertools;

use super::archive;
use crate::support::error::{Blame, bad_input, require};
use crate::support::progress::{self, Progress};
use crate::support::secrets::{self, MASK};
use crate::support::{cache, files, hash, limits};
use crate::{BadInput, Result};

/// How long a server may stay silent; a download as a whole may take longer.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

fn key_of(url: &str) -> String {
    format!("download-{}", hash::short(&hash::of_bytes(url)))
}

/// Replaces each secret in `url` by the key of the URL's cache entry, so that another process
/// finds the download without the secrets.
pub(super) fn by_cache_key(url: &str) -> Result<String> {
    Ok(secrets::replace(url, &format!("{MASK}{}", key_for(url)?)))
}

/// The key of the cache entry for `url`. A URL that was stored without its secrets cannot be
/// downloaded, and so needs an entry that is there.
fn key_for(url: &str) -> Result<String> {
    let mut masks =
        secrets::find(url).into_iter().flat_map(|secret| url[secret].strip_prefix(MASK));
    let shown = secrets::redact(url);
    let mut keys = match masks.next() {
        None => return Ok(key_of(url)),
        Some(key) if key.starts_with("download-") => vec![key.to_owned()],
        Some(_) => cache::data_labelled(&shown)?,
    };
    keys.retain(|key| cache::has_data_folder(key).unwrap_or(false));
    keys.into_iter().exactly_one().map_err(|found| {
        let found = if found.count() == 0 { "no download" } else { "different downloads" };
        bad_input!(
            "{shown} was stored without its password or token, and the cache has {found} of it; \
             give the whole URL again, in the recipe or with `--set`, or with `--data` to `evaluate`"
        )
    })
}

pub(super) fn is_cached(url: &str) -> Result<bool> {
    cache::has_data_folder(&key_for(url)?)
}

/// The folder that holds the file at `url`, or its contents if it is an archive.
pub(super) fn fetch(url: &str) -> Result<PathBuf> {
    let shown = secrets::redact(url);
    // The file is named after the redacted URL, since its name may become part of example ids.
    let parsed = reqwest::Url::parse(&shown).blame(&shown)?;
    let name = parsed.path_segments().and_then(|mut parts| parts.next_back()).unwrap_or_default();
    require!(!name.is_empty(), "{shown}: the URL must end in the name of a file or archive");
    let label = (shown != url).then_some(shown.as_str());
    cache::labelled_data_folder(&key_for(url)?, label, |folder| {
        let file = folder.join(name);
        save(url, &file)?;
        // Unpack before the entry counts as complete, so that a server's error page is never cached.
        if archive::is_archive(&file) {
            archive::check(&file).map_err(|error| match error.is::<BadInput>() {
                true => error,
                false => error.context("the file is not a whole archive"),
            })?;
            archive::extract(&file, folder)?;
            files::remove(&file)?;
        }
        Ok(())
    })
    .with_context(|| format!("cannot download {shown} (a copy on disk also works as `data.path`)"))
}

fn save(url: &str, path: &Path) -> Result<()> {
    progress::note(format!("downloading {url}"));
    // The Referer header would tell the target of a redirect the tokens in the query.
    let client =
        reqwest::blocking::Client::builder().timeout(SILENCE_LIMIT).referer(false).build()?;
    let response = client.get(url).send().and_then(|response| response.error_for_status());
    let mut response = response.map_err(reqwest::Error::without_url)?;
    let announced = response.content_length().unwrap_or(0);
    limits::ARCHIVE_BYTES.check(announced as usize)?;
    let progress = Progress::bytes("download", announced);
    let (mut file, mut buffer, mut received) = (File::create(path)?, vec![0; 1 << 16], 0);
    loop {
        let length = response.read(&mut buffer).context("the download broke off")?;
        if length == 0 {
            return Ok(file.sync_all()?);
        }
        file.write_all(&buffer[..length])?;
        received += length as u64;
        limits::ARCHIVE_BYTES.check(received as usize)?;
        progress.update(received, "");
    }
}

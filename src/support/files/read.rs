//! Reading text files within their limits, with errors that name the file and the line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::output::open_input;
use crate::support::error::{Blame, Result, require};
use crate::support::limits::{self, Limit};

/// Reads UTF-8, or whichever Unicode encoding a byte order mark announces.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    read_text_within(path, limits::FILE_BYTES)
}

pub(crate) fn read_text_within(path: &Path, limit: Limit) -> Result<String> {
    read_declared_text(path, limit, |_| None)
}

/// Reads a file whose format lets it name its encoding. `declared` finds that name in the bytes.
pub(crate) fn read_declared_text(
    path: &Path,
    limit: Limit,
    declared: impl FnOnce(&[u8]) -> Option<&'static str>,
) -> Result<String> {
    let bytes = read_bytes(path, limit).blame(path.display())?;
    let declared =
        declared(&bytes).and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes()));
    let (text, encoding, malformed) = declared.unwrap_or(encoding_rs::UTF_8).decode(&bytes);
    let remedy =
        if encoding == encoding_rs::UTF_8 { "" } else { ", and declare no other encoding" };
    require!(
        !malformed,
        "{}:{}: not {} text; save the file as UTF-8{remedy}",
        path.display(),
        text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1,
        encoding.name()
    );
    Ok(text.into_owned())
}

fn read_bytes(path: &Path, limit: Limit) -> Result<Vec<u8>> {
    let file = open_input(path)?;
    let size = file.metadata()?.len() as usize;
    limit.check(size)?;
    // A pipe or a device tells no size, so all up to the limit is in memory before it is refused.
    let is_too_generous = size == 0 && limit.most > limits::FILE_BYTES.most;
    let limit = if is_too_generous { limits::FILE_BYTES } else { limit };
    if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz")) {
        return unzipped(file, size, limit);
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size)?;
    file.take(limit.most as u64 + 1).read_to_end(&mut bytes)?;
    limit.check(bytes.len())?;
    Ok(bytes)
}

/// The contents of a gzip file of `size` bytes, which may expand no more than an archive.
fn unzipped(file: File, size: usize, limit: Limit) -> Result<Vec<u8>> {
    let expansion = limits::ARCHIVE_EXPANSION;
    let most = (size * expansion.most).max(limits::ARCHIVE_BYTES_AT_ANY_EXPANSION);
    let mut bytes = Vec::new();
    let mut contents = MultiGzDecoder::new(file).take(most.min(limit.most) as u64 + 1);
    contents.read_to_end(&mut bytes).blame("not a whole gzip file")?;
    limit.check(bytes.len())?;
    require!(bytes.len() <= most, "{}", expansion.refusal());
    Ok(bytes)
}

/// Reads a file that has a record on each line.
pub(crate) fn read_list(path: &Path, limit: Limit) -> Result<String> {
    let text = read_text_within(path, limit)?;
    for end in ['\n', '\r'] {
        limits::LINES.check_count(text.matches(end)).blame(path.display())?;
    }
    Ok(text)
}

/// The lines that are not blank, each with its number. Any system's line ends will do.
pub(crate) fn filled_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    (1..).zip(lines).filter(|(_, line)| !line.trim().is_empty())
}

/// The number of the line that holds the byte at `offset`.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

//! Reading files within their size limits, with errors that name the file and the line.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use flate2::read::MultiGzDecoder;

use super::output::open_input;
use crate::support::error::{Blame, Result, bad_input, require};
use crate::support::limits::{self, Limit};

/// Reads UTF-8, or whichever Unicode encoding a byte order mark announces.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    read_text_within(path, limits::FILE_BYTES)
}

pub(crate) fn read_text_within(path: &Path, limit: Limit) -> Result<String> {
    let bytes = read_bytes(path, limit).blame(path.display())?;
    let text = decode(&bytes, None)
        .map_err(|DecodeError { line, cause }| bad_input!("{}:{line}: {cause}", path.display()))?;
    Ok(text.into_owned())
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub(crate) struct DecodeError {
    line: usize,
    cause: String,
}

/// Decodes by the byte order mark, or else as the file has `declared`, or else as UTF-8.
pub(crate) fn decode<'a>(
    bytes: &'a [u8],
    declared: Option<&'static Encoding>,
) -> std::result::Result<Cow<'a, str>, DecodeError> {
    let (text, encoding, is_malformed) = declared.unwrap_or(UTF_8).decode(bytes);
    let (name, is_legacy) = (encoding.name(), encoding != UTF_8 && encoding.is_ascii_compatible());
    // Most legacy encodings accept any bytes, so a stale declaration would garble the text silently.
    if is_legacy
        && let Ok(utf8) = str::from_utf8(bytes)
        && let Some(offset) = utf8.find(|character: char| !character.is_ascii())
    {
        let cause = format!("the file declares {name}, but this line is UTF-8; declare `utf-8`");
        return Err(DecodeError { line: line_at(utf8, offset), cause });
    }
    if is_malformed {
        let line = line_at(&text, text.find('\u{fffd}').unwrap_or(0));
        let also = if is_legacy { ", and declare `utf-8`" } else { "" };
        let cause = format!("not {name} text; save the file as UTF-8{also}");
        return Err(DecodeError { line, cause });
    }
    Ok(text)
}

/// Reads a whole file, and unpacks it if its name ends in `.gz`. The caller names it in errors.
pub(crate) fn read_bytes(path: &Path, limit: Limit) -> Result<Vec<u8>> {
    let file = open_input(path)?;
    let size = file.metadata()?.len() as usize;
    limit.check(size)?;
    // A pipe or a device has no size and is read up to the limit before it is refused, so cap that.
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

/// Decompresses a gzip file of `size` bytes, under the same limit on expansion as an archive.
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

/// The lines that are not blank, each with its number from 1. LF, CRLF and CR all end a line.
pub(crate) fn filled_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    (1..).zip(lines).filter(|(_, line)| !line.trim().is_empty())
}

/// The number of the line that holds the byte at `offset`.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

//! Reading text files within their limits, with errors that name the file and the line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::support::error::{Blame, Result, require};
use crate::support::limits::{self, Limit};

/// Reads UTF-8, or whichever Unicode encoding a byte order mark announces.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    read_text_within(path, limits::FILE_BYTES)
}

pub(crate) fn read_text_within(path: &Path, limit: Limit) -> Result<String> {
    let bytes = read_bytes(path, limit).blame(path.display())?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    require!(
        !malformed,
        "{}:{}: not UTF-8 text; save the file as UTF-8",
        path.display(),
        text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1
    );
    Ok(text.into_owned())
}

fn read_bytes(path: &Path, limit: Limit) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len() as usize;
    limit.check(size)?;
    // A pipe or a device tells no size, so all up to the limit is in memory before it is refused.
    let is_too_generous = size == 0 && limit.most > limits::FILE_BYTES.most;
    let limit = if is_too_generous { limits::FILE_BYTES } else { limit };
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size)?;
    file.take(limit.most as u64 + 1).read_to_end(&mut bytes)?;
    limit.check(bytes.len())?;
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

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).blame(path.display())
}

/// Converts each line of a JSON Lines file, passing over blank ones. Errors name the line.
pub(crate) fn read_json_lines<T: DeserializeOwned, U>(
    path: &Path,
    mut convert: impl FnMut(T) -> Result<U>,
) -> Result<Vec<U>> {
    read_numbered_json_lines(path, |_, line| convert(line))
}

pub(crate) fn read_numbered_json_lines<T: DeserializeOwned, U>(
    path: &Path,
    mut convert: impl FnMut(usize, T) -> Result<U>,
) -> Result<Vec<U>> {
    filled_lines(&read_list(path, limits::JSON_LINES_BYTES)?)
        .map(|(number, line)| {
            let converted = parse_json_line(line).and_then(|parsed| convert(number, parsed));
            converted.blame(format_args!("{}:{number}", path.display()))
        })
        .collect()
}

pub(crate) fn parse_json_line<T: DeserializeOwned>(line: &str) -> Result<T> {
    limits::check_json(line)?;
    serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string().replace("at line 1 column", "at column");
        anyhow::anyhow!("{cause} (each line must be one JSON object)")
    })
}

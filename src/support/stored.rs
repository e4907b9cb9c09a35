//! Reading the JSON files that docstruct stores, whose `format` key is their version.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::{Result, bad_input, require};
use super::files;

/// The file from which a stage's training continues. Weights, moments and position share it, so
/// that one rename replaces them together.
pub(crate) const TRAINING_STATE_FILE: &str = "last.safetensors";

/// Reads a file whose `format` is at most `known`. `remedy` says what to do about a damaged file.
pub(crate) fn read<T: DeserializeOwned>(path: &Path, known: u32, remedy: &str) -> Result<T> {
    parse(&files::read_text(path)?, path, known, remedy)
}

/// [`read`] of a file that need not exist.
pub(crate) fn read_if_there<T: DeserializeOwned>(
    path: &Path,
    known: u32,
    remedy: &str,
) -> Result<Option<T>> {
    path.exists().then(|| read(path, known, remedy)).transpose()
}

/// [`read`] of a `text` that is part of the file at `path`.
pub(crate) fn parse<T: DeserializeOwned>(
    text: &str,
    path: &Path,
    known: u32,
    remedy: &str,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let path = path.display();
    let damaged = |error| bad_input!("{path} is damaged: {error}; {remedy}");
    // The version first: the rest of a newer file may not parse.
    let Versioned { format } = serde_json::from_str(text).map_err(damaged)?;
    require!(
        format <= known,
        "{path}: format {format} needs a newer docstruct; upgrade this one, as {} reads up to format {known}",
        env!("CARGO_PKG_VERSION")
    );
    serde_json::from_str(text).map_err(damaged)
}

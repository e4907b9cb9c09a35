//! Shortens the document's text that a signal repeats before other nodes.

use itertools::Itertools;

const MAX_CHARACTERS: usize = 160;

/// The first words of `text`, on one line.
pub(super) fn start_of(text: &str) -> String {
    let kept = match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => {
            text[..end].rsplit_once(char::is_whitespace).map_or(&text[..end], |it| it.0)
        }
        None => text,
    };
    kept.split_whitespace().join(" ")
}

/// The last words of `text`, on one line.
pub(super) fn end_of(text: &str) -> String {
    let kept = match text.char_indices().nth_back(MAX_CHARACTERS) {
        Some((start, _)) => {
            text[start..].split_once(char::is_whitespace).map_or(&text[start..], |it| it.1)
        }
        None => text,
    };
    kept.split_whitespace().join(" ")
}

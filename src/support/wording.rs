//! Phrases that many messages share.

use indicatif::HumanCount;
use itertools::Itertools;

/// The choice nearest to `written`, or all of them where none is near.
pub(crate) fn suggest(written: &str, choices: impl IntoIterator<Item: AsRef<str>>) -> String {
    let choices: Vec<String> = choices.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let plain = |name: &str| name.to_lowercase().replace('-', "_");
    let similarity = |choice: &str| {
        let (written, choice) = (plain(written), plain(choice));
        let by_edits = strsim::normalized_damerau_levenshtein(&written, &choice);
        // `batch_size` is many edits away from `batch`, but a likely mistake for it.
        let extends = written.starts_with(&choice) || choice.starts_with(&written);
        if extends { by_edits.max(0.6) } else { by_edits }
    };
    let nearest = choices.iter().rev().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    match nearest {
        Some(choice) if similarity(choice) >= 0.5 => format!("did you mean `{choice}`?"),
        Some(_) => format!("choose from {}", quoted(&choices)),
        None => "there is nothing to choose from here".to_owned(),
    }
}

pub(crate) fn quoted(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    names.into_iter().map(|name| format!("`{}`", name.as_ref())).join(", ")
}

/// A number with its noun: `1 node`, `1,200 nodes`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number as u64), if number == 1 { "" } else { "s" })
}

/// Metrics on one line: `answer_f1 0.3712, evidence_f1 0.4138`.
pub(crate) fn metrics<'a>(metrics: impl IntoIterator<Item = (&'a String, &'a f64)>) -> String {
    metrics.into_iter().map(|(name, value)| format!("{name} {value:.4}")).join(", ")
}

/// The start of a text, on one line.
pub(crate) fn excerpt(text: &str) -> String {
    const SHOWN_CHARACTERS: usize = 80;
    let text = text.split_whitespace().join(" ");
    text.char_indices()
        .nth(SHOWN_CHARACTERS)
        .map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

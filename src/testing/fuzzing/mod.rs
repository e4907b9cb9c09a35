//! Feeds our parsers damaged copies of good input. `DOCSTRUCT_FUZZ_CASES` sets how many.

mod documents;
mod recipes;
mod records;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::Config;

use crate::testing::seeded_cases;
use crate::{BadInput, Result};

const USUAL_CASES: u32 = 150;

/// Tokens that cause trouble in most parsers, divided by `¦`.
const ODD_PIECES: &str =
    "\n¦\n\n¦ ¦\t¦\"¦'¦\\¦,¦[¦]¦{¦}¦é¦İ¦\u{a0}¦\u{2028}¦🔗¦0¦-1¦1e999¦18446744073709551615¦null";

pub(crate) fn config() -> Config {
    let cases = std::env::var("DOCSTRUCT_FUZZ_CASES");
    seeded_cases(cases.map_or(USUAL_CASES, |cases| cases.parse().expect("a number of cases")))
}

/// An edit at a random token, which is a word or any other single character.
#[derive(Debug, Clone)]
enum Mutation {
    Insert(&'static str),
    Replace(&'static str),
    /// Replaces the next word by another word of the text. Most such texts still parse.
    SwapWord(Index),
    Delete(usize),
    Copy(Index, usize),
    DeleteLine,
    CopyLine(Index),
    CutOff,
}

impl Mutation {
    fn apply(&self, text: &str, at: Index) -> String {
        let is_by_line = matches!(self, Self::DeleteLine | Self::CopyLine(_));
        let mut parts =
            if is_by_line { text.split_inclusive('\n').collect() } else { tokens(text) };
        if parts.is_empty() {
            return String::new();
        }
        let (at, length) = (at.index(parts.len()), parts.len());
        match *self {
            Self::Insert(piece) => parts.insert(at, piece),
            Self::Replace(piece) => parts[at] = piece,
            Self::SwapWord(other) => {
                let word_from =
                    |start| (start..length).find(|&index| parts[index].starts_with(is_in_word));
                if let Some((at, other)) = word_from(at).zip(word_from(other.index(length))) {
                    parts[at] = parts[other];
                }
            }
            Self::Delete(count) => drop(parts.drain(at..length.min(at + count))),
            Self::Copy(from, count) => {
                let copied = parts[from.index(length)..].iter().take(count).copied().collect_vec();
                parts.splice(at..at, copied);
            }
            Self::DeleteLine => drop(parts.remove(at)),
            Self::CopyLine(from) => parts.insert(at, *from.get(&parts)),
            Self::CutOff => parts.truncate(at),
        }
        parts.concat()
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || "-_".contains(character)
}

fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let word = text.find(|character| !is_in_word(character)).unwrap_or(text.len());
        let (token, rest) = text.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        text = rest;
    }
    tokens
}

/// `seed` after up to `most` mutations, which may put in the format's own `pieces`, divided by `¦`.
fn mutated(seed: &str, pieces: &'static str, most: usize) -> impl Strategy<Value = String> + use<> {
    let [own, odd] = [pieces, ODD_PIECES].map(|list| select(list.split('¦').collect_vec()));
    let piece = prop_oneof![2 => own, 1 => odd];
    let mutation = prop_oneof![
        5 => piece.clone().prop_map(Mutation::Insert),
        4 => piece.prop_map(Mutation::Replace),
        4 => any::<Index>().prop_map(Mutation::SwapWord),
        2 => (1..9usize).prop_map(Mutation::Delete),
        2 => (any::<Index>(), 1..30usize).prop_map(|(from, count)| Mutation::Copy(from, count)),
        2 => Just(Mutation::DeleteLine),
        2 => any::<Index>().prop_map(Mutation::CopyLine),
        1 => Just(Mutation::CutOff),
    ];
    let seed = seed.to_owned();
    prop::collection::vec((mutation, any::<Index>()), 0..=most).prop_map(move |mutations| {
        mutations.iter().fold(seed.clone(), |text, (mutation, at)| mutation.apply(&text, *at))
    })
}

/// Fails the test on an error that does not blame the input, or that lacks the input's `name`.
#[track_caller]
fn accepted<T>(result: Result<T>, name: &str) -> Option<T> {
    let check = |error: anyhow::Error| {
        assert!(error.is::<BadInput>() && format!("{error:#}").contains(name), "{error:#}")
    };
    result.map_err(check).ok()
}

/// The text as Windows saves it, with a byte order mark and CRLF.
fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

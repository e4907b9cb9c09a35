//! Counting the text that a tokenizer can only give as `<unk>`.

use std::iter::Sum;
use std::ops::Add;

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use crate::support::progress::note;

/// How much of some text a tokenizer cannot spell. White space does not count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UnknownText {
    pub characters: usize,
    pub unknown_characters: usize,
    /// The first unknown character, as an example.
    #[serde(skip)]
    pub first: Option<char>,
}

impl UnknownText {
    /// `5.0% of the text (2 of 40 characters, such as '保')`, unless all of it is known.
    pub fn share(&self) -> Option<String> {
        let Self { characters, unknown_characters: unknown, first } = *self;
        (unknown > 0).then(|| {
            let percent = 100.0 * unknown as f64 / characters as f64;
            format!(
                "{}% of the text ({} of {} characters{})",
                if percent < 0.1 { "under 0.1".to_owned() } else { format!("{percent:.1}") },
                HumanCount(unknown as u64),
                HumanCount(characters as u64),
                first.map(|first| format!(", such as {first:?}")).unwrap_or_default(),
            )
        })
    }

    /// Warns if any of the text of `place` is unknown.
    pub fn warn(&self, place: impl std::fmt::Display) {
        if let Some(share) = self.share() {
            note(format!(
                "warning: {place}: the tokenizer cannot spell {share}; that part becomes `<unk>`, which the model can neither read nor write"
            ));
        }
    }
}

impl Add for UnknownText {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            characters: self.characters + other.characters,
            unknown_characters: self.unknown_characters + other.unknown_characters,
            first: self.first.or(other.first),
        }
    }
}

impl Sum for UnknownText {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

//! The parts of a recipe's name, and short names for files and paths.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::paper;

const LONGEST_ID: usize = 80;

/// A name such as `led-vanilla@quick,optimizer.lr=3e-5`: a stem, a profile and overrides.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct RecipeName {
    pub full: String,
    /// The encoder's type, or empty.
    pub model: String,
}

impl RecipeName {
    /// Without a `model`, the name may still start with one of the paper's.
    pub fn new(full: String, model: Option<String>) -> Self {
        let prefix = full.split_once('-').map(|(prefix, _)| prefix);
        let named = prefix.filter(|prefix| paper::MODELS.iter().any(|(name, _)| name == prefix));
        Self { model: model.or(named.map(str::to_owned)).unwrap_or_default(), full }
    }

    pub fn stem(&self) -> &str {
        before(&self.full, &["@", ",", " ["])
    }

    /// All that follows the stem.
    pub fn variant(&self) -> &str {
        &self.full[self.stem().len()..]
    }

    /// The profile with its `@`, or empty.
    pub fn profile(&self) -> &str {
        if self.variant().starts_with('@') { before(self.variant(), &[",", " ["]) } else { "" }
    }

    pub fn overrides(&self) -> &str {
        &self.variant()[self.profile().len()..]
    }

    /// The stem and the profile.
    pub fn without_overrides(&self) -> &str {
        &self.full[..self.full.len() - self.overrides().len()]
    }

    /// Whether the name has the form that a sweep gives to the points of its grid.
    pub fn is_grid_point(&self) -> bool {
        self.overrides().starts_with(',') && self.overrides().contains('=')
    }

    /// Each `key=value` of the overrides. A comma within brackets belongs to its value.
    pub fn settings(&self) -> HashSet<&str> {
        let mut depth = 0;
        let divides = |character| {
            depth += i32::from(matches!(character, '[' | '{'))
                - i32::from(matches!(character, ']' | '}'));
            character == ',' && depth == 0
        };
        self.overrides().split(divides).filter(|setting| !setting.is_empty()).collect()
    }

    /// Whether the name has the profile and every override of `other`.
    pub fn refines(&self, other: &Self) -> bool {
        self.profile() == other.profile() && self.settings().is_superset(&other.settings())
    }

    /// The `tok-sep` of `led-tok-sep`, if the stem starts with the model.
    pub fn configuration(&self) -> Option<&str> {
        self.stem().strip_prefix(&self.model)?.strip_prefix('-').filter(|_| !self.model.is_empty())
    }

    pub fn is_control(&self) -> bool {
        self.configuration().is_some_and(|name| paper::CONTROLS.contains(&name))
    }
}

/// `text` up to the first of `ends` that is not at its very start.
fn before<'a>(text: &'a str, ends: &[&str]) -> &'a str {
    let places = ends.iter().flat_map(|end| text.match_indices(end)).map(|(place, _)| place);
    &text[..places.filter(|&place| place > 0).min().unwrap_or(text.len())]
}

/// Turns each id into one that is safe as a file name and an anchor, and that no other has.
pub(super) fn make_unique<'a>(ids: impl Iterator<Item = &'a mut String>) {
    let mut taken = HashSet::new();
    for id in ids {
        let words = id.split(|character: char| !character.is_ascii_alphanumeric());
        let mut plain = words.filter(|word| !word.is_empty()).join("-").to_lowercase();
        plain.truncate(LONGEST_ID);
        *id = plain.clone();
        for number in 2.. {
            if taken.insert(id.clone()) {
                break;
            }
            *id = format!("{plain}_{number}");
        }
    }
}

/// `path` without the first and last parts that it shares with all of `others`.
pub(super) fn distinctive_part(path: &Path, others: &[&Path]) -> String {
    let shared_end = |other: &&Path| {
        path.iter().rev().zip(other.iter().rev()).take_while(|(own, its)| own == its).count()
    };
    let end = path.iter().count() - others.iter().map(shared_end).min().unwrap_or(0);
    let start = others.iter().map(|other| shared_start(path, other)).min().unwrap_or(0);
    let part: PathBuf = path.iter().take(end).skip(start).collect();
    if start < end { part.display().to_string() } else { path.display().to_string() }
}

/// The number of leading parts that two paths share.
pub(super) fn shared_start(left: &Path, right: &Path) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_falls_into_its_parts() {
        let name = RecipeName::new("led-tok-sep@a+b,optimizer.lr=3e-5".to_owned(), None);
        assert_eq!(
            (name.model.as_str(), name.configuration(), name.profile(), name.overrides()),
            ("led", Some("tok-sep"), "@a+b", ",optimizer.lr=3e-5")
        );
        let name = RecipeName::new("-mine,mail=a@b".to_owned(), None);
        assert_eq!((name.stem(), name.configuration(), name.profile()), ("-mine", None, ""));
    }

    #[test]
    fn ids_are_distinct_plain_file_names() {
        let mut ids = ["scores-../A b", "scores-a-b", "scores-ä"].map(str::to_owned);
        make_unique(ids.iter_mut());
        assert_eq!(ids, ["scores-a-b", "scores-a-b_2", "scores"]);
    }
}

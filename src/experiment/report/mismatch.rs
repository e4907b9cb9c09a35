//! Differences in data, scoring or input length, which can make two groups' scores incomparable.

use std::fmt;

use indicatif::HumanCount;
use itertools::Itertools;

use super::group::Group;
use crate::data::dataset::Split;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mismatch {
    /// One of the groups is from a CSV file, which does not give its data and settings.
    Unknown,
    ScoredData(Split),
    Scoring,
    /// Probing leaves out the documents that are too long for a model.
    Documents(Split),
    TrainingData,
    Length {
        own: u64,
        other: u64,
    },
}

impl Mismatch {
    /// How `group` differs from `other`, for scores on `split`.
    pub fn between(group: &Group, other: &Group, split: Split) -> Vec<Self> {
        let (run, other) = (group.first(), other.first());
        let (Some(settings), Some(other_settings)) = (&run.settings, &other.settings) else {
            // The rows of one CSV file count as comparable, since its author put them together.
            return if run.path == other.path { vec![] } else { vec![Self::Unknown] };
        };
        let differences = settings.differences(other_settings);
        let differs = |prefix: &str| differences.iter().any(|key| key.starts_with(prefix));
        let documents = [run, other].map(|run| Some(&run.details.tallies.get(&split)?.documents));
        let mut mismatches = Vec::new();
        if differs(&format!("data.{split}")) {
            mismatches.push(Self::ScoredData(split));
        } else if matches!(documents, [Some(own), Some(other)] if own != other) {
            mismatches.push(Self::Documents(split));
        }
        // Dev counts as training data, since it selects the checkpoint.
        if differs("data.train") || (split != Split::Dev && differs("data.dev")) {
            mismatches.push(Self::TrainingData);
        }
        if differs("task.") || differs("plugins.task.") {
            mismatches.push(Self::Scoring);
        }
        if let (Some(own), Some(other)) = (settings.max_tokens(), other_settings.max_tokens())
            && own != other
        {
            mismatches.push(Self::Length { own, other });
        }
        mismatches
    }

    /// Whether the two scores may measure different things, so that neither is the better one.
    pub fn forbids_ranking(&self) -> bool {
        matches!(self, Self::Unknown | Self::ScoredData(_) | Self::Scoring)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Unknown => write!(formatter, "not known to share its data and input length"),
            Self::ScoredData(split) => write!(formatter, "other {split} data"),
            Self::Scoring => write!(formatter, "scored in another way"),
            Self::Documents(split) => write!(formatter, "other {split} documents"),
            Self::TrainingData => write!(formatter, "other training or dev data"),
            Self::Length { own, other } => {
                write!(formatter, "up to {} tokens, not {}", HumanCount(own), HumanCount(other))
            }
        }
    }
}

/// Whether the scores of two groups on `split` measure the same thing.
pub(super) fn can_rank(one: &Group, other: &Group, split: Split) -> bool {
    !Mismatch::between(one, other, split).iter().any(Mismatch::forbids_ranking)
}

/// The group with the fewest mismatches against the others, or the first of several.
pub(super) fn most_usual<'a>(groups: &[&'a Group], split: Split) -> Option<&'a Group> {
    groups.iter().copied().min_by_key(|usual| {
        groups.iter().filter(|group| !Mismatch::between(group, usual, split).is_empty()).count()
    })
}

/// `Against led-vanilla: other test data`, or `None` without `mismatches`.
pub(super) fn against(other: &Group, mismatches: &[Mismatch]) -> Option<String> {
    (!mismatches.is_empty())
        .then(|| format!("Against {}: {}.", other.label(), mismatches.iter().join("; ")))
}

/// A sentence on each of a task's `groups` that differs from the [`most_usual`] one.
pub(super) fn among(groups: &[&Group], split: Split) -> Vec<String> {
    let Some(usual) = most_usual(groups, split) else { return Vec::new() };
    let sentence = |group: &&Group| {
        let remark = against(usual, &Mismatch::between(group, usual, split))?;
        Some(format!("{} on {}. {remark}", group.label(), group.task()))
    };
    groups.iter().filter_map(sentence).collect()
}

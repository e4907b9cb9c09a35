//! Metrics as counts that add up over documents, so that a report can resample the documents.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Metrics;

/// A metric as the mean of some ratios, each a numerator and a denominator. A mean or a micro F1
/// has one ratio, and a macro F1 has one per class.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tally(pub Vec<[f64; 2]>);

/// Tallies by the name of their metric.
pub type Tallies = IndexMap<String, Tally>;

impl Tally {
    pub(crate) fn ratio(numerator: usize, denominator: usize) -> Self {
        Self(vec![[numerator as f64, denominator as f64]])
    }

    /// The metric. A ratio whose denominator is 0 counts as 0.
    pub fn value(&self) -> f64 {
        let ratios = self.0.iter().filter(|[_, denominator]| *denominator > 0.0);
        ratios.fold(0.0, |sum, [numerator, denominator]| sum + numerator / denominator)
            / self.0.len().max(1) as f64
    }
}

/// Removes each ratio whose denominator is 0 in all of `parts`, which stay aligned with each other.
pub(crate) fn drop_empty_ratios(parts: Vec<&mut Tallies>) {
    let mut used = HashSet::new();
    for (name, tally) in parts.iter().flat_map(|tallies| tallies.iter()) {
        let filled = tally.0.iter().positions(|[_, denominator]| *denominator > 0.0);
        used.extend(filled.map(|index| (name.clone(), index)));
    }
    for (name, tally) in parts.into_iter().flatten().filter(|(_, tally)| tally.0.len() > 1) {
        let mut indices = 0..;
        tally
            .0
            .retain(|_| indices.next().is_some_and(|index| used.contains(&(name.clone(), index))));
    }
}

/// The tallies of metrics that are means of each example's `scores`. Empty without any.
pub(super) fn means<const N: usize>(
    names: [&str; N],
    scores: impl Iterator<Item = [f64; N]>,
) -> Tallies {
    let scores = scores.collect_vec();
    let mean = |(index, name): (usize, &str)| {
        let sum = scores.iter().map(|own| own[index]).sum();
        (name.to_owned(), Tally(vec![[sum, scores.len() as f64]]))
    };
    names.into_iter().enumerate().filter(|_| !scores.is_empty()).map(mean).collect()
}

pub(super) fn scores(mut tallies: Tallies, drops_empty_ratios: bool) -> Metrics {
    if drops_empty_ratios {
        drop_empty_ratios(vec![&mut tallies]);
    }
    values(tallies)
}

pub(super) fn values(tallies: Tallies) -> Metrics {
    tallies.into_iter().map(|(name, tally)| (name, tally.value())).collect()
}

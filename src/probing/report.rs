//! What is known of one probe after a run, beyond its accuracy.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::{Corpus, TrainedProbe};
use crate::data::dataset::Split;
use crate::task::ProbePrediction;
use crate::{Result, Seed};

const RESAMPLES: usize = 2000;
/// Resampling fewer documents gives an interval that is far too narrow.
const FEWEST_DOCUMENTS: usize = 10;

/// A probe's entry in a run's `probes.json`. Scores are on the test split, and absent without one.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProbeReport {
    /// The share of test examples that the probe gets right.
    pub accuracy: Option<f64>,
    /// A 95% bootstrap interval of the accuracy, from resampling whole documents. There is none
    /// with fewer than 10 documents, or if all have the same accuracy.
    pub interval: Option<[f64; 2]>,
    /// The accuracy of always giving the label that is most frequent in training.
    pub majority: Option<f64>,
    /// The number of examples of each label.
    pub labels: IndexMap<String, LabelCounts>,
    /// Each encoder layer's share of the mix, first layer first.
    pub layer_weights: Vec<f64>,
    /// The epoch whose weights were kept, from 1.
    pub best_epoch: usize,
}

/// A label's examples in each split.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LabelCounts {
    /// The examples in the training split.
    pub train: usize,
    /// The examples in the dev split.
    pub dev: usize,
    /// The examples in the test split.
    pub test: usize,
}

impl ProbeReport {
    /// `predictions` has the probe's predictions for each test document.
    pub(crate) fn new<'a>(
        probe: &TrainedProbe,
        corpus: &Corpus,
        predictions: impl Iterator<Item = &'a [ProbePrediction]>,
        seed: Seed,
    ) -> Result<Self> {
        let counts = |label: &String| {
            let [train, dev, test] = Split::ALL.map(|split| {
                corpus
                    .examples(probe.index, split)
                    .filter(|example| example.label == *label)
                    .count()
            });
            (label.clone(), LabelCounts { train, dev, test })
        };
        let labels: IndexMap<_, _> = probe.classifier.labels.iter().map(counts).collect();
        let commonest = labels.values().rev().max_by_key(|counts| counts.train);
        let tested = labels.values().map(|counts| counts.test).sum();
        let hits = |predictions: &[ProbePrediction]| {
            (ProbePrediction::hits(predictions), predictions.len())
        };
        let documents = predictions.map(hits).filter(|&(_, examples)| examples > 0).collect_vec();
        Ok(Self {
            accuracy: pooled(&documents),
            interval: bootstrap(&documents, seed),
            majority: commonest.and_then(|counts| pooled(&[(counts.test, tested)])),
            layer_weights: probe.classifier.layer_weights().detach().try_into()?,
            best_epoch: probe.best_epoch,
            labels,
        })
    }
}

/// `0.931 [0.902, 0.955], majority 0.392`
impl fmt::Display for ProbeReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Some((accuracy, majority)) = self.accuracy.zip(self.majority) else {
            return write!(formatter, "no test examples");
        };
        let interval = self.interval.map(|[low, high]| format!(" [{low:.3}, {high:.3}]"));
        write!(formatter, "{accuracy:.3}{}, majority {majority:.3}", interval.unwrap_or_default())
    }
}

/// The accuracy over documents that are `(hits, examples)`.
fn pooled<'a>(documents: impl IntoIterator<Item = &'a (usize, usize)>) -> Option<f64> {
    let (hits, examples) = documents
        .into_iter()
        .fold((0, 0), |sums, document| (sums.0 + document.0, sums.1 + document.1));
    (examples > 0).then(|| hits as f64 / examples as f64)
}

/// The percentile bootstrap's 95% interval of the accuracy. It draws whole documents, because the
/// examples of one document are not independent.
fn bootstrap(documents: &[(usize, usize)], seed: Seed) -> Option<[f64; 2]> {
    if documents.len() < FEWEST_DOCUMENTS {
        return None;
    }
    let mut rng = seed.rng();
    let resample = |_| pooled(documents.iter().filter_map(|_| documents.choose(&mut rng)));
    let mut accuracies: Vec<f64> = (0..RESAMPLES).map(resample).collect::<Option<_>>()?;
    accuracies.sort_by(f64::total_cmp);
    let [low, high] = [RESAMPLES / 40, RESAMPLES - 1 - RESAMPLES / 40].map(|rank| accuracies[rank]);
    (low < high).then_some([low, high])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_as_wide_as_the_documents_make_it() {
        // 100 documents, half all right and half all wrong: Binomial(100, 1/2) has 95% within 40 to
        // 60, however many examples each has.
        let documents = [(50, 50), (0, 50)].repeat(50);
        let [low, high] = bootstrap(&documents, Seed(0)).unwrap();
        assert!((low - 0.40).abs() < 0.011 && (high - 0.60).abs() < 0.011, "{low} {high}");
        assert_eq!(bootstrap(&[(1, 4), (2, 8)].repeat(10), Seed(0)), None);
        assert_eq!(bootstrap(&documents[..9], Seed(0)), None);
    }
}

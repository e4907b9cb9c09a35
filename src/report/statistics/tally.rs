//! A bootstrap of the difference between two configurations, over documents and seeds at once.

use rand::RngExt;

use super::{ALPHA, ROUNDING, Verdict};
use crate::Seed;

pub(in crate::report) const RESAMPLES: usize = 10_000;

/// One run's metric by document: the mean over parts of summed numerators by summed denominators.
pub(in crate::report) struct TalliedMetric {
    /// `[parts][documents]` of numerator and denominator.
    parts: Vec<Vec<[f64; 2]>>,
}

impl TalliedMetric {
    /// From each document's parts, a missing one being zero. `None` if no document has any.
    pub fn new(documents: &[&[[f64; 2]]]) -> Option<Self> {
        let parts = documents.iter().map(|parts| parts.len()).max().filter(|&parts| parts > 0)?;
        let part = |index| {
            documents.iter().map(|parts| parts.get(index).copied().unwrap_or_default()).collect()
        };
        Some(Self { parts: (0..parts).map(part).collect() })
    }

    pub fn total(&self) -> f64 {
        self.value(&vec![1.0; self.documents()])
    }

    fn documents(&self) -> usize {
        self.parts[0].len()
    }

    /// The metric when each document counts `times` as often.
    fn value(&self, times: &[f64]) -> f64 {
        let ratio = |part: &Vec<[f64; 2]>| {
            let (mut numerator, mut denominator) = (0.0, 0.0);
            for (counts, times) in part.iter().zip(times) {
                numerator += counts[0] * times;
                denominator += counts[1] * times;
            }
            if denominator == 0.0 { 0.0 } else { numerator / denominator }
        };
        self.parts.iter().map(ratio).sum::<f64>() / self.parts.len() as f64
    }
}

/// Tests `left - right`, each being one tally per seed, all over the same documents.
///
/// A resample draws one set of documents for both sides, and each side's seeds on their own,
/// since an equal seed does not tie two different models together.
pub(in crate::report) fn paired_bootstrap(
    left: &[&TalliedMetric],
    right: &[&TalliedMetric],
    seed: Seed,
) -> Verdict {
    let (documents, mut rng) = (left[0].documents(), seed.rng());
    let mut times = vec![0.0; documents];
    let resample = |_| {
        times.fill(0.0);
        (0..documents).for_each(|_| times[rng.random_range(0..documents)] += 1.0);
        let [left, right] = [left, right].map(|seeds| {
            let drawn = seeds.iter().map(|_| seeds[rng.random_range(0..seeds.len())].value(&times));
            drawn.sum::<f64>() / seeds.len() as f64
        });
        left - right
    };
    let mut differences: Vec<f64> = (0..RESAMPLES).map(resample).collect();
    differences.sort_by(f64::total_cmp);
    let tail = (RESAMPLES as f64 * ALPHA / 2.0) as usize;
    let not_above = differences.partition_point(|&difference| difference <= ROUNDING);
    let not_below = RESAMPLES - differences.partition_point(|&difference| difference < -ROUNDING);
    Verdict {
        interval: [differences[tail], differences[RESAMPLES - 1 - tail]],
        // The added one keeps p above what this many resamples can show.
        p: (2.0 * (not_above.min(not_below) + 1) as f64 / (RESAMPLES + 1) as f64).min(1.0),
    }
}

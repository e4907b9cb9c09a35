//! A run's metric as counts by document, and each document's part in it.

use itertools::Itertools;

/// One run's metric by document: the mean over parts of summed numerators by summed denominators.
pub(in crate::experiment::report) struct TalliedMetric {
    /// `[parts][documents]` of numerator and denominator.
    parts: Vec<Vec<[f64; 2]>>,
}

impl TalliedMetric {
    /// Takes `[documents][parts]`, in which a missing part is zero. `None` if there is no part at
    /// all.
    pub fn new(documents: &[&[[f64; 2]]]) -> Option<Self> {
        let parts = documents.iter().map(|parts| parts.len()).max().filter(|&parts| parts > 0)?;
        let part = |index| {
            documents.iter().map(|parts| parts.get(index).copied().unwrap_or_default()).collect()
        };
        Some(Self { parts: (0..parts).map(part).collect() })
    }

    pub fn total(&self) -> f64 {
        value(&self.sums())
    }

    /// Whether the document at this index enters the metric.
    pub fn counts(&self, document: usize) -> bool {
        self.parts.iter().any(|part| part[document] != [0.0; 2])
    }

    /// The jackknife's pseudo-value of each of `documents`, which are indices, or `None` for one
    /// that this run lacks. The mean of these values has the metric's variance. They are shifted so
    /// that their mean equals the metric.
    pub fn pseudo_values(&self, documents: &[Option<usize>]) -> Vec<f64> {
        let (sums, total) = (self.sums(), self.total());
        let without = |document: usize| {
            let rest = |(sum, part): (&[f64; 2], &Vec<[f64; 2]>)| {
                [0, 1].map(|side| sum[side] - part[document][side])
            };
            value(&sums.iter().zip(&self.parts).map(rest).collect_vec())
        };
        let left_out =
            documents.iter().map(|document| document.map_or(total, without)).collect_vec();
        let count = documents.len() as f64;
        let mean = left_out.iter().sum::<f64>() / count;
        left_out.iter().map(|value| total + (count - 1.0) * (mean - value)).collect()
    }

    /// Each part's numerator and denominator over all documents.
    fn sums(&self) -> Vec<[f64; 2]> {
        let sum = |part: &Vec<[f64; 2]>| [0, 1].map(|side| part.iter().map(|it| it[side]).sum());
        self.parts.iter().map(sum).collect()
    }
}

fn value(sums: &[[f64; 2]]) -> f64 {
    let ratio = |&[numerator, denominator]: &[f64; 2]| {
        if denominator == 0.0 { 0.0 } else { numerator / denominator }
    };
    sums.iter().map(ratio).sum::<f64>() / sums.len() as f64
}

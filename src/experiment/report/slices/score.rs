//! One run's metric on a slice, with the jackknife's pseudo-values over its documents.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::task::Record;
use crate::task::metrics::correlation;

/// A correlation is computed anew without each of so many groups of documents.
const GROUPS: usize = 20;

pub(in crate::experiment::report) struct Score {
    pub value: f64,
    /// One for each document or group of documents, with `value` as their mean.
    pub pseudo_values: Vec<f64>,
}

/// The metrics that `records` can be scored by.
pub(in crate::experiment::report) fn metrics_of(records: &[Record]) -> Vec<&str> {
    let scored = records.iter().flat_map(|it| &it.grade.scores).flat_map(|it| it.keys());
    let has_values = records.iter().any(|record| pair(record).is_some());
    let correlations = correlation::NAMES.into_iter().filter(|_| has_values);
    scored.map(String::as_str).unique().chain(correlations).collect()
}

/// `None` if none of the `slice` of `records` enters the metric.
pub(in crate::experiment::report) fn score(
    records: &[Record],
    slice: &[usize],
    metric: &str,
) -> Option<Score> {
    let which = correlation::NAMES.iter().position(|&name| name == metric);
    let counts = |it: &&Record| match which {
        Some(_) => pair(it).is_some(),
        None => it.grade.scores.as_ref().is_some_and(|scores| scores.contains_key(metric)),
    };
    let mut documents = IndexMap::<_, Vec<_>>::new();
    for record in slice.iter().map(|&index| &records[index]).filter(counts) {
        documents.entry(&record.document).or_default().push(record);
    }
    let documents = Some(documents.into_values().collect_vec()).filter(|all| !all.is_empty())?;
    let (value, left_out) = match which {
        Some(which) => correlated(&documents, which),
        None => tallied(&documents, metric),
    };
    let count = left_out.len() as f64;
    let mean = left_out.iter().sum::<f64>() / count;
    let pseudo_values = left_out.iter().map(|rest| value + (count - 1.0) * (mean - rest)).collect();
    Some(Score { value, pseudo_values })
}

fn pair(record: &Record) -> Option<[f64; 2]> {
    Some([record.value?, record.grade.gold.as_ref()?.all().find_map(|gold| gold.value)?])
}

/// The correlation, and its value without each group of documents.
fn correlated(documents: &[Vec<&Record>], which: usize) -> (f64, Vec<f64>) {
    let without = |group: Option<usize>| {
        let kept = documents.iter().enumerate().filter(|(index, _)| Some(index % GROUPS) != group);
        let pairs = kept.flat_map(|(_, records)| records).filter_map(|record| pair(record));
        correlation::score(&pairs.collect_vec())[which]
    };
    (without(None), (0..GROUPS.min(documents.len())).map(|it| without(Some(it))).collect())
}

/// A mean of ratios, and its value without each document, which changes only its own ratios.
fn tallied(documents: &[Vec<&Record>], metric: &str) -> (f64, Vec<f64>) {
    let (mut sums, mut stated) = (BTreeMap::<usize, [f64; 2]>::new(), None);
    let mut ratios_of = |records: &Vec<&Record>| {
        let mut own = BTreeMap::<usize, [f64; 2]>::new();
        for grade in records.iter().map(|record| &record.grade) {
            let plain = [(0, grade.scores.as_ref().map_or(0.0, |scores| scores[metric]), 1.0)];
            let tally = grade.tallies.get(metric);
            stated = stated.or(tally.and_then(|tally| tally.of));
            for &(index, numerator, denominator) in tally.map_or(&plain[..], |it| &it.ratios) {
                for total in [&mut own, &mut sums].map(|all| all.entry(index).or_default()) {
                    *total = [total[0] + numerator, total[1] + denominator];
                }
            }
        }
        own
    };
    let documents = documents.iter().map(&mut ratios_of).collect_vec();
    let parts = stated.unwrap_or(sums.len()).max(1) as f64;
    let share = |[above, below]: [f64; 2]| if below > 0.0 { above / below / parts } else { 0.0 };
    let value = sums.values().fold(0.0, |sum, &ratio| sum + share(ratio));
    let without = |own: &BTreeMap<usize, [f64; 2]>| {
        own.iter().fold(value, |rest, (index, own)| {
            let sum = sums[index];
            rest - share(sum) + share([sum[0] - own[0], sum[1] - own[1]])
        })
    };
    (value, documents.iter().map(without).collect())
}

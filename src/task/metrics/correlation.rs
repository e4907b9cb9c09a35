//! Correlations of predicted with gold numbers, as SciPy computes them.

use itertools::Itertools;
use statrs::statistics::Statistics;

pub(crate) const NAMES: [&str; 2] = ["pearson", "spearman"];

/// Each of [`NAMES`]. Where a side is constant, SciPy has no value, and this gives 0.
pub(crate) fn score(pairs: &[[f64; 2]]) -> [f64; 2] {
    let sides = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).collect_vec());
    [pearson(&sides), pearson(&sides.each_ref().map(|side| ranks(side)))]
}

fn pearson([one, other]: &[Vec<f64>; 2]) -> f64 {
    if one.iter().all_equal() || other.iter().all_equal() {
        return 0.0;
    }
    (one.covariance(other) / (one.std_dev() * other.std_dev())).clamp(-1.0, 1.0)
}

/// Equal values share the mean of their ranks.
fn ranks(values: &[f64]) -> Vec<f64> {
    let sorted = values.iter().copied().sorted_by(f64::total_cmp).collect_vec();
    let rank = |&value: &f64| {
        sorted.partition_point(|&it| it < value) + sorted.partition_point(|&it| it <= value)
    };
    values.iter().map(|value| rank(value) as f64 / 2.0).collect()
}

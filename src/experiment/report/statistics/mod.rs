//! Statistics, as pure functions. All tests are two-sided, and all intervals cover 95%.

mod paired;
#[cfg(test)]
mod simulation;
mod student;
mod tally;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

pub(super) use paired::{FEWEST_DOCUMENTS, paired_test};
pub(super) use student::{ALPHA, Estimate};
use student::{ROUNDING, Variance, satterthwaite};
pub(super) use tally::TalliedMetric;

#[derive(Debug, Clone, Copy)]
pub(super) struct Correlation {
    pub r: f64,
    pub p: f64,
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.mean()
}

/// The sample's standard deviation, if it has two values or more.
pub(super) fn std_dev(values: &[f64]) -> Option<f64> {
    (values.len() > 1).then(|| values.std_dev())
}

/// Welch's test of `mean(left) - mean(right)`. It needs two values a side, and some variation.
/// Sides of unequal size get the degrees of freedom of their variances' upper limits.
pub(super) fn welch(left: &[f64], right: &[f64]) -> Option<Estimate> {
    let parts = (left.len().min(right.len()) > 1).then(|| [left, right].map(Variance::of_mean))?;
    let limits = parts.map(Variance::upper_limit);
    let df = satterthwaite(limits[0].value + limits[1].value, &limits);
    Estimate::new(mean(left) - mean(right), (parts[0].value + parts[1].value).sqrt(), df)
}

/// Pearson's r with its p-value. It needs three points, and variation in both coordinates.
pub(super) fn pearson(points: &[(f64, f64)]) -> Option<Correlation> {
    let (xs, ys): (Vec<f64>, Vec<f64>) = points.iter().copied().unzip();
    let spread = |values| std_dev(values).filter(|&spread| spread > ROUNDING);
    let spreads = spread(&xs)? * spread(&ys)?;
    let r = (xs.covariance(ys) / spreads).clamp(-1.0, 1.0);
    let df = points.len() as f64 - 2.0;
    let t = r.abs() * (df / (1.0 - r * r)).sqrt();
    Some(Correlation { r, p: 2.0 * StudentsT::new(0.0, 1.0, df).ok()?.sf(t) })
}

/// Holm's correction of a family of p-values, in their order.
pub(super) fn holm(p_values: &[f64]) -> Vec<f64> {
    let ascending = (0..p_values.len()).sorted_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let (mut corrected, mut highest) = (vec![0.0; p_values.len()], 0.0_f64);
    for (smaller, index) in ascending.enumerate() {
        highest = highest.max(p_values[index] * (p_values.len() - smaller) as f64);
        corrected[index] = highest.min(1.0);
    }
    corrected
}

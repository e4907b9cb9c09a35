//! Student's t for a difference whose variance is a sum of estimated variances.

use statrs::distribution::{ContinuousCDF, StudentsT};

pub(in crate::experiment::report) const ALPHA: f64 = 0.05;
/// Scores that lie closer than this differ only by rounding.
pub(super) const ROUNDING: f64 = 1e-10;

/// One estimated variance.
#[derive(Clone, Copy)]
pub(super) struct Variance {
    pub value: f64,
    /// The estimate's degrees of freedom.
    pub df: f64,
}

impl Variance {
    /// The variance of the mean of two `values` or more.
    pub fn of_mean(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean) * (value - mean)).sum();
        Self { value: squares / (count - 1.0) / count, df: count - 1.0 }
    }

    /// The variance at its upper confidence limit of about 80%, by Wilson and Hilferty's
    /// approximation.
    ///
    /// Two or three seeds often lie close together by chance. Satterthwaite's formula then takes
    /// its degrees of freedom from the better-known variances, and finds up to 13% of differences
    /// that do not exist. At their upper limits, poorly known variances keep their weight.
    pub fn upper_limit(self) -> Self {
        let spread = 2.0 / (9.0 * self.df);
        Self { value: self.value / (1.0 - spread - 0.8 * spread.sqrt()).powi(3), ..self }
    }
}

/// Satterthwaite's degrees of freedom of a variance `total` that is estimated from `parts`.
pub(super) fn satterthwaite(total: f64, parts: &[Variance]) -> f64 {
    let spread: f64 = parts.iter().map(|part| part.value.powi(2) / part.df).sum();
    (total.powi(2) / spread).max(1.0)
}

/// A difference with its standard error.
#[derive(Debug, Clone, Copy)]
pub(in crate::experiment::report) struct Estimate {
    difference: f64,
    standard_error: f64,
    student: StudentsT,
}

impl Estimate {
    /// `None` if the standard error is zero.
    pub(super) fn new(difference: f64, standard_error: f64, df: f64) -> Option<Self> {
        let student = StudentsT::new(0.0, 1.0, df).ok()?;
        (standard_error > ROUNDING).then_some(Self { difference, standard_error, student })
    }

    pub fn p(&self) -> f64 {
        2.0 * self.student.sf(self.difference.abs() / self.standard_error)
    }

    pub fn interval(&self) -> [f64; 2] {
        let margin = self.student.inverse_cdf(1.0 - ALPHA / 2.0) * self.standard_error;
        [self.difference - margin, self.difference + margin]
    }
}

//! A t-test of the difference between two configurations, over documents and seeds at once.
//!
//! Documents and seeds are crossed random effects. The documents are the same on both sides. The
//! seeds are not paired, since an equal seed does not tie two different models together.

use itertools::Itertools;

use super::student::{Estimate, ROUNDING, Variance, satterthwaite};

/// Fewer documents say too little about the distribution of their scores.
pub(in crate::experiment::report) const FEWEST_DOCUMENTS: usize = 10;
/// If all documents show the same difference, the standard error is this many documents' share of
/// the difference. Rare documents that reverse it may have been missed.
const UNSEEN_DOCUMENTS: f64 = 5.0;
/// How much the standard error grows with the skewness of the estimate. The simulation sets it.
const SKEW_PENALTY: f64 = 2.0;

/// Tests the mean of `left` less that of `right`. Each is `[seeds][documents]`, and a side with one
/// seed is taken to have no noise between seeds. `None` if the two do not differ at all.
pub(in crate::experiment::report) fn paired_test(
    left: &[Vec<f64>],
    right: &[Vec<f64>],
) -> Option<Estimate> {
    let sides = [left, right].map(|seeds| (seeds, document_means(seeds)));
    let gaps = sides[0].1.iter().zip(&sides[1].1).map(|(left, right)| left - right).collect_vec();
    let count = gaps.len() as f64;
    let difference = gaps.iter().sum::<f64>() / count;

    let mut documents = Variance::of_mean(&gaps);
    if documents.value.sqrt() <= ROUNDING {
        documents.value = (UNSEEN_DOCUMENTS * difference / count).powi(2);
    }
    let (mut parts, mut counted_twice) = (vec![documents], 0.0);
    for (seeds, means) in sides.iter().filter(|(seeds, _)| seeds.len() > 1) {
        let scores = seeds.iter().map(|seed| seed.iter().sum::<f64>() / count).collect_vec();
        parts.push(Variance::of_mean(&scores));
        counted_twice += interaction(seeds, &scores, means);
    }
    let total = |parts: &[Variance]| {
        let seeds: f64 = parts[1..].iter().map(|part| part.value).sum();
        parts[0].value + (seeds - counted_twice).max(0.0)
    };
    let standard_error = total(&parts).sqrt();
    let limits = parts.iter().map(|part| part.upper_limit()).collect_vec();

    // A sample that lacks the rare documents of a long tail has both a mean that is off and a
    // variance that is too small. Such a sample is skewed against the sign of its mean.
    let skewness =
        gaps.iter().map(|gap| ((gap - difference) / count / standard_error).powi(3)).sum::<f64>();
    let penalty = SKEW_PENALTY * (-difference.signum() * skewness).max(0.0);
    Estimate::new(
        difference,
        standard_error * (1.0 + penalty),
        satterthwaite(total(&limits), &limits),
    )
}

fn document_means(seeds: &[Vec<f64>]) -> Vec<f64> {
    let mut means = vec![0.0; seeds[0].len()];
    for seed in seeds {
        means.iter_mut().zip(seed).for_each(|(mean, score)| *mean += score / seeds.len() as f64);
    }
    means
}

/// What seed-by-document noise adds to the variance of a side's mean. It is part of both the
/// variance over documents and that over seeds.
fn interaction(seeds: &[Vec<f64>], seed_means: &[f64], document_means: &[f64]) -> f64 {
    let (rows, columns) = (seeds.len() as f64, document_means.len() as f64);
    let overall = seed_means.iter().sum::<f64>() / rows;
    let mut squares = 0.0;
    for (seed, seed_mean) in seeds.iter().zip(seed_means) {
        for (score, document_mean) in seed.iter().zip(document_means) {
            let residual = score - seed_mean - document_mean + overall;
            squares += residual * residual;
        }
    }
    squares / ((rows - 1.0) * (columns - 1.0)) / (rows * columns)
}

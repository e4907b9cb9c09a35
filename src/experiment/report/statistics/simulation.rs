//! The tests' rate of false findings and their power, on simulated scores.

use itertools::{Itertools, iproduct};
use rand::{Rng, RngExt};
use rand_distr::{Exp1, StandardNormal};
use rayon::prelude::*;

use super::{ALPHA, Estimate, paired_test, welch};
use crate::Seed;

const MOST_FALSE_FINDINGS: f64 = 0.07;
/// Each side's seeds. One stands for a deterministic baseline.
const SEEDS: [[usize; 2]; 6] = [[2, 2], [3, 3], [5, 5], [2, 5], [2, 1], [3, 1]];
const DOCUMENTS: [usize; 3] = [10, 40, 400];

/// Standard deviations of a score, beside that of the documents' difficulty, which is 1.
#[derive(Debug, Clone, Copy)]
struct Noise {
    /// How well a document suits a configuration, whatever the seed.
    document: f64,
    seed_by_document: f64,
    /// What a seed adds to all documents alike.
    seed: f64,
}

/// From no noise between seeds to almost nothing else. What counts is the size of a seed's shift
/// beside the standard error over documents.
fn mixes(documents: usize) -> [Noise; 5] {
    [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.7, 0.7, 1.0], [0.5, 0.3, 2.0], [0.1, 0.1, 2.0]].map(
        |[document, seed_by_document, seed]| Noise {
            document,
            seed_by_document,
            seed: seed / (documents as f64).sqrt(),
        },
    )
}

#[derive(Debug, Clone, Copy)]
enum Scores {
    Normal,
    /// Right or wrong.
    Binary,
    /// Mostly near 0, as a weak model's F1 is.
    Skewed,
}

impl Scores {
    fn of(self, value: f64) -> f64 {
        match self {
            Self::Normal => value,
            Self::Binary => f64::from(value > 0.5),
            Self::Skewed => 1.0 / (1.0 + (3.0 - 1.5 * value).exp()),
        }
    }
}

fn normal(count: usize, std_dev: f64, rng: &mut impl Rng) -> Vec<f64> {
    (0..count).map(|_| std_dev * rng.sample::<f64, _>(StandardNormal)).collect()
}

/// Two sides of `[seeds][documents]` with the same expected score.
fn draw(
    seeds: [usize; 2],
    documents: usize,
    noise: Noise,
    scores: Scores,
    rng: &mut impl Rng,
) -> [Vec<Vec<f64>>; 2] {
    let difficulty = normal(documents, 1.0, rng);
    seeds.map(|seeds| {
        let Noise { document, seed_by_document, seed } = noise;
        // A deterministic side has all of its noise by document, and so the same expectation.
        let [document, seed_by_document, seed] = match seeds {
            1 => [document.hypot(seed_by_document).hypot(seed), 0.0, 0.0],
            _ => [document, seed_by_document, seed],
        };
        let (suits, shifts) = (normal(documents, document, rng), normal(seeds, seed, rng));
        let run = |shift: f64| {
            let mut run = normal(documents, seed_by_document, rng);
            for (index, value) in run.iter_mut().enumerate() {
                *value = scores.of(*value + difficulty[index] + suits[index] + shift);
            }
            run
        };
        shifts.into_iter().map(run).collect()
    })
}

/// The share of `trials` with p below the stated rate.
fn share_found(trials: usize, mut trial: impl FnMut() -> Option<Estimate>) -> f64 {
    let found = (0..trials).filter(|_| trial().is_some_and(|estimate| estimate.p() < ALPHA));
    found.count() as f64 / trials as f64
}

/// The highest rate over the mixes of noise and the kinds of score.
fn false_findings(seeds: [usize; 2], documents: usize) -> f64 {
    // The kind of score matters little in a mean of 400.
    let (trials, kinds): (_, &[_]) = match documents {
        400 => (1000, &[Scores::Binary]),
        _ => (2000, &[Scores::Normal, Scores::Binary, Scores::Skewed]),
    };
    let rate = |(noise, &scores): (Noise, &Scores)| {
        let case = format!("{seeds:?} seeds, {documents} documents, {scores:?}, {noise:?}");
        let mut rng = Seed(0).derive(&case).rng();
        let rate = share_found(trials, || {
            let [left, right] = draw(seeds, documents, noise, scores, &mut rng);
            paired_test(&left, &right)
        });
        assert!(rate <= MOST_FALSE_FINDINGS, "{rate} with {case}");
        rate
    };
    iproduct!(mixes(documents), kinds).map(rate).fold(0.0, f64::max)
}

/// For a gain of 10 points, with 15 points of noise by document, 15 by seed and document, and 1 by
/// seed.
fn power(seeds: [usize; 2], documents: usize) -> f64 {
    let noise = Noise { document: 0.15, seed_by_document: 0.15, seed: 0.01 };
    let mut rng = Seed(0).rng();
    share_found(400, || {
        let [mut left, right] = draw(seeds, documents, noise, Scores::Normal, &mut rng);
        left.iter_mut().flatten().for_each(|score| *score += 0.1);
        paired_test(&left, &right)
    })
}

#[test]
fn the_paired_test_keeps_its_error_rate_and_has_the_power_that_the_manual_states() {
    let row = |seeds: [usize; 2]| {
        let label = match seeds {
            [left, 1] => format!("{left}, and a baseline"),
            [left, right] => format!("{left} and {right}"),
        };
        let wrong = DOCUMENTS.map(|count| format!("{:.1}%", 100.0 * false_findings(seeds, count)));
        let found = DOCUMENTS.map(|count| format!("{:.0}%", 100.0 * power(seeds, count)));
        format!("| {label} | {} | {} |\n", wrong.join(" | "), found.join(" | "))
    };
    let table: String = SEEDS.into_par_iter().map(row).collect();
    assert!(
        include_str!("../../../../docs/report.md").contains(&table),
        "the manual lacks:\n{table}"
    );
}

#[test]
fn skewed_differences_keep_the_error_rate() {
    let mut rng = Seed(0).rng();
    // Student's test finds about 10% of the first kind with 10 documents.
    for (documents, is_binary) in iproduct!([10, 20, 40], [false, true]) {
        let rate = share_found(2000, || {
            let score = |_| match is_binary {
                true => f64::from(rng.random_bool(0.2)),
                false => 0.2 * rng.sample::<f64, _>(Exp1),
            };
            paired_test(&[(0..documents).map(score).collect_vec()], &[vec![0.2; documents]])
        });
        assert!(rate <= MOST_FALSE_FINDINGS, "{rate} with {documents} documents");
    }
}

#[test]
fn welchs_test_keeps_its_error_rate_with_unequal_seeds_and_variances() {
    let mut rng = Seed(0).rng();
    // With the usual degrees of freedom, 2 and 5 seeds give 12%.
    let seeds = [[2, 2], [2, 3], [2, 5], [3, 3], [3, 5]];
    for ([left, right], spread) in iproduct!(seeds, [0.3, 1.0, 3.0, 10.0]) {
        let rate = share_found(4000, || {
            welch(&normal(left, spread, &mut rng), &normal(right, 1.0, &mut rng))
        });
        assert!(rate <= MOST_FALSE_FINDINGS, "{rate} with {left} and {right} seeds at {spread}");
    }
}

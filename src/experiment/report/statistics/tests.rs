//! Against scipy and statsmodels; `tests/fixtures/make_statistics.py` records their results.

use itertools::Itertools;
use proptest::prelude::*;
use serde::Deserialize;

use super::*;
use crate::support::files;
use crate::testing::{fixture, seeded_cases};

/// `[seeds][documents][parts]`
type Side = Vec<Vec<Vec<[f64; 2]>>>;

fn cases<T: for<'a> Deserialize<'a>>(name: &str) -> Vec<T> {
    let mut all: serde_json::Value =
        files::read_json(&fixture("statistics/expected.json")).unwrap();
    let cases: Vec<T> = serde_json::from_value(all[name].take()).unwrap();
    assert!(!cases.is_empty());
    cases
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = actual.iter().zip_eq(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_close, "{actual:?} is not {expected:?}");
}

#[test]
fn welchs_test_agrees_with_scipy() {
    #[derive(Deserialize)]
    struct Case {
        left: Vec<f64>,
        right: Vec<f64>,
        #[serde(rename = "deviation")]
        std_dev: f64,
        interval: [f64; 2],
        p: f64,
    }
    for case in cases::<Case>("welch") {
        let estimate = welch(&case.left, &case.right).unwrap();
        assert_close(&estimate.interval(), &case.interval, 1e-9);
        assert_close(&[estimate.p(), std_dev(&case.left).unwrap()], &[case.p, case.std_dev], 1e-9);
    }
}

#[test]
fn pearsons_r_agrees_with_scipy() {
    #[derive(Deserialize)]
    struct Case {
        points: Vec<(f64, f64)>,
        r: f64,
        p: f64,
    }
    for case in cases::<Case>("pearson") {
        let Correlation { r, p } = pearson(&case.points).unwrap();
        assert_close(&[r, p], &[case.r, case.p], 1e-9);
    }
}

#[test]
fn holms_correction_agrees_with_statsmodels() {
    #[derive(Deserialize)]
    struct Case {
        p: Vec<f64>,
        corrected: Vec<f64>,
    }
    for case in cases::<Case>("holm") {
        assert_close(&holm(&case.p), &case.corrected, 1e-12);
    }
}

#[test]
fn the_paired_test_agrees_with_scipy_and_statsmodels() {
    #[derive(Deserialize)]
    struct Case {
        left: Side,
        right: Side,
        scores: [Vec<f64>; 2],
        interval: [f64; 2],
        p: f64,
    }
    for case in cases::<Case>("paired") {
        let tally =
            |seed: &Vec<Vec<_>>| TalliedMetric::new(&seed.iter().map(Vec::as_slice).collect_vec());
        let sides = [&case.left, &case.right].map(|side| side.iter().flat_map(tally).collect_vec());
        for (side, scores) in sides.iter().zip(&case.scores) {
            assert_close(&side.iter().map(TalliedMetric::total).collect_vec(), scores, 1e-12);
        }
        let documents = (0..case.left[0].len()).map(Some).collect_vec();
        let [left, right] =
            sides.map(|side| side.iter().map(|run| run.pseudo_values(&documents)).collect_vec());
        let estimate = paired_test(&left, &right).unwrap();
        assert_close(&estimate.interval(), &case.interval, 1e-8);
        assert_close(&[estimate.p()], &[case.p], 1e-8);
    }
}

#[test]
fn the_same_gain_on_every_document_has_an_interval_of_some_width() {
    let scores = |gain: f64| [(0..25).map(|index| f64::from(index) / 40.0 + gain).collect_vec()];
    // The standard error is 5 / 25 of the gain, and t(24) has 95% within 2.0639.
    let estimate = paired_test(&scores(0.1), &scores(0.0)).unwrap();
    assert_close(&estimate.interval(), &[0.1 - 0.041278, 0.1 + 0.041278], 1e-6);
    assert!(paired_test(&scores(0.1), &scores(0.1)).is_none());
}

#[test]
fn what_is_undefined_is_absent() {
    assert!(welch(&[0.1], &[0.2, 0.3]).is_none());
    assert!(welch(&[0.1; 3], &[0.2; 3]).is_none());
    assert!(pearson(&[(0.1, 0.2), (0.3, 0.1)]).is_none());
    assert!(pearson(&[(0.1, 0.7), (0.3, 0.7), (0.4, 0.7)]).is_none());
    let line = pearson(&[(0.0, 0.0), (1.0, 1.0), (2.0, 2.0)]).unwrap();
    assert_close(&[line.r, line.p], &[1.0, 0.0], 1e-7);
}

proptest! {
    #![proptest_config(seeded_cases(200))]

    #[test]
    fn welchs_interval_excludes_zero_just_when_p_is_small(
        left in prop::collection::vec(0.3..0.5, 2..6),
        right in prop::collection::vec(0.4..0.6, 2..6),
    ) {
        let estimate = welch(&left, &right).unwrap();
        let [low, high] = estimate.interval();
        prop_assert_eq!(low > 0.0 || high < 0.0, estimate.p() < ALPHA);
    }
}

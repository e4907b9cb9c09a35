//! Helpers for unit tests.

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use tch::Tensor;

/// The same cases in every run.
pub(crate) fn seeded_cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

pub(crate) fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

/// The folder of real data sets, for ignored tests.
pub(crate) fn real_data() -> PathBuf {
    std::env::var_os("DOCSTRUCT_TEST_DATA")
        .expect("DOCSTRUCT_TEST_DATA names the data folder")
        .into()
}

/// NaN if either has one, so that no comparison with it passes.
pub(crate) fn max_difference(actual: &Tensor, expected: &Tensor) -> f64 {
    assert_eq!(actual.size(), expected.size());
    (actual - expected).abs().max().double_value(&[])
}

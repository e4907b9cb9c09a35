//! Experiments: one run of a recipe, sweeps of many runs, and reports on their results.

pub(crate) mod benchmark;
pub(crate) mod report;
pub(crate) mod run;
pub(crate) mod sweep;

//! Metrics, as pure functions.

pub(super) mod qasper;
mod text;

//! Metrics, as pure functions.

pub(super) mod evidence_inference;
pub(super) mod qasper;
mod text;

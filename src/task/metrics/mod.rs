//! Metrics, as pure functions.

pub(super) mod classes;
pub(super) mod conditionalqa;
pub(crate) mod correlation;
pub(super) mod evidence_inference;
pub(super) mod parseval;
pub(super) mod qasper;
pub(crate) mod rouge;
pub(crate) mod text;

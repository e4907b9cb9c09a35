//! Data sets and their examples, and the token ids that a model reads for an example.

pub(crate) mod dataset;
pub(crate) mod input;

//! Training probes on a frozen encoder, all of them from one pass over the corpus.

mod classifier;
mod corpus;
mod encoder;
mod examples;
mod fit;
mod report;
mod state;

pub(crate) use corpus::Corpus;
pub(crate) use encoder::ProbedEncoder;
pub(crate) use fit::{FitSettings, Fitting, TrainedProbe};
pub use report::{LabelCounts, ProbeReport};

//! Long-document models that read a document as a tree, declared by a TOML [`Recipe`].
//!
//! [`run()`] trains and scores a recipe, and [`Predictor`] applies the result. What a recipe can name
//! is in the [`Registry`]; [`plugin`] has what is needed to add to it.
#![warn(missing_docs)]

#[doc(hidden)]
pub mod binding;
pub mod cli;
mod component;
mod data;
pub mod document;
mod experiment;
mod inference;
mod model;
mod modules;
mod nn;
mod probing;
mod recipe;
mod registry;
mod support;
mod task;
#[cfg(test)]
mod testing;
mod train;

pub use data::dataset::Answer;
pub use data::input::{Cut, ModelInput, NodeSpan, SectionSpan, Segment};
pub use experiment::run::{Outcome, RunOptions, Scores, run};
pub use inference::{Library, Predictor};
pub use model::Model;
pub use nn::device::{DeviceChoice, keep_freed_memory};
pub use probing::{LabelCounts, ProbeReport};
pub use recipe::{Overrides, Recipe};
pub use registry::Registry;
pub use support::error::{BadInput, Result};
pub use support::host;
pub use task::prediction::{Output, Prediction};
pub use task::{Breakdown, Evidence, Group, HeadOutput, Metrics, Record};
pub use tch;

pub(crate) use support::seed::Seed;

/// The pages of the manual that have Rust examples, which compile as documentation tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/getting-started.md")]
#[doc = include_str!("../docs/plugins.md")]
mod manual {}

/// What a plugin needs: the trait of each role, the types in their signatures, layers to build
/// networks from, and [`check_model`](plugin::check_model) for its tests.
pub mod plugin {
    pub use crate::component::{Catalog, PlayedBy, Role};
    pub use crate::data::dataset::{Answer, Data, DataFiles, Dataset, Example, Reference, Split};
    pub use crate::data::input::{
        Anchor, AnswerFrame, Frame, InputSettings, Opening, Signal, Vocabulary, Wording,
    };
    pub use crate::document::discourse::{DiscourseTree, Join, Nuclearity, Relation};
    pub use crate::modules::auxiliary::{AuxiliaryModel, AuxiliarySource};
    pub use crate::modules::backbone::{
        Architecture, AttentionPattern, Backbone, BackboneInfo, Checkpoint, CheckpointName,
        Decoding, Encoder, EncoderInput, EncoderOutput, Prompt, TensorNames,
    };
    pub use crate::modules::encoded::{CONTEXTUAL, Encoded, TOKENS};
    pub use crate::modules::graph::{
        Adjacency, DiscourseParser, Gat, GatSettings, GraphModule, GraphNetwork, Parsing, Supplies,
    };
    pub use crate::modules::head::{Head, HeadContext, HeadNetwork};
    pub use crate::modules::level::Level;
    pub use crate::nn::attention::Attention;
    pub use crate::nn::{Init, LayerNorm, Linear, Pass, RmsNorm, Scope, Weights};
    pub use crate::recipe::check_model::check_model;
    pub use crate::task::baseline::{Baseline, BaselineInput};
    pub use crate::task::prediction::{OutputKind, Target, Targets};
    pub use crate::task::probe::{Candidate, Probe};
    pub use crate::task::{Evidence, Outputs, Record, ScoreRequest, Tallies, Tally, Task};
}

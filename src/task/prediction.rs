//! The targets that tasks give to heads, and the outputs that heads give back.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::data::dataset::Answer;
use crate::document::NodeId;

/// What a generator writes where a document has no answer.
pub(crate) const NO_ANSWER: &str = "unanswerable";

/// Whether `text` is [`NO_ANSWER`], which a prompted model may capitalise, quote or end with a stop.
pub(crate) fn declines(text: &str) -> bool {
    text.trim_matches(|it: char| !it.is_alphanumeric()).eq_ignore_ascii_case(NO_ANSWER)
}

/// The type of one of a task's outputs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OutputKind {
    /// Free text.
    Text,
    /// Any number of answers, each with its conditions.
    Answers,
    /// A subset of the document's evidence candidates.
    Nodes,
    /// One of these labels.
    Class(Vec<String>),
    /// A plugin's own kind, by name.
    Custom(String),
}

impl OutputKind {
    pub(crate) fn describe(&self) -> &str {
        match self {
            Self::Text => "text",
            Self::Answers => "answers with conditions",
            Self::Nodes => "a set of nodes",
            Self::Class(_) => "a label",
            Self::Custom(name) => name,
        }
    }
}

/// The training target of one head.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Text to generate.
    Text(String),
    /// Answers to generate, with their conditions as plain text.
    Answers(Vec<Answer>),
    /// Exact token ids to generate, the end token included.
    Tokens(Vec<u32>),
    /// Token ids to predict, each from the state at its position.
    TokensAt(Vec<(usize, u32)>),
    /// The nodes to select.
    Nodes(Vec<NodeId>),
    /// The index of the right label.
    Class(usize),
    /// A plugin's own target.
    Custom(Value),
}

/// The prediction of one head.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Output {
    /// Text without a score, as baselines give it. The built-in generator gives [`Self::Answers`].
    Text(String),
    /// Generated answers, with their scores and their conditions as generated. A head may also give
    /// one such answer for [`OutputKind::Text`], in order to attach a score to the text.
    Answers(Vec<Answer>),
    /// The selected nodes with their scores.
    Nodes(Vec<(NodeId, f64)>),
    /// The probability of each label.
    Class(Vec<f64>),
    /// A plugin's own output.
    Custom(Value),
}

/// Each head's target, under the head's name.
pub type Targets = IndexMap<String, Target>;

/// Each head's output, under the head's name.
pub type Prediction = IndexMap<String, Output>;

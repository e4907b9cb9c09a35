//! The targets that tasks give to heads, and the outputs that heads give back.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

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
    /// Any number of these labels.
    Labels(Vec<String>),
    /// One of these labels for each node.
    #[serde(rename = "node-labels")]
    NodeLabels(Vec<String>),
    /// A summary, which is text that is generated with the checkpoint's own settings.
    Summary,
    /// A number.
    Value,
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
            Self::Labels(_) => "a set of labels",
            Self::NodeLabels(_) => "a label for each node",
            Self::Summary => "a summary",
            Self::Value => "a number",
            Self::Custom(name) => name,
        }
    }

    /// The labels that the output chooses from, if it has some.
    pub(crate) fn labels(&self) -> Option<&[String]> {
        match self {
            Self::Class(labels) | Self::Labels(labels) | Self::NodeLabels(labels) => Some(labels),
            _ => None,
        }
    }

    /// Whether a model for this output leaves out a title that is only the file's name, which may
    /// give the gold away. The stored models of the other kinds were trained with it.
    pub(crate) fn reads_text_alone(&self) -> bool {
        matches!(self, Self::Labels(_) | Self::NodeLabels(_) | Self::Summary | Self::Value)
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
    /// The indices of all right labels, in order.
    Labels(Vec<usize>),
    /// The index of the right label of each node that has one.
    NodeLabels(Vec<(NodeId, usize)>),
    /// The right number.
    Value(Number),
    /// A plugin's own target.
    Custom(Value),
}

impl Target {
    pub(crate) fn value(&self) -> Option<f64> {
        if let Self::Value(number) = self { number.as_f64() } else { None }
    }

    pub(crate) fn node_labels(&self) -> &[(NodeId, usize)] {
        if let Self::NodeLabels(nodes) = self { nodes } else { &[] }
    }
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
    /// The probability of each label. They need not sum to 1 for [`OutputKind::Labels`].
    Class(Vec<f64>),
    /// The probability of each label, for each node that was read.
    NodeLabels(Vec<(NodeId, Vec<f64>)>),
    /// A number.
    Value(f64),
    /// A plugin's own output.
    Custom(Value),
}

/// Each head's target, under the head's name.
pub type Targets = IndexMap<String, Target>;

/// Each head's output, under the head's name.
pub type Prediction = IndexMap<String, Output>;

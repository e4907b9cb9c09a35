//! Signals: what the model is told about a node's place in its document.

mod depth;
mod excerpt;
mod field;
mod path;
mod sep;
mod r#type;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::InputSettings;
use crate::Result;
use crate::component::{Catalog, Choice, Role, Shared, role};
use crate::document::{Document, NodeId};

/// Maps a node to one of a few labels. A signal with labels works on every pathway: `tok`, `emb`
/// and `text`.
pub trait Signal: Send + Sync {
    /// The labels. Label `x` becomes the token `<x>`, a row of the signal's table, or the words `x:`.
    /// A signal that has only a [wording](Self::wording) returns none.
    fn labels(&self, input: &InputSettings) -> Vec<String>;

    /// The index in [`Self::labels`] for a node that reaches the model.
    fn label_of(&self, input: &InputSettings, document: &Document, node: NodeId) -> usize;

    /// The labels in the order in which their tokens join the vocabulary.
    fn token_order(&self, input: &InputSettings) -> Vec<String> {
        self.labels(input)
    }

    /// Whether `emb` marks only a node's first token, as a signal with one label needs.
    fn marks_first_token_only(&self) -> bool {
        false
    }

    /// What `text` writes before the nodes of `document`, in place of their labels.
    fn wording<'a>(&'a self, _document: &'a Document) -> Option<Wording<'a>> {
        None
    }

    /// The key of `meta` that the signal reads. A run warns if none of its nodes has the key.
    fn meta_key(&self) -> Option<&str> {
        None
    }
}
role!(Signal, "signal");

/// Gives the words to write before a node, which may be none.
pub type Wording<'a> = Box<dyn Fn(NodeId, Opening) -> String + 'a>;

/// What a node is the first of in the input, and so how much of its context comes before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Opening {
    /// The node follows another node of its section.
    Nothing,
    /// The node follows a node of another section.
    Section,
    /// The node follows no other node. In node scope, this holds for every node.
    Segment,
}

pub(crate) fn register(signals: &mut Catalog<dyn Signal>) -> Result<()> {
    signals.add::<r#type::Type>("type")?;
    signals.add::<depth::Depth>("depth")?;
    signals.add::<sep::Sep>("sep")?;
    signals.add::<path::Path>("path")?;
    signals.add::<field::Field>("field")
}

/// What the model is told about each node.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SignalSettings {
    /// Tells apart two signals of one type in a pathway, and names an `emb` table. The default is
    /// the type.
    #[serde(rename = "name", default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
}

impl Choice<SignalSettings> {
    /// The signal's `name`, or else its type.
    pub fn own_name(&self) -> &str {
        self.shared.alias.as_deref().unwrap_or(&self.name)
    }
}

impl Shared for SignalSettings {
    const ROLE: &'static str = <dyn Signal>::NAME;
}

/// How the document's structure gets into the model: signals, by pathway.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Infusion {
    /// Signals added as a learned vector to each token of a node.
    pub emb: Vec<Choice<SignalSettings>>,
    /// Signals put as a token before each node.
    pub tok: Vec<Choice<SignalSettings>>,
    /// Signals written in words before each node, which a pretrained model reads without training.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub text: Vec<Choice<SignalSettings>>,
    /// Takes the structure out of the signals and of the graph module `tree`, and keeps their
    /// parameters and tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control: Option<Control>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Control {
    /// Each node gets the signals and the place in the tree of a random node of its document.
    Shuffled,
}

impl Infusion {
    /// The signals of all pathways.
    pub fn signals(&self) -> impl Iterator<Item = &Choice<SignalSettings>> {
        itertools::chain!(&self.emb, &self.tok, &self.text)
    }
}

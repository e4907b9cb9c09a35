//! Signals: what the model is told about a node's place in its document.

mod depth;
mod sep;
mod r#type;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::InputSettings;
use crate::Result;
use crate::component::{Catalog, Choice, Role, Shared, role};
use crate::document::{Document, NodeId};

/// Maps a node to one of a few labels. Every signal works on both pathways, `tok` and `emb`.
pub trait Signal: Send + Sync {
    /// The labels. Label `x` becomes the token `<x>`, or a row of the signal's table.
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
}
role!(Signal, "signal");

pub(crate) fn register(signals: &mut Catalog<dyn Signal>) -> Result<()> {
    signals.add::<r#type::Type>("type")?;
    signals.add::<depth::Depth>("depth")?;
    signals.add::<sep::Sep>("sep")
}

/// What the model is told about each node.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SignalSettings {}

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
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Signal;
use crate::data::input::InputSettings;
use crate::document::{Document, NodeId};

/// A node's depth in the tree, the root being 1.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Depth {
    /// Deeper nodes share this depth's label.
    #[schemars(range(min = 1, max = 1000))]
    max: usize,
}

impl Default for Depth {
    fn default() -> Self {
        Self { max: 20 }
    }
}

impl Signal for Depth {
    fn labels(&self, _: &InputSettings) -> Vec<String> {
        (1..=self.max).map(|depth| format!("node-{depth}")).collect()
    }

    fn label_of(&self, _: &InputSettings, document: &Document, node: NodeId) -> usize {
        document.depth(node).min(self.max) - 1
    }
}

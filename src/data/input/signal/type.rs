use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Signal;
use crate::data::input::InputSettings;
use crate::document::{Document, NodeId, kind};

/// The structure paper orders its tokens differently from its table rows. Following both orders
/// gives the same ids as its code.
const PAPER_TOKEN_ORDER: [&str; 4] =
    [kind::PARAGRAPH, kind::TITLE, kind::ARTICLE_TITLE, kind::ABSTRACT];

/// A node's type, one of `input.node_types`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Type {}

impl Signal for Type {
    fn labels(&self, input: &InputSettings) -> Vec<String> {
        input.node_types().to_vec()
    }

    fn label_of(&self, input: &InputSettings, document: &Document, node: NodeId) -> usize {
        input.type_of(document.node(node)).expect("the node reaches the model")
    }

    fn token_order(&self, input: &InputSettings) -> Vec<String> {
        let mut labels = self.labels(input);
        labels.sort_by_key(|label| {
            PAPER_TOKEN_ORDER.iter().take_while(|known| *known != label).count()
        });
        labels
    }
}

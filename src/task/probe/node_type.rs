use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Candidate, Probe};
use crate::document::{Document, NodeId, kind};

/// Whether a node is a paragraph, a top-level heading (`section`) or a deeper one (`subsection`).
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct NodeType {}

impl Probe for NodeType {
    fn candidates(&self, document: &Document) -> Vec<Candidate> {
        let candidate = |&node: &NodeId| {
            let label = match document.node(node).kind() {
                kind::PARAGRAPH => "paragraph",
                kind::TITLE if document.parent(node) == Some(document.root()) => "section",
                kind::TITLE => "subsection",
                _ => return None,
            };
            Some(Candidate::new([node], label))
        };
        document.reading_order().iter().filter_map(candidate).collect()
    }
}

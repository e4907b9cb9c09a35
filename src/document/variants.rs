//! Copies of a document that lack something, for controls. Nodes keep their ids.

use petgraph::graph::NodeIndex;

use super::tree::Tree;
use super::{Document, Edge, NodeId, PARENT_EDGE};
use crate::Result;

impl Document {
    /// A copy with every node directly under the root. Headings keep their type and place.
    pub(crate) fn flattened(&self) -> Result<Self> {
        let mut copy = self.clone();
        copy.graph.retain_edges(|graph, edge| graph[edge].kind != PARENT_EDGE);
        for node in &self.reading_order()[1..] {
            let edge = Edge { kind: PARENT_EDGE.to_owned(), rest: None };
            copy.graph.add_edge(NodeIndex::new(self.root().0), NodeIndex::new(node.0), edge);
        }
        Ok(Self { tree: Tree::of(&copy.graph)?, ..copy })
    }

    /// A copy in which the node has no text.
    pub(crate) fn without_text_of(&self, id: NodeId) -> Self {
        let mut copy = self.clone();
        let node = &mut copy.graph[NodeIndex::new(id.0)];
        (node.content, node.number_length) = Default::default();
        copy
    }
}

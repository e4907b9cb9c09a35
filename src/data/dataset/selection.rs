//! The part of a document that a selector chose for one question.

use itertools::Itertools;

use crate::document::{Document, NodeId};

/// The output of a task that a selector gives.
pub(crate) const EVIDENCE: &str = "evidence";

/// What a model with `[select]` reads of a document, and what it gives as evidence.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Selection {
    /// The chosen nodes and all their ancestors, in reading order.
    pub read: Vec<NodeId>,
    /// The selector's best nodes with their scores, best first.
    pub evidence: Vec<(NodeId, f64)>,
}

impl Selection {
    /// Reads `top` nodes: those of `gold`, and then the best of `ranked`.
    pub fn new(
        document: &Document,
        ranked: Vec<(NodeId, f64)>,
        gold: &[NodeId],
        top: usize,
    ) -> Self {
        let chosen = gold.iter().copied().chain(ranked.iter().map(|&(node, _)| node));
        Self { read: document.with_ancestors(chosen.unique().take(top)), evidence: ranked }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::DocumentBuilder;

    #[test]
    fn gold_nodes_displace_the_worst_and_all_are_read_in_order_under_their_headings() {
        let mut builder = DocumentBuilder::new("d", "Title");
        let mut ids = vec![builder.root()];
        for (parent, kind) in
            [(0, "title"), (1, "p"), (1, "title"), (3, "p"), (0, "title"), (5, "p")]
        {
            ids.push(builder.push(ids[parent], kind, "text"));
        }
        let document = builder.finish().unwrap();
        let read = |gold: &[NodeId]| {
            let selection = Selection::new(&document, vec![(ids[6], 0.9), (ids[2], 0.5)], gold, 2);
            selection.read.iter().map(|id| id.index()).collect_vec()
        };
        assert_eq!(read(&[]), [0, 1, 2, 5, 6]);
        assert_eq!(read(&[ids[6]]), [0, 1, 2, 5, 6]);
        assert_eq!(read(&[ids[4]]), [0, 1, 3, 4, 5, 6]);
    }
}

//! Which node introduces a list item or a table's row.

use std::collections::HashMap;

use super::{Document, NodeId, kind};

impl Document {
    /// The node that introduces each child that has one: a table's first row for its other rows, the
    /// paragraph just before a list or a table, and otherwise the list item that holds the node.
    pub(crate) fn lead_ins(&self, parent: NodeId) -> HashMap<NodeId, NodeId> {
        let mut all = HashMap::new();
        let kind_of = |node: NodeId| self.node(node).kind();
        let item = (kind_of(parent) == kind::LIST_ITEM).then_some(parent);
        let mut paragraph = None;
        for run in self.children(parent).chunk_by(|&a, &b| kind_of(a) == kind_of(b)) {
            let kind = kind_of(run[0]);
            let is_introduced = [kind::LIST_ITEM, kind::TABLE_ROW].contains(&kind);
            let lead_in = paragraph.filter(|_| is_introduced).or(item);
            for (index, &node) in run.iter().enumerate() {
                let header = (kind == kind::TABLE_ROW && index > 0).then_some(run[0]);
                all.extend(header.or(lead_in).map(|lead_in| (node, lead_in)));
            }
            paragraph = run.last().copied().filter(|_| kind == kind::PARAGRAPH);
        }
        all
    }
}

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DiscourseParser, Parsing};
use crate::Result;
use crate::document::discourse::{DiscourseTree, Join, Nuclearity, Relation};
use crate::document::{Document, Node, NodeId, kind};
use crate::modules::auxiliary::AuxiliaryModel;

static CONDITION_CUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(if|unless|when|must|provided|providing|as long as|eligible|qualify)\b")
        .expect("a valid pattern")
});

/// A rule-based parser that needs no training. The items of a list are joint, and are conditions if
/// their lead-in has an English cue word such as "if". All else elaborates on what came before.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct Rules {}

impl DiscourseParser for Rules {
    fn open(&self, _: Option<AuxiliaryModel>) -> Result<Box<dyn Parsing>> {
        Ok(Box::new(self.clone()))
    }
}

impl Parsing for Rules {
    fn parse(&self, document: &Document, sections: &[Vec<NodeId>]) -> Result<Vec<DiscourseTree>> {
        let nodes_of =
            |section: &[NodeId]| section.iter().map(|&id| document.node(id)).collect_vec();
        sections.iter().map(|section| tree(&nodes_of(section))).collect()
    }
}

fn tree(nodes: &[&Node]) -> Result<DiscourseTree> {
    let is_item = |node: &Node| [kind::LIST_ITEM, kind::TABLE_ROW].contains(&node.kind());
    let (mut joins, mut start) = (Vec::new(), 0);
    // A block is a node and the list that follows it.
    for block in
        nodes.chunk_by(|one, next| is_item(next) && (!is_item(one) || one.kind() == next.kind()))
    {
        let end = start + block.len();
        for (split, before) in (start + 1..end).zip(block) {
            let (nuclearity, relation) = if is_item(before) {
                (Nuclearity::NN, Relation::Joint)
            } else if CONDITION_CUE.is_match(before.text()) {
                (Nuclearity::NS, Relation::Condition)
            } else {
                (Nuclearity::NS, Relation::Elaboration)
            };
            joins.push(Join { start: split - 1, split, end, nuclearity, relation });
        }
        if end < nodes.len() {
            let (nuclearity, relation) = (Nuclearity::NS, Relation::Elaboration);
            joins.push(Join { start, split: end, end: nodes.len(), nuclearity, relation });
        }
        start = end;
    }
    DiscourseTree::new(joins)
}

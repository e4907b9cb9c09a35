use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pairs::LabelledPairs;
use super::{Candidate, Probe, ordered_pairs};
use crate::document::Document;

/// Whether the first of two nodes is the parent of the second.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct ParentPredecessor {}

impl Probe for ParentPredecessor {
    fn candidates(&self, document: &Document) -> Vec<Candidate> {
        ordered_pairs(document)
            .filter_map(|(a, b)| Some(Candidate::new([a, b], document.parent(b)? == a)))
            .collect()
    }

    fn shortlist(&self, document: &Document, seed: u64) -> Vec<Candidate> {
        let mut pairs = LabelledPairs::new(document);
        for first in 0..pairs.nodes() {
            let node = first..first + 1;
            let children = pairs.children(&node);
            pairs.add(true, &node, &children);
            for others in [1..first, node.end..children.start, children.end..pairs.nodes()] {
                pairs.add(false, &node, &others);
            }
        }
        pairs.sample(seed)
    }
}

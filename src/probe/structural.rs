use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Candidate, Probe, pairs};
use crate::document::{Document, NodeId};

/// How many edges the path between two nodes has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Structural {}

impl Probe for Structural {
    fn candidates(&self, document: &Document) -> Vec<Candidate> {
        pairs(document).map(|(a, b)| Candidate::new([a, b], distance(document, a, b))).collect()
    }

    fn is_unordered(&self) -> bool {
        true
    }
}

/// Climbs from the deeper node until the two meet.
fn distance(document: &Document, a: NodeId, b: NodeId) -> usize {
    let climb = |&(a, b): &(NodeId, NodeId)| {
        let (deeper, other) = if document.depth(a) > document.depth(b) { (a, b) } else { (b, a) };
        Some((document.parent(deeper)?, other))
    };
    std::iter::successors(Some((a, b)), climb).take_while(|(a, b)| a != b).count()
}

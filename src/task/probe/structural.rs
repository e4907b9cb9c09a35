use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pairs::LabelledPairs;
use super::{Candidate, Probe, pairs};
use crate::document::{Document, NodeId};

/// How many edges the path between two nodes has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Structural {}

impl Probe for Structural {
    fn candidates(&self, document: &Document) -> Vec<Candidate> {
        pairs(document).map(|(a, b)| Candidate::new([a, b], distance(document, a, b))).collect()
    }

    fn shortlist(&self, document: &Document, seed: u64) -> Vec<Candidate> {
        let mut pairs = LabelledPairs::new(document);
        // Each pair is added at its lowest common ancestor, `top`.
        for top in (0..pairs.nodes()).map(|top| top..top + 1) {
            let children = pairs.children(&top);
            for child in children.clone() {
                let under_later_siblings = pairs.generations(child + 1..children.end);
                for (up, firsts) in (1..).zip(pairs.generations(child..child + 1)) {
                    pairs.add(up, &top, &firsts);
                    for (down, seconds) in (1..).zip(&under_later_siblings) {
                        pairs.add(up + down, &firsts, seconds);
                    }
                }
            }
        }
        pairs.sample(seed)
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

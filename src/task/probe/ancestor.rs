use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pairs::LabelledPairs;
use super::{Candidate, Probe, ordered_pairs};
use crate::document::Document;

/// Whether the first of two nodes is on the path from the second to the root.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Ancestor {}

impl Probe for Ancestor {
    fn candidates(&self, document: &Document) -> Vec<Candidate> {
        ordered_pairs(document)
            .map(|(a, b)| Candidate::new([a, b], document.ancestors(b).any(|above| above == a)))
            .collect()
    }

    fn shortlist(&self, document: &Document, seed: u64) -> Vec<Candidate> {
        let mut pairs = LabelledPairs::new(document);
        for first in 0..pairs.nodes() {
            let (node, mut end) = (first..first + 1, 0);
            for generation in pairs.generations(node.clone()) {
                pairs.add(false, &node, &(end..generation.start));
                if generation != node {
                    pairs.add(true, &node, &generation);
                }
                end = generation.end;
            }
            pairs.add(false, &node, &(end..pairs.nodes()));
        }
        pairs.sample(seed)
    }
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pairs::LabelledPairs;
use super::{Candidate, Probe, pairs};
use crate::document::Document;

/// Whether two nodes have the same parent.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Sibling {}

impl Probe for Sibling {
    fn candidates(&self, document: &Document) -> Vec<Candidate> {
        pairs(document)
            .map(|(a, b)| Candidate::new([a, b], document.parent(a) == document.parent(b)))
            .collect()
    }

    fn shortlist(&self, document: &Document, seed: u64) -> Vec<Candidate> {
        let mut pairs = LabelledPairs::new(document);
        pairs.add(false, &(0..1), &(1..pairs.nodes()));
        for parent in 0..pairs.nodes() {
            let family = pairs.children(&(parent..parent + 1));
            for child in family.clone() {
                pairs.add(true, &(child..child + 1), &(child + 1..family.end));
            }
            pairs.add(false, &family, &(family.end..pairs.nodes()));
        }
        pairs.sample(seed)
    }

    fn is_unordered(&self) -> bool {
        true
    }
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
}

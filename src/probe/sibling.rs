use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

    fn is_unordered(&self) -> bool {
        true
    }
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Candidate, Probe};
use crate::document::Document;

/// Whether a node that has siblings is the first of them (`begin`), the last (`end`) or `inside`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Position {}

impl Probe for Position {
    fn candidates(&self, document: &Document) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for &parent in document.reading_order() {
            if let [first, inside @ .., last] = document.children(parent) {
                candidates
                    .extend([Candidate::new([*first], "begin"), Candidate::new([*last], "end")]);
                candidates.extend(inside.iter().map(|&node| Candidate::new([node], "inside")));
            }
        }
        candidates
    }
}

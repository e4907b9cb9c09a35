use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Candidate, Probe};
use crate::document::Document;

/// How many edges lie between the root and a node, given the states of both.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct TreeDepth {}

impl Probe for TreeDepth {
    fn candidates(&self, document: &Document) -> Vec<Candidate> {
        document.reading_order()[1..]
            .iter()
            .map(|&node| Candidate::new([document.root(), node], document.depth(node) - 1))
            .collect()
    }

    fn is_unordered(&self) -> bool {
        true
    }
}

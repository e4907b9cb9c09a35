use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, BaselineInput};
use crate::Result;
use crate::support::bm25::{self, Bm25Index};
use crate::task::prediction::{Output, OutputKind};

/// Selects the evidence candidates whose words best match the question's, by BM25 within the
/// document.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Bm25 {
    /// How many nodes to select, of those that share a word with the question. Words are compared
    /// by their English stems, and stop words do not count.
    #[schemars(range(min = 1))]
    top: usize,
    /// The saturation of term frequency: the higher it is, the more the repeats of a word count.
    #[schemars(range(min = 0))]
    k1: f64,
    /// The strength of length normalisation: 0 ignores a node's length, and 1 scales by it fully.
    #[schemars(range(min = 0, max = 1))]
    b: f64,
}

impl Default for Bm25 {
    fn default() -> Self {
        Self { top: 1, k1: bm25::K1, b: bm25::B }
    }
}

impl Baseline for Bm25 {
    fn gives(&self, kind: &OutputKind) -> bool {
        *kind == OutputKind::Nodes
    }

    fn predict(&self, input: &BaselineInput) -> Result<Vec<Output>> {
        let examples = input.examples;
        let by_document = (0..examples.len())
            .into_group_map_by(|&number| Arc::as_ptr(&examples[number].document));
        let answer = |numbers: Vec<usize>| {
            let first = &examples[numbers[0]];
            let candidates = input.candidates(first);
            let texts = candidates.iter().map(|&id| first.document.node(id).text()).collect_vec();
            let index = Bm25Index::new(&texts, self.k1, self.b);
            let select = |number: usize| {
                let question = examples[number].question.as_deref().unwrap_or_default();
                let hits = index.search(question, self.top).into_iter();
                let nodes = hits.map(|hit| (candidates[hit.text], f64::from(hit.score)));
                (number, Output::Nodes(nodes.collect()))
            };
            numbers.into_iter().map(select).collect_vec()
        };
        let groups = by_document.into_values().collect_vec();
        let mut outputs: Vec<_> = groups.into_par_iter().flat_map_iter(answer).collect();
        outputs.sort_by_key(|(number, _)| *number);
        Ok(outputs.into_iter().map(|(_, output)| output).collect())
    }
}

//! How many of the question's tokens each node holds, weighted as in BM25.

use itertools::Itertools;

use crate::data::input::{ModelInput, NodeSpan};
use crate::support::bm25::{B, K1};

/// A score for each of the input's nodes; all zero without a question. The terms are token ids,
/// since this runs in every training step, where stemming the document would take most of the time.
pub(super) fn with_question(input: &ModelInput) -> Vec<f32> {
    let question = &input.ids[input.question.clone().unwrap_or_default()];
    let terms = question.iter().copied().sorted_unstable().dedup().collect_vec();
    // For each node, the count and the index of each term that it holds.
    let count = |span: &NodeSpan| {
        let found = input.ids[span.tokens.clone()].iter().flat_map(|id| terms.binary_search(id));
        found.sorted_unstable().dedup_with_count().collect_vec()
    };
    let counts = input.nodes.iter().map(count).collect_vec();
    let mut holders = vec![0.0; terms.len()];
    counts.iter().flatten().for_each(|&(_, term)| holders[term] += 1.0);

    let nodes = input.nodes.len() as f64;
    let mean_length = input.nodes.iter().map(|span| span.tokens.len() as f64).sum::<f64>() / nodes;
    let score = |(span, counts): (&NodeSpan, &Vec<(usize, usize)>)| {
        let saturation = K1 * (1.0 - B + B * span.tokens.len() as f64 / mean_length);
        let of_term = |&(count, term): &(usize, usize)| {
            let idf = ((nodes + 1.0) / (holders[term] + 0.5)).ln();
            idf * count as f64 * (K1 + 1.0) / (count as f64 + saturation)
        };
        counts.iter().map(of_term).sum::<f64>() as f32
    };
    input.nodes.iter().zip(&counts).map(score).collect()
}

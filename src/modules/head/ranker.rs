//! A listwise head: a softmax over a document's candidates, and a learned number of evidence nodes.

use anyhow::bail;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::{Head, HeadContext, HeadNetwork};
use crate::Result;
use crate::modules::backbone::{BackboneInfo, SCORE};
use crate::modules::encoded::Reads;
use crate::nn::{Init, Scope, indices};
use crate::support::error::require;
use crate::task::prediction::{Output, OutputKind, Target};

/// Lets the count learn faster, and decay less, than the weights of the scores.
const COUNT_SCALE: f64 = 2.0;

/// Ranks the evidence candidates by a score, and selects as many as give the best expected F1.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Ranker {
    /// The states of width 1 whose sum is a node's score, such as "score" (the default) or "tree".
    reads: Reads,
    /// Selects at most this many nodes. The best node is always selected.
    #[schemars(range(min = 1))]
    at_most: usize,
}

impl Default for Ranker {
    fn default() -> Self {
        Self { reads: Reads::only(SCORE), at_most: 10 }
    }
}

impl Head for Ranker {
    fn gives(&self, kind: &OutputKind) -> bool {
        *kind == OutputKind::Nodes
    }

    fn reads(&self) -> Vec<String> {
        self.reads.names().to_vec()
    }

    fn build(
        &self,
        scope: &Scope,
        backbone: &BackboneInfo,
        _: &OutputKind,
    ) -> Result<Box<dyn HeadNetwork>> {
        for name in self.reads.names() {
            let width = backbone.width(name);
            require!(
                width == 1,
                "the state `{name}` has width {width}, but a ranker reads only scores, of width 1; let `[graph.tree]` or `[graph.order]` read it, and the ranker read that module"
            );
        }
        let count = scope.load_or_init("count.bias", &[1], Init::Constant(0.0))?;
        Ok(Box::new(Network { reads: self.reads.clone(), at_most: self.at_most, count }))
    }
}

struct Network {
    reads: Reads,
    at_most: usize,
    /// `[1]`: the logarithm of the typical number of evidence nodes, over [`COUNT_SCALE`].
    count: Tensor,
}

impl Network {
    /// `[candidates]`
    fn logits(&self, context: &HeadContext) -> Result<Tensor> {
        let scores = self.reads.per_node(context.encoded, context.input)?;
        let scores = scores.sum_dim_intlist(1, false, None);
        let candidates = context.input.nodes.iter().positions(|span| span.is_candidate);
        Ok(scores.index_select(0, &indices(candidates, scores.device())))
    }
}

impl HeadNetwork for Network {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let Target::Nodes(evidence) = target else { bail!("a ranker cannot learn {target:?}") };
        let gold = context.input.candidates().positions(|span| evidence.contains(&span.node));
        let gold = gold.collect_vec();
        if gold.is_empty() {
            return Ok(None);
        }
        let miscount = &self.count * COUNT_SCALE - (gold.len() as f64).ln();
        let shares = self.logits(context)?.log_softmax(0, Kind::Float);
        let listwise = -shares.index_select(0, &indices(gold, shares.device())).mean(None);
        Ok(Some(listwise + miscount.square().sum(None) / 2.0))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        let shares = Vec::<f64>::try_from(self.logits(context)?.softmax(0, Kind::Double))?;
        let count = (self.count.double_value(&[0]) * COUNT_SCALE).exp().max(1.0);
        let scored = context.input.candidates().map(|span| span.node).zip(shares);
        let mut ranked = scored.sorted_by(|one, other| other.1.total_cmp(&one.1)).collect_vec();
        ranked.iter_mut().for_each(|(_, share)| *share = probability(*share, count));
        let best = ranked.iter().take(self.at_most).map(|&(_, probability)| probability);
        let selected = context.top_evidence.unwrap_or(best_size(best, count));
        ranked.truncate(selected);
        Ok(Output::Nodes(ranked))
    }
}

/// The probability that `count` draws from the softmax hit a node with this `share`.
fn probability(share: f64, count: f64) -> f64 {
    -(count * (-share).ln_1p()).exp_m1()
}

/// How many nodes with these falling `probabilities` have the highest expected F1 against `count`
/// evidence nodes. That F1 is `2 · hits / (selected + count)`, and it has only one peak.
fn best_size(probabilities: impl Iterator<Item = f64>, count: f64) -> usize {
    let (mut size, mut hits) = (0, 0.0);
    for probability in probabilities {
        if probability <= hits / (size as f64 + count) {
            break;
        }
        (size, hits) = (size + 1, hits + probability);
    }
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_selection_has_the_highest_expected_f1() {
        let size = |probabilities: &[f64], count| best_size(probabilities.iter().copied(), count);
        // The expected F1 of one, two and three nodes is 0.5, 0.533 and 0.5.
        assert_eq!(size(&[0.5, 0.3, 0.2], 1.0), 2);
        // 0.7 and 0.6.
        assert_eq!(size(&[0.7, 0.2, 0.1], 1.0), 1);
        // 0.35, 0.36 and 0.333.
        assert_eq!(size(&[0.7, 0.2, 0.1], 3.0), 2);
        assert_eq!(size(&[], 1.0), 0);
    }

    #[test]
    fn a_probability_is_that_of_a_hit_in_any_draw() {
        assert!((probability(0.5, 2.0) - 0.75).abs() < 1e-12);
        assert_eq!([0.0, 1.0].map(|share| probability(share, 3.0)), [0.0, 1.0]);
    }
}

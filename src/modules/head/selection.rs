//! Which of the scored nodes a head gives as evidence.

use itertools::{Itertools, izip};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::HeadContext;
use crate::Result;
use crate::component::is_default;
use crate::support::error::require;
use crate::task::prediction::Output;

/// By default, a node is evidence if that is likelier than not.
const THRESHOLD: f64 = 0.5;

// The keys of every head that selects nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Selection {
    /// Selects at least this many nodes, the likeliest, however low their scores.
    #[serde(default, skip_serializing_if = "is_default")]
    at_least: usize,
    /// Selects at most this many nodes, the likeliest.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    at_most: Option<usize>,
    /// Selects only nodes whose probability is above this. A node classifier without a `margin`
    /// takes the one that `train.fit_threshold` finds, or else 0.5.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    threshold: Option<f64>,
    /// Selects only nodes whose logit is at most this far below the best node's. The head
    /// `checkpoint` without a `threshold` takes 1.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    margin: Option<f64>,
}

impl Selection {
    /// The rule of a head whose logits rank a document's nodes but are not calibrated: `margin`,
    /// unless the recipe has a threshold or a margin of its own.
    pub fn or_margin(self, margin: f64) -> Self {
        Self { margin: self.margin.or(self.threshold.is_none().then_some(margin)), ..self }
    }

    /// Whether the recipe leaves the threshold to be fitted.
    pub fn is_open(&self) -> bool {
        self.threshold.is_none() && self.margin.is_none()
    }

    /// How many nodes with these falling `probabilities` a `threshold` would select.
    pub fn count_at(self, threshold: f64, probabilities: impl Iterator<Item = f64>) -> usize {
        let ranked = probabilities.map(|probability| (probability, 0.0)).collect_vec();
        Self { threshold: Some(threshold), ..self }.count(&ranked)
    }

    pub fn checked(self) -> Result<Self> {
        let (least, most) = (self.at_least, self.at_most.unwrap_or(usize::MAX));
        require!(least <= most, "a head's `at_least` is {least}, but its `at_most` only {most}");
        Ok(self)
    }

    /// The probability that a node must exceed.
    pub fn threshold(&self) -> Option<f64> {
        self.threshold.or(self.margin.is_none().then_some(THRESHOLD))
    }

    /// The selected nodes, best first. `logits` and `probabilities` are both `[candidates]`. A
    /// margin needs the logits, since the probabilities of the best nodes may all round to 1.
    pub fn select(
        &self,
        context: &HeadContext,
        logits: &Tensor,
        probabilities: &Tensor,
    ) -> Result<Output> {
        let values = |tensor: &Tensor| Vec::<f64>::try_from(tensor.contiguous());
        let nodes = context.input.candidates().map(|span| span.node);
        let scored = izip!(nodes, values(probabilities)?, values(logits)?);
        let ranked = scored.sorted_by(|a, b| b.1.total_cmp(&a.1).then(b.2.total_cmp(&a.2)));
        let (nodes, scores): (Vec<_>, Vec<_>) = ranked
            .map(|(node, probability, logit)| ((node, probability), (probability, logit)))
            .unzip();
        let count = context.top_evidence.unwrap_or_else(|| self.count(&scores));
        Ok(Output::Nodes(nodes.into_iter().take(count).collect()))
    }

    /// How many nodes to select, given each one's probability and logit, best first.
    fn count(&self, ranked: &[(f64, f64)]) -> usize {
        let passes = |&&(probability, logit): &&(f64, f64)| {
            self.threshold().is_none_or(|threshold| probability > threshold)
                && self.margin.is_none_or(|margin| ranked[0].1 - logit <= margin)
        };
        let passing = ranked.iter().take_while(passes).count();
        passing.min(self.at_most.unwrap_or(usize::MAX)).max(self.at_least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(keys: &str) -> Selection {
        toml::from_str(&keys.replace(", ", "\n")).unwrap()
    }

    fn count(rule: Selection, logits: &[f64]) -> usize {
        rule.count(&logits.iter().map(|&logit| (1.0 / (1.0 + (-logit).exp()), logit)).collect_vec())
    }

    #[test]
    fn a_node_passes_every_test_that_is_set_and_the_counts_bound_the_result() {
        let logits = [3.0, 1.0, 0.5, 0.0, -2.0];
        for (keys, expected) in [
            ("", 3),
            ("threshold = 0.7", 2),
            ("margin = 2", 2),
            ("margin = 4", 4),
            ("margin = 4, threshold = 0.5", 3),
            ("margin = 4, at_most = 2", 2),
            ("threshold = 0.99, at_least = 1", 1),
        ] {
            assert_eq!(count(rule(keys), &logits), expected, "{keys}");
        }
        assert!(rule("at_least = 3, at_most = 2").checked().is_err());
    }

    #[test]
    fn a_ranker_gives_its_best_nodes_however_low_their_scores() {
        let logits = [-7.0, -7.5, -9.0];
        assert_eq!(count(rule(""), &logits), 0);
        assert_eq!(count(rule("").or_margin(1.0), &logits), 2);
        assert_eq!(count(rule("threshold = 0.1").or_margin(1.0), &logits), 0);
        assert_eq!(count(rule("").or_margin(1.0), &[]), 0);
    }
}

//! How much of a split the model gets to read.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use crate::dataset::Example;
use crate::input::Inputs;
use crate::support::wording::count;

/// Sums over examples, so a document counts once per question.
#[derive(Debug, Default, Serialize)]
pub(super) struct Coverage {
    examples: usize,
    tokens: usize,
    longest: usize,
    truncated_examples: usize,
    truncated_nodes: usize,
    truncated_tokens: usize,
    evidence_nodes: usize,
    /// Gold evidence that was cut off, or whose type may not be evidence.
    evidence_out_of_reach: usize,
}

impl Coverage {
    pub fn measure(examples: &[Example], inputs: &Inputs) -> Self {
        let mut sums = Self { examples: examples.len(), ..Self::default() };
        for (example, input) in examples.iter().zip(inputs.iter()) {
            sums.tokens += input.ids.len();
            sums.longest = sums.longest.max(input.ids.len());
            sums.truncated_examples += usize::from(input.cut.tokens > 0);
            sums.truncated_nodes += input.cut.nodes;
            sums.truncated_tokens += input.cut.tokens;
            for &node in
                example.references.iter().flat_map(|reference| &reference.evidence).unique()
            {
                sums.evidence_nodes += 1;
                sums.evidence_out_of_reach +=
                    usize::from(!input.candidates().any(|span| span.node == node));
            }
        }
        sums
    }

    pub fn mean_tokens(&self) -> usize {
        self.tokens / self.examples.max(1)
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} on average, longest {}; {} of {} truncated ({} cut); {} of {} out of reach",
            count(self.mean_tokens(), "token"),
            indicatif::HumanCount(self.longest as u64),
            self.truncated_examples,
            count(self.examples, "input"),
            count(self.truncated_nodes, "node"),
            self.evidence_out_of_reach,
            count(self.evidence_nodes, "evidence node"),
        )
    }
}

//! How much of a split the model gets to read.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::base_model::BaseModel;
use crate::Result;
use crate::component::is_default;
use crate::data::dataset::Example;
use crate::data::input::{Inputs, UnknownText};
use crate::support::wording::count;

/// Sums over a split's examples, in which a document counts once per question.
#[derive(Debug, Default, Serialize)]
pub(super) struct InputStats {
    examples: usize,
    tokens: usize,
    longest: usize,
    truncated_examples: usize,
    truncated_nodes: usize,
    truncated_tokens: usize,
    #[serde(skip_serializing_if = "is_default")]
    truncated_questions: usize,
    evidence_nodes: usize,
    /// Gold evidence that was cut off, or whose type may not be evidence.
    evidence_out_of_reach: usize,
    /// Gold answers that are longer than the generator's `max_tokens`.
    targets_too_long: usize,
    /// The text of the questions, documents and gold answers that the tokenizer cannot spell.
    #[serde(flatten)]
    pub unknown: UnknownText,
}

impl InputStats {
    pub fn measure(examples: &[Example], inputs: &Inputs, base: &BaseModel) -> Result<Self> {
        let mut sums = Self { examples: examples.len(), ..Self::default() };
        for (example, input) in examples.iter().zip(inputs.iter()) {
            sums.unknown = sums.unknown + input.unknown;
            sums.tokens += input.ids.len();
            sums.longest = sums.longest.max(input.ids.len());
            sums.truncated_examples += usize::from(input.cut.tokens > 0);
            sums.truncated_nodes += input.cut.nodes;
            sums.truncated_tokens += input.cut.tokens;
            sums.truncated_questions += usize::from(input.question_cut > 0);
            for &node in
                example.references.iter().flat_map(|reference| &reference.evidence).unique()
            {
                sums.evidence_nodes += 1;
                sums.evidence_out_of_reach +=
                    usize::from(!input.candidates().any(|span| span.node == node));
            }
        }
        let references = examples.iter().flat_map(|example| &example.references);
        let vocabulary = base.blueprint.inputs.vocabulary();
        for answer in references.clone().flat_map(|reference| &reference.answers) {
            let ids = vocabulary.encode(&answer.text)?;
            sums.unknown = sums.unknown + vocabulary.unknown_in(&answer.text, &ids)?;
        }
        // An annotation that is only scored need not give targets.
        let targets = references.filter_map(|it| base.context.task.targets(it).ok());
        sums.targets_too_long =
            base.blueprint.count_too_long(&targets.collect_vec(), base.registry)?;
        Ok(sums)
    }

    pub fn mean_tokens(&self) -> usize {
        self.tokens / self.examples.max(1)
    }
}

impl fmt::Display for InputStats {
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
        )?;
        if self.truncated_questions > 0 {
            write!(formatter, "; {} truncated", count(self.truncated_questions, "question"))?;
        }
        if self.targets_too_long > 0 {
            let targets = count(self.targets_too_long, "target");
            write!(formatter, "; {targets} longer than the generator's `max_tokens`")?;
        }
        Ok(())
    }
}

//! A prompt: the question that it asks, and the example that it becomes.

use std::sync::Arc;

use anyhow::bail;
use itertools::Itertools;
use serde::Deserialize;

use super::LABELS;
use crate::Result;
use crate::data::dataset::{Example, Reference};
use crate::document::{Document, NodeId};

// The three lists under "Caveat" in the data set's `annotations/README.md`.
const INCORRECT: &[u32] = &[
    911, 912, 1261, 1262, 3044, 3111, 3248, 3620, 4308, 4324, 4325, 4490, 4491, 4492, 4807, 4824,
    4948, 5000, 5001, 5002, 5046, 5047, 5639, 5710, 5752, 5775, 5776, 5777, 5778, 5779, 5780, 5781,
    5782, 5841, 5843, 5861, 5862, 5863, 5964, 5965, 5966, 5975, 6034, 6065, 6066, 6666, 6667, 6668,
    6669, 7040, 7042, 7944, 8118, 8590, 8593, 8605, 8606, 8631, 8635, 8639, 8640, 8745, 8747, 8749,
    8773, 8875, 8876, 8877, 8878, 8884, 8885, 8886, 8917, 8921, 10032, 10035, 10885, 10886, 10887,
    10888, 10889, 10890,
];
const QUESTIONABLE: &[u32] =
    &[7811, 7812, 7813, 7814, 7815, 8197, 8198, 8199, 8200, 8201, 8536, 9429, 9430, 9431, 9432];
const SOMEWHAT_MALFORMED: &[u32] = &[346, 3514, 4715, 5037, 8767, 8870, 9295, 9297, 9862];

/// Whether the data set's authors warn against the prompt with this id.
pub(super) fn has_caveat(id: &str) -> bool {
    let lists = [INCORRECT, QUESTIONABLE, SOMEWHAT_MALFORMED];
    id.parse().is_ok_and(|id| lists.iter().any(|list| list.contains(&id)))
}

pub(super) fn label_of(code: i64) -> Result<&'static str> {
    match code {
        -1..=1 => Ok(LABELS[(code + 1) as usize]),
        _ => bail!("the label code is `{code}`; expected -1, 0 or 1"),
    }
}

#[derive(Deserialize)]
pub(super) struct Prompt {
    pub outcome: String,
    pub intervention: String,
    pub comparator: String,
}

/// One annotator's answer to a prompt, with its evidence matched to nodes.
pub(super) struct MatchedAnnotation {
    pub label: &'static str,
    /// The nodes that match each span of evidence that the annotator marked.
    pub matches: Vec<Vec<NodeId>>,
}

impl Prompt {
    pub fn has_empty_part(&self) -> bool {
        [&self.outcome, &self.intervention, &self.comparator]
            .iter()
            .any(|part| part.trim().is_empty())
    }

    pub fn example(
        &self,
        id: &str,
        document: &Arc<Document>,
        matched: Vec<MatchedAnnotation>,
    ) -> Example {
        let question = format!(
            "With respect to {}, characterize the reported difference between patients receiving {} \
             and those receiving {}.",
            self.outcome.trim(),
            self.intervention.trim(),
            self.comparator.trim()
        );
        let references = matched.into_iter().map(MatchedAnnotation::into_reference).collect();
        Example::new(id.to_owned(), document.clone(), Some(question), references)
    }
}

impl MatchedAnnotation {
    fn into_reference(self) -> Reference {
        Reference {
            label: Some(self.label.to_owned()),
            evidence: self.matches.into_iter().flatten().sorted().dedup().collect(),
            ..Reference::default()
        }
    }
}

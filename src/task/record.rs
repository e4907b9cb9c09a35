//! One line of `predictions-<split>.jsonl`.

use std::fmt::Display;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::metrics::text::{Tokenize, Words};
use super::{Outputs, conditions};
use crate::component::is_default;
use crate::data::dataset::{Answer, Example};
use crate::data::input::{Cut, UnknownText};
use crate::document::Node;
use crate::support::progress::note;
use crate::support::wording::count;
use crate::task::prediction::{Output, OutputKind, Prediction};

/// What a model said about one example. Parts that it has no head for are absent.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The example's id.
    pub id: String,
    /// The document's id.
    #[serde(default)]
    pub document: String,
    /// The question, where it does not come from a data set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// The answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<Vec<Answer>>,
    /// Whether the generator reached its `max_tokens` before the answer ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer_cut: bool,
    /// The most probable label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The probability of each label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probabilities: Option<IndexMap<String, f64>>,
    /// The selected nodes, highest score first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Vec<Evidence>>,
    /// Outputs of other kinds by name: each probe's examples, or what a plugin's head gives.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub custom: Map<String, Value>,
    /// What the model did not get to read.
    #[serde(default)]
    pub cut: Cut,
    /// From [`Predictor`](crate::Predictor): the ids of the nodes that were not read, or only in part.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
    /// How many such nodes there are. The command line lists only the first few in `unread`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unread_count: usize,
    /// From [`Predictor`](crate::Predictor): what the tokenizer cannot spell of the input.
    #[serde(skip)]
    pub(crate) unknown: UnknownText,
}

/// A node that supports a prediction.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Evidence {
    /// The node's id in its document.
    pub node: String,
    /// The headings above it, outermost first.
    pub heading_path: Vec<String>,
    /// Its text.
    pub text: String,
    /// How sure the model is.
    pub score: f64,
    /// Whether the model would not select it, and lists it only for `at_least` or `--top`.
    #[serde(skip_serializing_if = "is_default")]
    pub below_threshold: bool,
}

impl Record {
    /// Takes text as the answer, a class as the label, and nodes as the evidence. Conditions become
    /// the text of the nodes that they are most like.
    pub fn new(example: &Example, prediction: &Prediction, outputs: &Outputs) -> Self {
        Self::quoting(example, prediction, outputs, Node::text, Words::of)
    }

    /// Says how many of the answers in `records` were cut, if any was.
    pub(crate) fn warn_of_cut_answers(records: &[Self], place: impl Display) {
        let cut = records.iter().filter(|record| record.answer_cut).count();
        if cut > 0 {
            note(format!(
                "warning: {place}: the generator's `max_tokens` cut {cut} of {}",
                count(records.len(), "answer")
            ));
        }
    }

    /// Marks the evidence whose score does not exceed `threshold`.
    pub(crate) fn with_threshold(mut self, threshold: Option<f64>) -> Self {
        for evidence in self.evidence.iter_mut().flatten() {
            evidence.below_threshold = threshold.is_some_and(|least| evidence.score <= least);
        }
        self
    }

    /// [`Self::new`] with conditions as `quote` spells their nodes, and texts compared as
    /// `tokenize` splits them.
    pub(super) fn quoting(
        example: &Example,
        prediction: &Prediction,
        outputs: &Outputs,
        quote: fn(&Node) -> &str,
        tokenize: Tokenize,
    ) -> Self {
        let document = &example.document;
        let mut record =
            Self { id: example.id.clone(), document: document.id().to_owned(), ..Self::default() };
        for (name, output) in prediction {
            match output {
                Output::Text(text) => record.answers = Some(vec![Answer::new(text)]),
                Output::Answers(answers) => {
                    record.answers = Some(conditions::snapped(answers, document, quote, tokenize))
                }
                Output::Nodes(nodes) => {
                    let evidence = nodes.iter().map(|&(id, score)| Evidence {
                        node: document.node(id).id().to_owned(),
                        heading_path: document
                            .heading_path(id)
                            .into_iter()
                            .map(String::from)
                            .collect(),
                        text: document.node(id).text().to_owned(),
                        score,
                        below_threshold: false,
                    });
                    record
                        .evidence
                        .insert(evidence.collect())
                        .sort_by(|a, b| b.score.total_cmp(&a.score));
                }
                Output::Class(probabilities) => {
                    let Some(OutputKind::Class(labels)) = outputs.get(name) else { continue };
                    let by_label = record.probabilities.insert(
                        labels.iter().cloned().zip(probabilities.iter().copied()).collect(),
                    );
                    record.label = by_label
                        .iter()
                        .min_by(|a, b| b.1.total_cmp(a.1))
                        .map(|(label, _)| label.clone());
                }
                Output::Custom(value) => record.custom.extend([(name.clone(), value.clone())]),
            }
        }
        record
    }
}

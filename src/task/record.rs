//! One line of `predictions-<split>.jsonl`.

use std::fmt::Display;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::grade::Grade;
use super::metrics::text::{Tokenize, Words};
use super::{Outputs, conditions};
use crate::component::is_default;
use crate::data::dataset::{Answer, Example};
use crate::data::input::{Cut, UnknownText};
use crate::document::{Document, Node, NodeId};
use crate::support::progress::note;
use crate::support::wording::{count, excerpt};
use crate::task::prediction::{Output, OutputKind, Prediction};

/// A model's prediction for one example. A field is absent if the model has no head for it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The example's id.
    pub id: String,
    /// The document's id.
    #[serde(default)]
    pub document: String,
    /// The question.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// The generated answers. Empty if the model finds no answer in the document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<Vec<Answer>>,
    /// Whether the generator reached its `max_tokens` before the answer ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer_cut: bool,
    /// The most probable label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Where several labels may hold, those that are likelier than not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<String>>,
    /// The probability of each label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probabilities: Option<IndexMap<String, f64>>,
    /// The most probable label of each node that was read, by the node's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_labels: Option<IndexMap<String, String>>,
    /// The probability of each of [`Self::node_labels`].
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub node_probabilities: IndexMap<String, f64>,
    /// The generated summary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// The predicted number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// The selected nodes, highest score first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Vec<Evidence>>,
    /// From `predict --explain`: what leaving out each of the likeliest nodes changes, most first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) explanation: Vec<Influence>,
    /// For a task with several outputs of one kind, such as two labels, each of them by its head's
    /// name. The fields above then hold the head named `answer`, `label` or `evidence`, or else the
    /// last head of their kind.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub heads: IndexMap<String, HeadOutput>,
    /// Outputs of other kinds by name: each probe's examples, or what a plugin's head gives.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub custom: Map<String, Value>,
    /// How much of the document the token limit cut off.
    #[serde(default)]
    pub cut: Cut,
    /// The length of the model's input, with what was cut off. A baseline counts words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tokens: usize,
    /// The example's [metadata](Example::meta).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Map<String, Value>>,
    /// How the prediction compares with the gold, for a scored example.
    #[serde(flatten)]
    pub(crate) grade: Grade,
    /// From [`Predictor`](crate::Predictor): the ids of the nodes that were not read, or only in
    /// part.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
    /// The number of unread nodes. The command line lists only the first few in `unread`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unread_count: usize,
    /// From [`Predictor`](crate::Predictor): what the tokenizer cannot spell of the input.
    #[serde(skip)]
    pub(crate) unknown: UnknownText,
}

/// One head's part of a [`Record`]. Only the fields of the head's kind are present.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeadOutput {
    /// A generator's answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<Vec<Answer>>,
    /// A classifier's most probable label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// A classifier's probability for each label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probabilities: Option<IndexMap<String, f64>>,
    /// The selected nodes, highest score first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Vec<Evidence>>,
}

/// A node that supports a prediction.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Evidence {
    /// From [`Library`](crate::Library): the path of the node's document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub document: Option<String>,
    /// The node's id in its document.
    pub node: String,
    /// The headings above the node, outermost first.
    pub heading_path: Vec<String>,
    /// The page on which the node starts, if its document has pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<u32>,
    /// The node's whole text.
    pub text: String,
    /// A model's probability that the node is evidence, or a baseline's score for it.
    pub score: f64,
    /// Whether the node is listed only because of `at_least` or `--top`, despite its low score.
    #[serde(skip_serializing_if = "is_default")]
    pub below_threshold: bool,
}

impl Evidence {
    pub(crate) fn new(document: &Document, id: NodeId, score: f64) -> Self {
        let node = document.node(id);
        Self {
            document: None,
            node: node.id().to_owned(),
            heading_path: document.heading_path(id).into_iter().map(String::from).collect(),
            page: node.page(),
            text: node.text().to_owned(),
            score,
            below_threshold: false,
        }
    }
}

/// What becomes of a prediction when the model does not get one node's text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Influence {
    pub node: String,
    pub heading_path: Vec<String>,
    pub text: String,
    /// How far the prediction moves; 0 is not at all.
    pub shift: f64,
    /// The prediction without the node, in words.
    pub without: String,
}

impl Record {
    /// Takes text as the answer, a class as the label, and nodes as the evidence. Each condition is
    /// replaced by the text of the most similar node.
    pub fn new(example: &Example, prediction: &Prediction, outputs: &Outputs) -> Self {
        Self::quoting(example, prediction, outputs, Node::text, Words::of)
    }

    /// Warns if the generator's `max_tokens` cut any of the answers in `records`.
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
        let of_heads = self.heads.values_mut().flat_map(|head| &mut head.evidence);
        for evidence in of_heads.chain(&mut self.evidence).flatten() {
            evidence.below_threshold = threshold.is_some_and(|least| evidence.score <= least);
        }
        self
    }

    /// The answers, labels, summary or number on one line, or else the evidence.
    pub(crate) fn in_words(&self) -> Option<String> {
        let or_none = |text: String| if text.is_empty() { "(none)".to_owned() } else { text };
        let answers = self.answers.as_ref().map(|all| all.iter().map(|it| &it.text).join("; "));
        let evidence = |all: &Vec<Evidence>| all.iter().map(|it| excerpt(&it.text)).join(" | ");
        let words = answers
            .or_else(|| self.label.clone())
            .or_else(|| Some(self.labels.as_ref()?.join(", ")))
            .or_else(|| self.summary.clone())
            .or_else(|| self.value.map(|value| (value as f32).to_string()))
            .or_else(|| Some(self.node_labels.as_ref()?.values().join(", ")))
            .or_else(|| self.evidence.as_ref().map(evidence));
        words.map(or_none)
    }

    /// The name and the JSON of each entry of [`Self::heads`] and [`Self::custom`].
    pub(crate) fn other_outputs(&self) -> impl Iterator<Item = (&str, String)> {
        let heads = self.heads.iter().map(|(name, head)| (name.as_str(), json!(head).to_string()));
        heads.chain(self.custom.iter().map(|(name, value)| (name.as_str(), value.to_string())))
    }

    /// [`Self::new`] for a task that spells a condition's node as `quote` does, and compares texts
    /// as `tokenize` splits them.
    pub(super) fn quoting(
        example: &Example,
        prediction: &Prediction,
        outputs: &Outputs,
        quote: fn(&Node) -> &str,
        tokenize: Tokenize,
    ) -> Self {
        let document = &example.document;
        let mut record = Self {
            id: example.id.clone(),
            document: document.id().to_owned(),
            question: example.question.clone(),
            meta: (!example.meta.is_empty()).then(|| example.meta.clone()),
            ..Self::default()
        };
        // A later output replaces an earlier one in the record's own fields.
        let is_usual = |name: &str| ["answer", "label", "evidence"].contains(&name);
        for (name, output) in prediction.iter().sorted_by_key(|(name, _)| is_usual(name)) {
            let mut head = HeadOutput::default();
            match (output, outputs.get(name)) {
                (Output::Text(text), Some(OutputKind::Summary)) => {
                    record.summary = Some(text.clone())
                }
                (Output::Answers(texts), Some(OutputKind::Summary)) => {
                    record.summary = Some(texts.iter().map(|it| &it.text).join(" "));
                }
                (Output::Value(value), _) => record.value = Some(*value),
                (Output::Class(probabilities), Some(OutputKind::Labels(labels))) => {
                    let by_label = || labels.iter().cloned().zip(probabilities.iter().copied());
                    record.labels =
                        Some(by_label().filter(|it| it.1 > 0.5).map(|it| it.0).collect());
                    head.probabilities = Some(by_label().collect());
                }
                (Output::NodeLabels(nodes), Some(OutputKind::NodeLabels(labels))) => {
                    let all = record.node_labels.insert(IndexMap::new());
                    for (node, probabilities) in nodes {
                        let id = document.node(*node).id();
                        if let Some((label, probability)) = likeliest(labels, probabilities) {
                            all.insert(id.to_owned(), label);
                            record.node_probabilities.insert(id.to_owned(), probability);
                        }
                    }
                }
                (Output::Text(text), _) => head.answers = Some(vec![Answer::new(text)]),
                (Output::Answers(answers), _) => {
                    head.answers = Some(conditions::align(answers, document, quote, tokenize));
                }
                (Output::Nodes(nodes), _) => head.evidence = Some(evidence_of(nodes, document)),
                (Output::Class(probabilities), Some(OutputKind::Class(labels))) => {
                    let by_label = || labels.iter().cloned().zip(probabilities.iter().copied());
                    head.label = likeliest(labels, probabilities).map(|best| best.0);
                    head.probabilities = Some(by_label().collect());
                }
                (Output::Class(_) | Output::NodeLabels(_), _) => {}
                (Output::Custom(value), _) => record.custom.extend([(name.clone(), value.clone())]),
            }
            let field = outputs.get(name).and_then(field_of);
            if outputs.values().filter(|kind| field.is_some() && field_of(kind) == field).count()
                > 1
            {
                record.heads.insert(name.clone(), head.clone());
            }
            record.answers = head.answers.or(record.answers);
            record.label = head.label.or(record.label);
            record.probabilities = head.probabilities.or(record.probabilities);
            record.evidence = head.evidence.or(record.evidence);
        }
        record
    }
}

/// The field of a [`Record`] that holds an output of this kind.
fn field_of(kind: &OutputKind) -> Option<&'static str> {
    match kind {
        OutputKind::Text | OutputKind::Answers => Some("answers"),
        OutputKind::Class(_) => Some("label"),
        OutputKind::Nodes => Some("evidence"),
        _ => None,
    }
}

/// A tie goes to the first label.
fn likeliest(labels: &[String], probabilities: &[f64]) -> Option<(String, f64)> {
    let best = labels.iter().zip(probabilities).min_by(|a, b| b.1.total_cmp(a.1))?;
    Some((best.0.clone(), *best.1))
}

fn evidence_of(nodes: &[(NodeId, f64)], document: &Document) -> Vec<Evidence> {
    let evidence = nodes.iter().map(|&(id, score)| Evidence::new(document, id, score));
    evidence.sorted_by(|a, b| b.score.total_cmp(&a.score)).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Registry;

    fn example() -> Example {
        let document = Arc::new(Document::of_paragraphs("d", &["One.", "Two."]).unwrap());
        Example::new("e".to_owned(), document, None, Vec::new())
    }

    #[test]
    fn two_outputs_of_a_kind_are_both_kept_and_a_single_one_is_stored_as_ever() {
        let example = example();
        let nodes = |index: usize, score| {
            Output::Nodes(vec![(example.document.reading_order()[index], score)])
        };
        let class = |labels: [&str; 2]| OutputKind::Class(labels.map(String::from).into());
        let heads = [
            ("label", class(["yes", "no"]), Output::Class(vec![0.75, 0.25])),
            ("evidence", OutputKind::Nodes, nodes(1, 0.75)),
            ("answer", OutputKind::Text, Output::Text("one".to_owned())),
            ("topic", class(["tax", "law"]), Output::Class(vec![0.25, 0.75])),
            ("against", OutputKind::Nodes, nodes(2, 0.25)),
        ];
        let stored = |count: usize| {
            let heads = heads[..count].iter().cloned();
            let (outputs, prediction): (Outputs, Prediction) = heads
                .map(|(name, kind, output)| ((name.into(), kind), (name.into(), output)))
                .unzip();
            json!(Record::new(&example, &prediction, &outputs).with_threshold(Some(0.5)))
        };
        let node = example.document.node(example.document.reading_order()[1]).id();
        let expected = json!({
            "id": "e",
            "document": "d",
            "answers": [{ "text": "one", "conditions": [] }],
            "label": "yes",
            "probabilities": { "yes": 0.75, "no": 0.25 },
            "evidence": [{ "node": node, "heading_path": [], "text": "One.", "score": 0.75 }],
            "cut": { "tokens": 0, "nodes": 0 },
        });
        assert_eq!(stored(3).to_string(), expected.to_string());

        let mut all = stored(5);
        let Record { heads, .. } = Record::deserialize(&all).unwrap();
        all.as_object_mut().unwrap().remove("heads");
        assert_eq!((all, heads.len()), (expected, 4));
        let labels = ["label", "topic"].map(|name| heads[name].label.as_deref().unwrap());
        assert_eq!(labels, ["yes", "law"]);
        let first = |name: &str| &heads[name].evidence.as_ref().unwrap()[0];
        let evidence =
            ["evidence", "against"].map(|it| (&*first(it).text, first(it).below_threshold));
        assert_eq!(evidence, [("One.", false), ("Two.", true)]);
    }

    #[test]
    fn an_answers_score_is_stored_but_not_submitted() {
        let answer = Answer { score: Some(0.25), ..Answer::new("one , two") };
        let prediction = [("answer".to_owned(), Output::Answers(vec![answer]))].into();
        for name in ["qasper", "conditionalqa", "question-answering"] {
            let task = Registry::builtin().tasks.build_default(name).unwrap();
            let stored = json!(task.record(&example(), &prediction));
            assert_eq!(stored["answers"][0]["score"], 0.25, "{name}");
            let submission = task.submission(&[Record::deserialize(stored).unwrap()]);
            let expected = json!([{ "id": "e", "answers": [["one, two", []]] }]);
            assert_eq!(submission, (name == "conditionalqa").then_some(expected));
        }
    }
}

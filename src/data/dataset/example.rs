//! What a model is asked, and what annotators answered.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use anyhow::Context;
use itertools::Itertools;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

use super::selection::Selection;
use crate::Result;
use crate::document::{Document, NodeId};
use crate::support::hash;

/// One question about one document.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Example {
    /// The example's id in predictions. It is unique within its split.
    pub id: String,
    /// The document, which all examples about it share.
    pub document: Arc<Document>,
    /// The question, which the model reads before the document. Some tasks have none.
    pub question: Option<String>,
    /// The gold annotations. Training uses each as a sample; evaluation scores against all together.
    pub references: Vec<Reference>,
    /// The example's other keys, which its prediction repeats. No model reads them.
    pub meta: Map<String, Value>,
    /// The part of the document to read, if a selector has chosen one.
    pub(crate) selection: Option<Arc<Selection>>,
}

impl Example {
    /// Creates an example. `references` is empty for a question without gold annotations.
    pub fn new(
        id: String,
        document: Arc<Document>,
        question: Option<String>,
        references: Vec<Reference>,
    ) -> Self {
        Self { id, document, question, references, meta: Map::new(), selection: None }
    }

    pub(crate) fn references_with(&self, part: &str) -> impl Iterator<Item = &Reference> {
        self.references.iter().filter(move |reference| reference.has(part))
    }
}

/// One annotator's gold answers, label and evidence for an example.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Reference {
    /// The gold answers, all of which are correct.
    pub answers: Vec<Answer>,
    /// The name of the gold class.
    pub label: Option<String>,
    /// The nodes that support the answer or label.
    pub evidence: Vec<NodeId>,
    /// The names of all gold classes, where several may hold at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<String>>,
    /// The name of the gold class of each node that has one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_labels: Vec<(NodeId, String)>,
    /// The gold summaries, any of which is right.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub summaries: Vec<String>,
    /// The gold number, which is finite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// The parts that were not annotated, as opposed to annotated as empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) lacks: Vec<&'static str>,
    pub(super) details: Map<String, Value>,
}

impl Reference {
    /// Whether `answers` or `evidence` was annotated, even if as empty.
    pub fn has(&self, part: &str) -> bool {
        !self.lacks.contains(&part)
    }

    /// Stores extra gold data under `name`, for a task or head to read with [`Self::detail`].
    pub fn set_detail(&mut self, name: &str, detail: &impl Serialize) -> Result<()> {
        self.details.insert(name.to_owned(), serde_json::to_value(detail)?);
        Ok(())
    }

    /// Reads what [`Self::set_detail`] attached.
    pub fn detail<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let value =
            self.details.get(name).with_context(|| format!("the data set gives no `{name}`"))?;
        Ok(T::deserialize(value)?)
    }
}

/// An answer, with the conditions under which it holds. Equality ignores the score.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// The answer as a person would write it.
    pub text: String,
    /// The texts of the nodes that state the conditions. Empty for an unconditional answer.
    #[serde(default)]
    pub conditions: Vec<String>,
    /// The geometric mean of the probabilities of the generated tokens, which answers that were
    /// generated together share. Gold answers and baselines' answers have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
}

impl PartialEq for Answer {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, &self.conditions) == (&other.text, &other.conditions)
    }
}

impl Eq for Answer {}

impl Hash for Answer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.text, &self.conditions).hash(state);
    }
}

impl Answer {
    /// An answer without conditions.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), conditions: Vec::new(), score: None }
    }
}

/// The distinct documents of `examples`, in order of first use.
pub(crate) fn documents_of(examples: &[Example]) -> Vec<&Arc<Document>> {
    examples
        .iter()
        .map(|example| &example.document)
        .unique_by(|document| Arc::as_ptr(document))
        .collect()
}

/// Takes the generated numbers of list items out of the documents, and out of the conditions that
/// quote those items.
pub(super) fn remove_item_numbers(examples: &mut [Example]) {
    let copies = documents_of(examples).into_iter().filter_map(|document| {
        Some((Arc::as_ptr(document), Arc::new(document.without_item_numbers()?)))
    });
    let copies: HashMap<_, _> = copies.collect();
    for Example { document, references, .. } in examples {
        let Some(copy) = copies.get(&Arc::as_ptr(document)) else { continue };
        for answer in references.iter_mut().flat_map(|reference| &mut reference.answers) {
            let unnumbered = |condition: &String| {
                let mut nodes = document.reading_order().iter();
                let node = nodes.find(|&&id| document.node(id).text() == condition);
                node.map_or(condition.as_str(), |&id| copy.node(id).text()).to_owned()
            };
            answer.conditions = answer.conditions.iter().map(unnumbered).unique().collect();
        }
        *document = copy.clone();
    }
}

/// A hash of all that models and metrics can see of `examples`, whichever files they came from.
pub(crate) fn fingerprint(examples: &[Example]) -> Result<String> {
    let of_document = |document: &Arc<Document>| {
        let nodes = document.reading_order().iter().map(|&id| {
            let node = document.node(id);
            (node.id(), node.kind(), node.text(), document.depth(id))
        });
        hash::of_value(&nodes.collect_vec())
    };
    let documents: Vec<_> =
        documents_of(examples).into_par_iter().map(of_document).collect::<Result<_>>()?;
    let questions = examples.iter().map(|e| (&e.id, e.document.id(), &e.question, &e.references));
    hash::of_value(&(documents, questions.collect_vec()))
}

/// One hash per example, of its document's text and its question. Ids, file names, markup, letter
/// case and white space do not count, so copies of an example share a hash.
pub(crate) fn content_hashes(examples: &[Example]) -> Result<Vec<String>> {
    let hashes = examples.iter().zip(text_hashes(examples)).map(|(example, text)| {
        hash::of_value(&(text, compact(example.question.as_deref().unwrap_or_default())))
    });
    hashes.collect()
}

/// One hash per example, of its document's text alone. Each document is hashed once.
pub(super) fn text_hashes(examples: &[Example]) -> Vec<String> {
    let documents = documents_of(examples);
    let hashes: Vec<String> = documents.par_iter().map(|document| text_hash(document)).collect();
    let by_document: HashMap<_, _> = documents.into_iter().map(Arc::as_ptr).zip(hashes).collect();
    examples.iter().map(|example| by_document[&Arc::as_ptr(&example.document)].clone()).collect()
}

fn text_hash(document: &Document) -> String {
    let order = document.reading_order();
    let nodes = &order[usize::from(document.is_titled_by_name() && order.len() > 1)..];
    hash::of_bytes(nodes.iter().map(|&id| compact(document.node(id).text())).collect::<String>())
}

fn compact(text: &str) -> String {
    text.nfc().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect()
}

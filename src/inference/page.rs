//! Predictions as one HTML page that needs no other file and runs no script.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::text::describe_unread;
use crate::Result;
use crate::data::dataset::conditionalqa::element_of;
use crate::document::{Document, NodeId, kind};
use crate::support::files;
use crate::task::Record;

const TEMPLATE: &str = include_str!("page.html");

#[derive(Default)]
pub(crate) struct Page<'a> {
    /// Keyed by the document's address, since two documents may have the same id.
    sections: IndexMap<usize, Section<'a>>,
}

/// One document with its predictions.
struct Section<'a> {
    document: &'a Document,
    records: Vec<Record>,
    /// The nodes that the model did not wholly read for some question.
    unread: HashSet<NodeId>,
}

impl<'a> Page<'a> {
    /// Whether the file is a page that docstruct wrote, all of which start with the same lines.
    pub fn is_at(path: &Path) -> bool {
        let start = TEMPLATE.split("<title>").next().unwrap_or(TEMPLATE);
        files::start_of(path, start.len()) == start.as_bytes()
    }

    pub fn add(&mut self, document: &'a Document, record: Record, unread: Vec<NodeId>) {
        let empty = || Section { document, records: Vec::new(), unread: HashSet::new() };
        let section =
            self.sections.entry(std::ptr::from_ref(document).addr()).or_insert_with(empty);
        section.records.push(record);
        section.unread.extend(unread);
    }

    pub fn render(&self) -> Result<String> {
        let documents = self.sections.values().enumerate().map(|(index, it)| view(index, it));
        let context = json!({ "documents": documents.collect_vec() });
        // The `.html` in the template's name turns escaping on.
        Ok(Environment::new().render_named_str("page.html", TEMPLATE, Serde(context))?)
    }
}

/// The template's data for one document. Anchors are made of numbers, since ids are the user's
/// text.
fn view(index: usize, section: &Section) -> Value {
    let Section { document, records, unread: unread_nodes } = section;
    let anchor = |id: NodeId| format!("d{index}-n{}", id.index());
    let content = &document.reading_order()[1..];
    let by_id: HashMap<_, _> =
        document.reading_order().iter().map(|&id| (document.node(id).id(), id)).collect();
    let mut marks: HashMap<NodeId, Vec<Value>> = HashMap::new();
    let mut questions = Vec::new();
    for (number, record) in (1..).zip(records) {
        let mut mark = |id: NodeId, label: String, is_weak: bool| {
            marks
                .entry(id)
                .or_default()
                .push(json!({ "number": number, "label": label, "is_weak": is_weak }));
            anchor(id)
        };
        let mut evidence = Vec::new();
        for node in record.evidence.iter().flatten() {
            let remark = if node.below_threshold { " (below the threshold)" } else { "" };
            let score = format!("{:.2}{remark}", node.score);
            let link = by_id
                .get(node.node.as_str())
                .map(|&id| mark(id, score.clone(), node.below_threshold));
            evidence.push(json!({ "anchor": link, "score": score, "path": node.heading_path.join(" › "), "text": node.text }));
        }
        let mut answers = Vec::new();
        for answer in record.answers.iter().flatten() {
            let conditions = answer.conditions.iter().map(|text| {
                let node = content.iter().find(|&&id| element_of(document.node(id)) == text);
                json!({ "text": text, "anchor": node.map(|&id| mark(id, "condition".to_owned(), false)) })
            });
            answers.push(json!({ "text": answer.text, "conditions": conditions.collect_vec() }));
        }
        let labels =
            record.probabilities.iter().flatten().sorted_by(|one, other| other.1.total_cmp(one.1));
        questions.push(json!({
            "number": number,
            "text": record.question,
            "answers": record.answers.as_ref().map(|_| answers),
            "answer_cut": record.answer_cut,
            "labels": labels.map(|(name, p)| json!({ "name": name, "probability": format!("{p:.2}") })).collect_vec(),
            "evidence": record.evidence.as_ref().map(|_| evidence),
            "custom": record.other_outputs().map(|(name, value)| format!("{name}: {value}")).collect_vec(),
            "unread": describe_unread(record, document),
        }));
    }
    let marked_sections: HashSet<_> = marks.keys().map(|&id| document.section_of(id)).collect();
    let nodes = content.iter().map(|&id| {
        let node = document.node(id);
        json!({
            "anchor": anchor(id),
            "kind": node.kind(),
            "text": node.text(),
            "level": node.is_heading().then(|| document.depth(id).min(6)),
            "indent": document.ancestors(id).filter(|&above| document.node(above).kind() == kind::LIST_ITEM).count(),
            "marks": marks.get(&id),
            "is_weak": marks.get(&id).is_some_and(|all| all.iter().all(|it| it["is_weak"] == true)),
            "holds_marks": marked_sections.contains(&id),
            "is_unread": unread_nodes.contains(&id),
        })
    });
    let title = document.node(document.root()).text();
    json!({
        "anchor": anchor(document.root()),
        "id": document.id(),
        "title": if title.is_empty() { document.id() } else { title },
        "questions": questions,
        "nodes": nodes.collect_vec(),
    })
}

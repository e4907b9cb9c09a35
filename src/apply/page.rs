//! Predictions as one HTML page that needs no other file and runs no script.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::unread;
use crate::Result;
use crate::dataset::Example;
use crate::dataset::conditionalqa::element_of;
use crate::document::{Document, NodeId};
use crate::task::Record;

pub(crate) fn page(examples: &[Example], records: &[Record]) -> Result<String> {
    let mut by_document: IndexMap<&str, (&Document, Vec<&Record>)> = IndexMap::new();
    for (example, record) in examples.iter().zip(records) {
        by_document
            .entry(example.document.id())
            .or_insert((&example.document, Vec::new()))
            .1
            .push(record);
    }
    let documents = by_document
        .values()
        .enumerate()
        .map(|(index, (document, records))| view(index, document, records));
    let context = json!({ "documents": documents.collect_vec() });
    // The template's ending turns escaping on.
    Ok(Environment::new().render_named_str(
        "page.html",
        include_str!("page.html"),
        Serde(context),
    )?)
}

/// Anchors are made of numbers, since ids are the user's text.
fn view(index: usize, document: &Document, records: &[&Record]) -> Value {
    let anchor = |id: NodeId| format!("d{index}-n{}", id.index());
    let content = &document.reading_order()[1..];
    let by_id: HashMap<_, _> =
        document.reading_order().iter().map(|&id| (document.node(id).id(), id)).collect();
    let mut marks: HashMap<NodeId, Vec<Value>> = HashMap::new();
    let mut questions = Vec::new();
    for (number, record) in (1..).zip(records) {
        let mut mark = |id: NodeId, label: String| {
            marks.entry(id).or_default().push(json!({ "number": number, "label": label }));
            anchor(id)
        };
        let mut evidence = Vec::new();
        for node in record.evidence.iter().flatten() {
            let score = format!("{:.2}", node.score);
            let link = by_id.get(node.node.as_str()).map(|&id| mark(id, score.clone()));
            evidence.push(json!({ "anchor": link, "score": score, "path": node.heading_path.join(" › "), "text": node.text }));
        }
        let mut answers = Vec::new();
        for answer in record.answers.iter().flatten() {
            let conditions = answer.conditions.iter().map(|text| {
                let node = content.iter().find(|&&id| element_of(document.node(id)) == text);
                json!({ "text": text, "anchor": node.map(|&id| mark(id, "condition".to_owned())) })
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
            "labels": labels.map(|(name, share)| json!({ "name": name, "share": format!("{share:.2}") })).collect_vec(),
            "evidence": record.evidence.as_ref().map(|_| evidence),
            "custom": record.custom.iter().map(|(name, value)| format!("{name}: {value}")).collect_vec(),
            "unread": unread(record, document),
        }));
    }
    let unread: HashSet<_> =
        records.iter().flat_map(|record| &record.unread).map(String::as_str).collect();
    let marked_sections: HashSet<_> = marks.keys().map(|&id| document.section_of(id)).collect();
    let nodes = content.iter().map(|&id| {
        let node = document.node(id);
        json!({
            "anchor": anchor(id),
            "kind": node.kind(),
            "text": node.text(),
            "level": node.is_heading().then(|| document.depth(id).min(6)),
            "marks": marks.get(&id),
            "holds_marks": marked_sections.contains(&id),
            "is_unread": unread.contains(node.id()),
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

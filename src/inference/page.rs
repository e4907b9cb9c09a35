//! Predictions as one HTML page that needs no other file and runs no script.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::{Value, json};

use super::text::describe_unread;
use crate::Result;
use crate::data::dataset::conditionalqa::element_of;
use crate::document::{Document, NodeId, kind};
use crate::support::files::{self, OutputFile};
use crate::support::wording;
use crate::task::Record;

const TEMPLATE: &str = include_str!("page.html");

#[derive(Default)]
pub(crate) struct Page<'a> {
    /// Keyed by the document's address, since two documents may have the same id.
    sections: IndexMap<usize, Section<'a>>,
    /// What stands above the documents.
    pub preface: Option<Preface>,
}

/// A heading, a table and remarks on it.
#[derive(Serialize)]
pub(crate) struct Preface {
    pub title: String,
    /// The first row is the header.
    pub table: Vec<Vec<String>>,
    pub remarks: Vec<String>,
}

/// One document with its predictions.
struct Section<'a> {
    document: &'a Document,
    records: Vec<Record>,
    /// For records about one example, the example's heading, and the name of each record.
    comparison: Option<(String, [&'static str; 3])>,
    /// The nodes that the model did not wholly read for some question.
    unread: HashSet<NodeId>,
}

impl<'a> Page<'a> {
    /// Whether the file is a page that docstruct wrote, all of which start with the same lines.
    pub fn is_at(path: &Path) -> bool {
        let start = TEMPLATE.split("<title>").next().unwrap_or(TEMPLATE);
        files::start_of(path, start.len()) == start.as_bytes()
    }

    /// The file that `--html` names, which may replace only an earlier page.
    pub fn output(path: &Path) -> Result<OutputFile> {
        let file = OutputFile::new(path, "--html")?;
        file.replace_only("a page", Self::is_at)?;
        Ok(file)
    }

    pub fn add(&mut self, document: &'a Document, record: Record, unread: Vec<NodeId>) {
        let empty =
            || Section { document, records: Vec::new(), comparison: None, unread: HashSet::new() };
        let section =
            self.sections.entry(std::ptr::from_ref(document).addr()).or_insert_with(empty);
        section.records.push(record);
        section.unread.extend(unread);
    }

    /// Adds a library's record to each of the `documents` that it cites, with the evidence there.
    pub fn add_cited(&mut self, documents: &'a [Document], record: &Record) {
        let cited = record.evidence.iter().flatten().filter_map(|it| it.document.as_deref());
        for document in cited.unique().filter_map(|id| documents.iter().find(|it| it.id() == id)) {
            let mut own = record.clone();
            own.evidence
                .iter_mut()
                .for_each(|all| all.retain(|it| it.document.as_deref() == Some(document.id())));
            // The answer stands only beside the passage that it comes from.
            own.answers = own.answers.filter(|_| record.document == document.id());
            self.add(document, own, Vec::new());
        }
    }

    /// Adds a section of its own for one example, with its gold and two predictions.
    pub fn add_comparison(
        &mut self,
        heading: String,
        document: &'a Document,
        records: [Record; 3],
    ) {
        let (records, comparison) = (records.into(), Some((heading, ["Gold", "A", "B"])));
        let section = Section { document, records, comparison, unread: HashSet::new() };
        self.sections.insert(self.sections.len(), section);
    }

    pub fn render(&self) -> Result<String> {
        let documents = self.sections.values().enumerate().map(|(index, it)| view(index, it));
        let context = json!({ "documents": documents.collect_vec(), "preface": self.preface });
        // The `.html` in the template's name turns escaping on.
        Ok(Environment::new().render_named_str("page.html", TEMPLATE, Serde(context))?)
    }
}

/// The template's data for one document. Anchors are made of numbers, since ids are the user's
/// text.
fn view(index: usize, section: &Section) -> Value {
    let Section { document, records, comparison, unread: unread_nodes } = section;
    let anchor = |id: NodeId| format!("d{index}-n{}", id.index());
    let content = &document.reading_order()[1..];
    let by_id = document.nodes_by_id();
    let mut marks: HashMap<NodeId, Vec<Value>> = HashMap::new();
    let mut questions = Vec::new();
    for (number, record) in (1_usize..).zip(records) {
        let name = comparison.as_ref().map_or(format!("Q{number}"), |it| it.1[number - 1].into());
        let is_gold = comparison.is_some() && number == 1;
        let tone = comparison.as_ref().map(|_| name.to_lowercase());
        let mut mark = |id: NodeId, label: String, is_weak: bool| {
            marks
                .entry(id)
                .or_default()
                .push(json!({ "name": name, "tone": tone, "label": label, "is_weak": is_weak }));
            anchor(id)
        };
        let mut evidence = Vec::new();
        for node in record.evidence.iter().flatten() {
            let remark = if node.below_threshold { " (below the threshold)" } else { "" };
            let score = if is_gold { String::new() } else { format!("{:.2}{remark}", node.score) };
            let link = by_id
                .get(node.node.as_str())
                .map(|&id| mark(id, score.clone(), node.below_threshold));
            evidence.push(json!({ "anchor": link, "score": score, "path": node.heading_path.join(" › "), "page": node.page, "text": node.text }));
        }
        let mut answers = Vec::new();
        for answer in record.answers.iter().flatten() {
            let conditions = answer.conditions.iter().map(|text| {
                let node = content.iter().find(|&&id| element_of(document.node(id)) == text);
                json!({ "text": text, "anchor": node.map(|&id| mark(id, "condition".to_owned(), false)) })
            });
            answers.push(json!({ "text": answer.text, "conditions": conditions.collect_vec() }));
        }
        let mut explanation = Vec::new();
        for influence in &record.explanation {
            let shift = format!("moves by {:.2}", influence.shift);
            let link = by_id.get(influence.node.as_str()).map(|&id| mark(id, shift.clone(), true));
            explanation.push(json!({ "anchor": link, "shift": shift, "text": influence.text, "without": influence.without }));
        }
        let gold_labels = records[0].node_labels.as_ref().filter(|_| comparison.is_some());
        for (id, label) in record.node_labels.iter().flatten() {
            // In a comparison, only a wrong label is highlighted.
            let gold = gold_labels.and_then(|all| all.get(id));
            let is_weak = gold.is_none_or(|gold| gold == label);
            if let Some(&node) = by_id.get(id.as_str()) {
                mark(node, label.clone(), is_weak);
            }
        }
        let is_plain = record.summary.is_some()
            || record.value.is_some()
            || record.labels.is_some()
            || (record.label.is_some() && record.probabilities.is_none());
        let labels =
            record.probabilities.iter().flatten().sorted_by(|one, other| other.1.total_cmp(one.1));
        questions.push(json!({
            "name": name,
            "tone": tone,
            "plain": record.in_words().filter(|_| is_plain),
            "scores": record.grade.scores.as_ref().map(wording::metrics),
            "explanation": explanation,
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
        "heading": comparison.as_ref().map(|it| &it.0),
        "questions": questions,
        "nodes": nodes.collect_vec(),
    })
}

//! Grading predictions against the gold of their examples.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::grade::{Gold, Grade, SparseTally};
use super::{Evidence, Metrics, Record, Tally, Task};
use crate::Result;
use crate::data::dataset::{Example, Reference, documents_of};
use crate::document::Document;

impl Gold {
    /// `offsets` has the number of words before each node in reading order, and then the total.
    fn new(reference: &Reference, task: &dyn Task, document: &Document, offsets: &[usize]) -> Self {
        let id = |node| document.node(node).id().to_owned();
        let spelt = |label: &String| task.spelling(label);
        let first = reference.evidence.iter().copied().min_by_key(|&node| document.position(node));
        let words = offsets[offsets.len() - 1].max(1) as f64;
        let has_answers = !reference.answers.is_empty()
            || (reference.has("answers") && task.needs().contains(&"answers"));
        let node_labels = reference.node_labels.iter().map(|(node, it)| (id(*node), spelt(it)));
        Self {
            answers: has_answers.then(|| reference.answers.clone()),
            label: reference.label.as_ref().map(spelt),
            labels: reference.labels.as_ref().map(|all| all.iter().map(spelt).collect()),
            node_labels: (node_labels.len() > 0).then(|| node_labels.collect()),
            summary: reference.summaries.first().cloned(),
            value: reference.value,
            evidence: reference
                .has("evidence")
                .then(|| reference.evidence.iter().copied().map(id).collect()),
            evidence_depth: first.map(|node| document.depth(node).saturating_sub(2)),
            evidence_position: first.map(|node| offsets[document.position(node)] as f64 / words),
            others: Vec::new(),
        }
    }
}

/// Gives each record the gold, scores, length and metadata of its example.
pub(crate) fn grade(task: &dyn Task, examples: &[Example], records: &mut [Record]) -> Result<()> {
    let address = |document: &Arc<Document>| Arc::as_ptr(document).addr();
    let documents = documents_of(examples).into_par_iter();
    let offsets: HashMap<_, _> = documents.map(|it| (address(it), word_offsets(it))).collect();
    records.par_iter_mut().zip(examples).try_for_each(|(record, example)| {
        let offsets = &offsets[&address(&example.document)];
        let (words, mut grade) = (offsets[offsets.len() - 1], Grade::default());
        let gold = |reference| Gold::new(reference, task, &example.document, offsets);
        if let [first, others @ ..] = &example.references[..] {
            grade.gold = Some(Gold { others: others.iter().map(gold).collect(), ..gold(first) });
            let scores = grade.scores.insert(Metrics::new());
            let (own, predicted) = (std::slice::from_ref(example), std::slice::from_ref(&*record));
            for (metric, Tally(all)) in task.tally(own, predicted)? {
                let ratios = all.iter().enumerate().filter(|(_, ratio)| ratio[1] > 0.0);
                let ratios = ratios.map(|(index, ratio)| (index, ratio[0], ratio[1])).collect_vec();
                let sum = ratios.iter().fold(0.0, |sum, ratio| sum + ratio.1 / ratio.2);
                // Nothing was predicted where there is nothing to find.
                let score = if ratios.is_empty() { 1.0 } else { sum / ratios.len() as f64 };
                scores.insert(metric.clone(), score);
                if !matches!(all[..], [[_, 1.0]]) {
                    let of = (!task.drops_empty_ratios()).then_some(all.len());
                    grade.tallies.insert(metric, SparseTally { of, ratios });
                }
            }
        }
        record.grade = Grade { words: Some(words), ..grade };
        record.tokens = if record.tokens == 0 { words } else { record.tokens };
        (record.question, record.meta) = (example.question.clone(), Some(example.meta.clone()));
        Ok(())
    })
}

fn word_offsets(document: &Document) -> Vec<usize> {
    let mut offsets = vec![0];
    for &id in document.reading_order() {
        let is_name = id == document.root() && document.is_titled_by_name();
        let words = if is_name { 0 } else { document.node(id).text().split_whitespace().count() };
        offsets.push(offsets[offsets.len() - 1] + words);
    }
    offsets
}

impl Record {
    /// The gold of this record's example as a record, with the evidence of all annotations. Only
    /// with the `document` does the evidence have more than ids.
    pub(crate) fn gold_record(&self, document: Option<&Document>) -> Self {
        let gold = self.grade.gold.clone().unwrap_or_default();
        let by_id = document.map(Document::nodes_by_id).unwrap_or_default();
        let node = |id: &String| match document.zip(by_id.get(id.as_str())) {
            Some((document, &node)) => Evidence::new(document, node, 1.0),
            None => Evidence { node: id.clone(), ..Evidence::default() },
        };
        let evidence = gold.all().flat_map(|it| it.evidence.iter().flatten()).unique().map(node);
        let answers = gold.all().flat_map(|it| it.answers.iter().flatten()).unique().cloned();
        Self {
            evidence: gold.evidence.is_some().then(|| evidence.collect()),
            answers: gold.answers.is_some().then(|| answers.collect()),
            label: gold.label,
            labels: gold.labels,
            node_labels: gold.node_labels,
            summary: gold.summary,
            value: gold.value,
            ..Self::default()
        }
    }
}

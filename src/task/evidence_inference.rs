use std::collections::HashMap;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::metrics::evidence_inference as metric;
use super::{Evidence, Metrics, Outputs, Record, ScoreRequest, Tallies, Task, tally};
use crate::Result;
use crate::data::dataset::evidence_inference::{self as dataset, LABELS};
use crate::data::dataset::{Example, Reference};
use crate::support::error::{bad_input, require};
use crate::support::{files, wording};
use crate::task::prediction::{OutputKind, Target, Targets};

/// Say how a trial's intervention changed an outcome, and select the paragraphs that report it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct EvidenceInference {}

impl Task for EvidenceInference {
    fn outputs(&self) -> Outputs {
        [
            ("label".to_owned(), OutputKind::Class(LABELS.map(String::from).into())),
            ("evidence".to_owned(), OutputKind::Nodes),
        ]
        .into()
    }

    fn needs(&self) -> &[&str] {
        &["label", "evidence"]
    }

    fn needs_question(&self) -> bool {
        true
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        let label = ("label".to_owned(), Target::Class(gold_class(reference)?));
        Ok([label, ("evidence".to_owned(), Target::Nodes(reference.evidence.clone()))].into())
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        self.tally(examples, records).map(tally::values)
    }

    fn tally(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        score(examples, &records.iter().map(|record| (record.id.clone(), record.clone())).collect())
    }

    fn protocol(&self) -> String {
        "macro F1 of labels; micro F1 of evidence nodes, against the nearest annotator".to_owned()
    }

    fn score_file(&self, request: &ScoreRequest) -> Result<Value> {
        require!(!request.text_evidence_only, "`--text-evidence-only` is for QASPER");
        let records = request.by_id(files::read_json_lines(request.predictions, read_line)?)?;
        require!(!records.is_empty(), "{} holds no predictions", request.predictions.display());
        // Node ids depend on how the articles were parsed, so find the tree that the predictions
        // fit.
        let mut mismatch = String::new();
        for dataset in dataset::EvidenceInference::with_each_tree() {
            let examples = request.gold_split(&dataset, &records)?;
            if let Some(node) = examples
                .iter()
                .find_map(|example| mismatched_node(example, records.get(&example.id)?))
            {
                mismatch = node.to_owned();
                continue;
            }
            let examples = request.scored(examples, &records);
            let mut scores = json!(tally::values(score(&examples, &records)?));
            scores["missing_predictions"] =
                examples.iter().filter(|example| !records.contains_key(&example.id)).count().into();
            return Ok(scores);
        }
        Err(bad_input!(
            "{}: the evidence fits neither tree of the articles, as at node `{mismatch}`",
            request.predictions.display()
        ))
    }
}

fn class_of(label: &str) -> Result<usize> {
    let class = LABELS.iter().position(|known| known.eq_ignore_ascii_case(label.trim()));
    class.with_context(|| format!("unknown label `{label}`; {}", wording::suggest(label, LABELS)))
}

fn gold_class(reference: &Reference) -> Result<usize> {
    class_of(reference.label.as_deref().context("an annotation has no label")?)
}

fn score(examples: &[Example], records: &HashMap<String, Record>) -> Result<Tallies> {
    let (mut labels, mut evidence) = (Vec::new(), Vec::new());
    for example in examples {
        let record = records.get(&example.id);
        let predicted =
            record.and_then(|record| record.label.as_deref()).map(class_of).transpose()?;
        labels.push((predicted, example.references.iter().map(gold_class).try_collect()?));
        let selected = record.and_then(|record| record.evidence.as_ref()).into_iter().flatten();
        let annotated = |reference: &Reference| {
            reference.evidence.iter().map(|&node| example.document.node(node).id()).collect()
        };
        evidence.push((
            selected.map(|node| node.node.as_str()).collect(),
            example.references.iter().map(annotated).collect(),
        ));
    }
    let mut metrics = Tallies::new();
    if records.values().any(|record| record.label.is_some()) {
        metrics.insert(
            "classification_f1".to_owned(),
            metric::classification_f1(&labels, LABELS.len()),
        );
    }
    if records.values().any(|record| record.evidence.is_some()) {
        metrics.insert("evidence_f1".to_owned(), metric::evidence_f1(&evidence));
    }
    Ok(metrics)
}

/// The first predicted node that the example's document lacks, or has with another text.
fn mismatched_node<'a>(example: &Example, record: &'a Record) -> Option<&'a str> {
    let document = &example.document;
    let is_in_document = |evidence: &Evidence| {
        let mut nodes = document.reading_order().iter().map(|&id| document.node(id));
        nodes.any(|node| {
            node.id() == evidence.node && (evidence.text.is_empty() || node.text() == evidence.text)
        })
    };
    record
        .evidence
        .iter()
        .flatten()
        .find(|evidence| !is_in_document(evidence))
        .map(|evidence| evidence.node.as_str())
}

/// Reads a line as a run writes it. Ids may be numbers, labels may be codes, and evidence may be
/// bare node ids.
fn read_line(mut line: Value) -> Result<(String, Record)> {
    ensure!(line.is_object(), "expected an object with `id`, `label` and `evidence`");
    if let Some(id) = line["id"].as_u64() {
        line["id"] = id.to_string().into();
    }
    match line["label"].as_i64() {
        Some(code @ -1..=1) => line["label"] = LABELS[(code + 1) as usize].into(),
        Some(code) => bail!("the label code is {code}, not -1, 0 or 1"),
        None => {}
    }
    for node in
        line["evidence"].as_array_mut().into_iter().flatten().filter(|node| node.is_string())
    {
        *node = json!({ "node": node.take() });
    }
    let record = Record::deserialize(line)?;
    ensure!(record.label.is_some() || record.evidence.is_some(), "neither `label` nor `evidence`");
    record.label.as_deref().map(class_of).transpose()?;
    Ok((record.id.clone(), record))
}

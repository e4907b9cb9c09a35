use std::collections::HashMap;

use anyhow::{Context, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::metrics::qasper::{self as metric, Predicted, Scores};
use super::token_spaces::clean_up_spaces;
use super::{Metrics, Outputs, Record, ScoreRequest, Task};
use crate::Result;
use crate::data::dataset::qasper::{self as dataset, GOLD_DETAIL};
use crate::data::dataset::{Data, Example, Reference};
use crate::support::files;
use crate::task::prediction::{OutputKind, Prediction, Target, Targets};

/// Answer a question about a paper, and select the paragraphs that support the answer.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Qasper {
    /// Leaves figures and tables out of the gold evidence, as the structure paper does.
    text_evidence_only: bool,
}

impl Default for Qasper {
    fn default() -> Self {
        Self { text_evidence_only: true }
    }
}

impl Task for Qasper {
    fn outputs(&self) -> Outputs {
        [("answer".to_owned(), OutputKind::Text), ("evidence".to_owned(), OutputKind::Nodes)].into()
    }

    fn needs(&self) -> &[&str] {
        &["answers", "evidence", GOLD_DETAIL]
    }

    fn needs_question(&self) -> bool {
        true
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        let answer = reference.answers.first().context("an annotation has no answer")?;
        Ok([
            ("answer".to_owned(), Target::Text(answer.text.clone())),
            ("evidence".to_owned(), Target::Nodes(reference.evidence.clone())),
        ]
        .into())
    }

    fn record(&self, example: &Example, prediction: &Prediction) -> Record {
        Record::new(example, &clean_up_spaces(prediction), &self.outputs())
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        let predicted = records.iter().cloned().map(from_record).collect();
        let scores = score(examples, &predicted, self.text_evidence_only)?;
        let answer = records
            .iter()
            .any(|record| record.answers.is_some())
            .then_some(("answer_f1", scores.answer_f1));
        let evidence = records
            .iter()
            .any(|record| record.evidence.is_some())
            .then_some(("evidence_f1", scores.evidence_f1));
        Ok(answer
            .into_iter()
            .chain(evidence)
            .map(|(name, value)| (name.to_owned(), value))
            .collect())
    }

    fn protocol(&self) -> String {
        let evidence = if self.text_evidence_only {
            "text evidence only"
        } else {
            "figures and tables count as evidence"
        };
        format!("official QASPER metric, {evidence}")
    }

    fn score_file(&self, request: &ScoreRequest) -> Result<Value> {
        let predicted = request.by_id(files::read_json_lines(request.predictions, read_line)?)?;
        let examples =
            if files::has_ending(request.gold, &[".json", ".jsonl", ".json.gz", ".jsonl.gz"]) {
                dataset::read_file(request.gold, &mut Data::default())?
            } else {
                request.gold_split(&dataset::Qasper {}, &predicted)?
            };
        let examples = request.scored(examples, &predicted);
        Ok(serde_json::to_value(score(&examples, &predicted, request.text_evidence_only)?)?)
    }
}

fn score(
    examples: &[Example],
    predicted: &HashMap<String, Predicted>,
    text_evidence_only: bool,
) -> Result<Scores> {
    let case = |example: &Example| {
        let golds: Result<_> =
            example.references.iter().map(|reference| reference.detail(GOLD_DETAIL)).collect();
        Ok((predicted.get(&example.id), golds?))
    };
    Ok(metric::score(&examples.iter().map(case).collect::<Result<Vec<_>>>()?, text_evidence_only))
}

fn from_record(record: Record) -> (String, Predicted) {
    let answer =
        record.answers.into_iter().flatten().next().map(|answer| answer.text).unwrap_or_default();
    (
        record.id,
        Predicted {
            answer,
            evidence: record.evidence.into_iter().flatten().map(|node| node.text).collect(),
        },
    )
}

/// A line in the official format or in a run's own.
fn read_line(line: Value) -> Result<(String, Predicted)> {
    #[derive(Deserialize)]
    struct Official {
        question_id: String,
        predicted_answer: String,
        predicted_evidence: Vec<String>,
    }
    if line.get("id").is_some() && line.get("question_id").is_none() {
        let record = Record::deserialize(&line)?;
        ensure!(
            record.answers.is_some() || record.evidence.is_some(),
            "neither `answers` nor `evidence`"
        );
        let is_quoted = |node: &Value| node["text"].is_string();
        ensure!(
            line["evidence"].as_array().into_iter().flatten().all(is_quoted),
            "QASPER compares evidence by its `text`, which is missing"
        );
        return Ok(from_record(record));
    }
    let line = Official::deserialize(line)?;
    Ok((
        line.question_id,
        Predicted { answer: line.predicted_answer, evidence: line.predicted_evidence },
    ))
}

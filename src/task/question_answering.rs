use anyhow::ensure;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evidence_selection::EvidenceSelection;
use super::metrics::conditionalqa::{self as metric, NAMES};
use super::metrics::text::Words;
use super::{Metrics, Outputs, Record, Tallies, Tally, Task, tally};
use crate::Result;
use crate::data::dataset::{Answer, Example, Reference};
use crate::task::prediction::{NO_ANSWER, OutputKind, Prediction, Target, Targets, declines};

/// Answer a question about a document, and select the evidence for the answer.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct QuestionAnswering {
    /// Asks for all of an example's `answers`, each with its conditions. Otherwise any one of them
    /// is right, and the first is the training target.
    pub conditional: bool,
}

impl QuestionAnswering {
    /// Each metric's best score over the acceptable gold answers.
    fn best(&self, predicted: &[Answer], example: &Example) -> Option<metric::Scores> {
        let annotations =
            example.references_with("answers").map(|reference| &reference.answers[..]);
        let size = |answers: &[Answer]| if self.conditional { answers.len().max(1) } else { 1 };
        let acceptable = annotations.flat_map(|answers| {
            answers.chunks(size(answers)).chain(answers.is_empty().then_some(answers))
        });
        let scores = acceptable.map(|gold| {
            metric::score_with(
                Words::of,
                predicted,
                if gold.iter().all(is_no_answer) { &[] } else { gold },
            )
        });
        scores.reduce(|best, other| std::array::from_fn(|index| best[index].max(other[index])))
    }
}

impl Task for QuestionAnswering {
    fn outputs(&self) -> Outputs {
        let kind = if self.conditional { OutputKind::Answers } else { OutputKind::Text };
        EvidenceSelection::after("answer", kind)
    }

    fn needs(&self) -> &[&str] {
        &["answers"]
    }

    fn needs_question(&self) -> bool {
        true
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        let (answers, mut targets) = (&reference.answers, EvidenceSelection {}.targets(reference)?);
        let target = if self.conditional {
            Target::Answers(answers.clone())
        } else {
            let has_conditions = answers.iter().any(|answer| !answer.conditions.is_empty());
            ensure!(
                !has_conditions,
                "it has conditions, which need `conditional = true` in the task"
            );
            Target::Text(answers.first().map_or(NO_ANSWER, |answer| &answer.text).to_owned())
        };
        targets.extend(reference.has("answers").then(|| ("answer".to_owned(), target)));
        Ok(targets)
    }

    fn record(&self, example: &Example, prediction: &Prediction) -> Record {
        let mut record = Record::new(example, prediction, &self.outputs());
        if let Some(answers) = &mut record.answers {
            answers.retain(|answer| !is_no_answer(answer));
        }
        record
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        self.tally(examples, records).map(tally::values)
    }

    fn tally(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let scored = examples
            .iter()
            .zip(records)
            .filter_map(|(example, record)| self.best(record.answers.as_ref()?, example));
        let (scored, mut tallies) = (scored.collect_vec(), Tallies::new());
        let names = NAMES.iter().enumerate().take(if self.conditional { 4 } else { 2 });
        for (index, &name) in names.filter(|_| !scored.is_empty()) {
            let sum = scored.iter().map(|scores| scores[index]).sum();
            tallies.insert(name.to_owned(), Tally(vec![[sum, scored.len() as f64]]));
        }
        tallies.extend(EvidenceSelection {}.tally(examples, records)?);
        Ok(tallies)
    }

    fn protocol(&self) -> String {
        let answers = if self.conditional {
            "ConditionalQA's metric, with signed numbers"
        } else {
            "exact match and word F1 of answers, with signed numbers"
        };
        format!("{answers}; {}", EvidenceSelection {}.protocol())
    }
}

fn is_no_answer(answer: &Answer) -> bool {
    answer.text.is_empty() || declines(&answer.text)
}

//! QASPER's annotations as references: an answer string and the nodes that are evidence.

use std::sync::Arc;

use anyhow::{Context, bail};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::dataset::{Answer, Data, Example, Reference};
use crate::document::Document;

/// The name of the [`Gold`] detail of a reference.
pub(crate) const GOLD_DETAIL: &str = "qasper-gold";
/// The prefix of evidence that is a figure or a table. The caption follows it.
pub(crate) const FIGURE_MARK: &str = "FLOAT SELECTED";
pub(super) const EVIDENCE_COUNT: &str = "evidence_strings";
pub(super) const UNMATCHED_COUNT: &str = "evidence_unmatched";

/// An annotation as the official metric sees it. Evidence that matches no node is still gold.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Gold {
    pub answer: String,
    pub kind: AnswerKind,
    pub evidence: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AnswerKind {
    Extractive,
    Abstractive,
    Boolean,
    None,
}

#[derive(Deserialize)]
pub(super) struct Question {
    question: String,
    question_id: String,
    answers: Vec<Annotation>,
}

#[derive(Deserialize)]
struct Annotation {
    answer: AnswerFields,
}

#[derive(Deserialize)]
struct AnswerFields {
    unanswerable: bool,
    extractive_spans: Vec<String>,
    yes_no: Option<bool>,
    free_form_answer: String,
    evidence: Vec<String>,
}

impl AnswerFields {
    fn into_gold(self) -> Result<Gold> {
        let (answer, kind) = if self.unanswerable {
            ("Unanswerable".to_owned(), AnswerKind::None)
        } else if !self.extractive_spans.is_empty() {
            (self.extractive_spans.join(", "), AnswerKind::Extractive)
        } else if !self.free_form_answer.is_empty() {
            (self.free_form_answer, AnswerKind::Abstractive)
        } else if let Some(yes) = self.yes_no {
            (if yes { "Yes" } else { "No" }.to_owned(), AnswerKind::Boolean)
        } else {
            bail!("an annotation has no answer and is not marked unanswerable");
        };
        Ok(Gold {
            answer,
            kind,
            evidence: if self.unanswerable { Vec::new() } else { self.evidence },
        })
    }
}

fn comparable(text: &str) -> String {
    text.replace('\n', " ").trim().to_lowercase()
}

/// One example per question. Matched and unmatched evidence is counted in `data`.
pub(super) fn examples(
    document: Document,
    questions: Vec<Question>,
    data: &mut Data,
) -> Result<Vec<Example>> {
    let document = Arc::new(document);
    let nodes =
        document.reading_order().iter().map(|&id| (comparable(document.node(id).text()), id));
    let nodes_by_text = nodes.into_group_map();
    let mut reference = |annotation: Annotation| {
        let gold = annotation.answer.into_gold()?;
        let texts = gold
            .evidence
            .iter()
            .map(|text| comparable(&text.replace(&format!("{FIGURE_MARK}: "), "")));
        let matches = texts.map(|text| nodes_by_text.get(&text)).collect_vec();
        data.count(EVIDENCE_COUNT, matches.len());
        data.count(UNMATCHED_COUNT, matches.iter().filter(|nodes| nodes.is_none()).count());
        let mut reference = Reference {
            answers: vec![Answer::new(&gold.answer)],
            evidence: matches.into_iter().flatten().flatten().copied().sorted().dedup().collect(),
            ..Reference::default()
        };
        reference.set_detail(GOLD_DETAIL, &gold)?;
        Ok(reference)
    };
    let example = |question: Question| {
        let id = question.question_id;
        let references: Result<_> = question.answers.into_iter().map(&mut reference).collect();
        let references = references.with_context(|| format!("question {id}"))?;
        Ok(Example::new(id, document.clone(), Some(question.question), references))
    };
    questions.into_iter().map(example).collect()
}

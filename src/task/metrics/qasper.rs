//! The official QASPER metric.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::text::{f1, word_f1};
use crate::data::dataset::qasper::{AnswerKind, FIGURE_MARK, Gold};

pub(crate) struct Predicted {
    pub answer: String,
    pub evidence: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Scores {
    #[serde(rename = "Answer F1")]
    pub answer_f1: f64,
    #[serde(rename = "Answer F1 by type")]
    by_kind: BTreeMap<AnswerKind, f64>,
    #[serde(rename = "Evidence F1")]
    pub evidence_f1: f64,
    #[serde(rename = "Missing predictions")]
    missing: usize,
}

/// Each case is a question's prediction, if there is one, and its annotations.
pub(crate) fn score(cases: &[(Option<&Predicted>, Vec<Gold>)], text_evidence_only: bool) -> Scores {
    let (mut answers, mut evidence_sum) = (Vec::new(), 0.0);
    for (predicted, golds) in cases {
        let Some(predicted) = predicted else { continue };
        let scored = golds.iter().map(|gold| (gold.kind, word_f1(&predicted.answer, &gold.answer)));
        // On a tie the first annotation decides the answer's type, as in the official script.
        answers.extend(scored.min_by(|a, b| b.1.total_cmp(&a.1)));
        let against = |gold: &Gold| {
            let kept = gold
                .evidence
                .iter()
                .filter(|text| !(text_evidence_only && text.contains(FIGURE_MARK)));
            evidence_f1(&predicted.evidence, &kept.collect_vec())
        };
        evidence_sum += golds.iter().map(against).fold(0.0, f64::max);
    }
    let mean = |sum: f64, count: usize| if count == 0 { 0.0 } else { sum / count as f64 };
    let sum =
        |answers: &[(AnswerKind, f64)]| answers.iter().fold(0.0, |sum, (_, score)| sum + score);
    let by_kind =
        [AnswerKind::Extractive, AnswerKind::Abstractive, AnswerKind::Boolean, AnswerKind::None]
            .map(|kind| {
                let of_kind =
                    answers.iter().copied().filter(|(other, _)| *other == kind).collect_vec();
                (kind, mean(sum(&of_kind), of_kind.len()))
            });
    Scores {
        answer_f1: mean(sum(&answers), cases.len()),
        by_kind: by_kind.into(),
        evidence_f1: mean(evidence_sum, cases.len()),
        missing: cases.iter().filter(|(predicted, _)| predicted.is_none()).count(),
    }
}

/// As in the official script, the overlap ignores duplicates but the lengths count them.
fn evidence_f1(predicted: &[String], gold: &[&String]) -> f64 {
    if predicted.is_empty() && gold.is_empty() {
        return 1.0;
    }
    f1(
        predicted.iter().unique().filter(|text| gold.contains(text)).count(),
        predicted.len(),
        gold.len(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strings(texts: &[&str]) -> Vec<String> {
        texts.iter().map(|text| text.to_string()).collect()
    }

    fn gold(answer: &str, kind: AnswerKind, evidence: &[&str]) -> Gold {
        Gold { answer: answer.into(), kind, evidence: strings(evidence) }
    }

    fn predicted(answer: &str, evidence: &[&str]) -> Predicted {
        Predicted { answer: answer.into(), evidence: strings(evidence) }
    }

    #[test]
    fn answer_and_evidence_each_take_their_best_annotation() {
        let golds = vec![
            gold("Yes", AnswerKind::Boolean, &["p"]),
            gold("Unanswerable", AnswerKind::None, &[]),
        ];
        let scores = score(&[(Some(&predicted("yes.", &[])), golds)], false);
        assert_eq!((scores.answer_f1, scores.evidence_f1), (1.0, 1.0));
        assert_eq!(scores.by_kind.into_values().collect_vec(), [0.0, 0.0, 1.0, 0.0]);
    }

    #[test]
    fn a_missing_prediction_scores_zero_but_not_by_type() {
        let golds = || {
            vec![gold("x", AnswerKind::Abstractive, &[]), gold("x", AnswerKind::Extractive, &[])]
        };
        let scores = score(&[(Some(&predicted("x", &[])), golds()), (None, golds())], false);
        assert_eq!((scores.answer_f1, scores.evidence_f1, scores.missing), (0.5, 0.5, 1));
        assert_eq!(scores.by_kind.into_values().collect_vec(), [0.0, 1.0, 0.0, 0.0]);
    }

    #[test]
    fn figures_count_unless_left_out() {
        let prediction = predicted("", &["p"]);
        let cases = [(
            Some(&prediction),
            vec![gold("x", AnswerKind::Extractive, &["p", "FLOAT SELECTED: Table 1"])],
        )];
        assert_eq!(
            [false, true].map(|text_only| score(&cases, text_only).evidence_f1),
            [2.0 / 3.0, 1.0]
        );
    }

    #[test]
    fn evidence_is_exact_and_duplicates_lengthen_it() {
        // Precision 1/3, recall 1.
        assert_eq!(evidence_f1(&strings(&["p", "p", "P"]), &[&"p".to_owned()]), 0.5);
        assert_eq!(evidence_f1(&strings(&["p"]), &[]), 0.0);
    }
}

//! ConditionalQA's official metric, and an F1 of evidence, which the official script lacks.

use std::collections::HashSet;

use pathfinding::kuhn_munkres::kuhn_munkres;
use pathfinding::matrix::Matrix;

use super::text::{self, Tokenize, Words};
use crate::data::dataset::Answer;

/// The assignment solver takes integers. This scale keeps twelve digits, and sums far from
/// overflow.
const PRECISION: f64 = 1e12;

/// Exact match and F1 of the answers, each alone and then times the F1 of its conditions.
pub(crate) type Scores = [f64; 4];

/// A run's names for [`Scores`].
pub(crate) const NAMES: [&str; 4] = ["answer_em", "answer_f1", "conditional_em", "conditional_f1"];
/// The official script's names for [`Scores`].
pub(crate) const OFFICIAL_NAMES: [&str; 4] =
    ["EM", "F1", "EM_with_conditions", "F1_with_conditions"];

/// The scores of one question, with the official script's normalisation.
pub(crate) fn score(predicted: &[Answer], gold: &[Answer]) -> Scores {
    score_with(Words::squad, predicted, gold)
}

/// The F1 of one question's evidence. As in QASPER, selecting nothing is right if there is none.
pub(crate) fn evidence_f1(predicted: &HashSet<&str>, gold: &HashSet<&str>) -> f64 {
    if predicted.is_empty() && gold.is_empty() {
        return 1.0;
    }
    text::f1(predicted.intersection(gold).count(), predicted.len(), gold.len())
}

/// Each of the four scores takes its own best one-to-one matching of answers.
pub(crate) fn score_with(tokenize: Tokenize, predicted: &[Answer], gold: &[Answer]) -> Scores {
    if gold.is_empty() {
        return [f64::from(predicted.is_empty()); 4];
    }
    let (nothing, columns) = (Answer::new(""), predicted.len().max(gold.len()));
    let padded = predicted.iter().chain(std::iter::repeat(&nothing)).take(columns);
    let predicted: Vec<_> = padded.map(|answer| TokenizedAnswer::new(answer, tokenize)).collect();
    let gold: Vec<_> = gold.iter().map(|answer| TokenizedAnswer::new(answer, tokenize)).collect();
    let pairs =
        Matrix::from_fn(gold.len(), columns, |(row, column)| predicted[column].against(&gold[row]));
    let penalty = (1.0 - columns as f64 / gold.len() as f64).exp();
    std::array::from_fn(|score| {
        let weights =
            Matrix::from_fn(gold.len(), columns, |cell| (pairs[cell][score] * PRECISION) as i64);
        let matched = kuhn_munkres(&weights).1.into_iter().enumerate();
        matched.map(|cell| pairs[cell][score]).sum::<f64>() / gold.len() as f64 * penalty
    })
}

/// The official groups that a question with these answers is in, besides `total`.
pub(crate) fn groups(gold: &[Answer]) -> [(&'static str, bool); 3] {
    let is_yes_no = gold.iter().any(|answer| answer.text == "yes" || answer.text == "no");
    [
        ("yesno", is_yes_no),
        ("extractive", !is_yes_no && !gold.is_empty()),
        ("conditional", gold.iter().any(|answer| !answer.conditions.is_empty())),
    ]
}

/// `None` if there are no questions.
pub(crate) fn mean(questions: impl Iterator<Item = Scores>) -> Option<Scores> {
    let questions: Vec<_> = questions.collect();
    let mean = |score: usize| {
        questions.iter().map(|scores| scores[score]).sum::<f64>() / questions.len() as f64
    };
    (!questions.is_empty()).then(|| std::array::from_fn(mean))
}

struct TokenizedAnswer<'a> {
    words: Words,
    conditions: HashSet<&'a String>,
}

impl<'a> TokenizedAnswer<'a> {
    fn new(answer: &'a Answer, tokenize: Tokenize) -> Self {
        Self { words: tokenize(&answer.text), conditions: answer.conditions.iter().collect() }
    }

    fn against(&self, gold: &Self) -> Scores {
        let is_exact = self.words == gold.words;
        let f1 = if is_exact { 1.0 } else { self.words.f1(&gold.words) };
        let conditions = if self.conditions == gold.conditions {
            1.0
        } else {
            let common = self.conditions.intersection(&gold.conditions).count();
            text::f1(common, self.conditions.len(), gold.conditions.len())
        };
        [f64::from(is_exact), f1, f64::from(is_exact) * conditions, f1 * conditions]
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded_cases;

    /// `text|condition|condition`
    fn answers(written: &[&str]) -> Vec<Answer> {
        let answer = |written: &&str| {
            let mut parts = written.split('|').map(String::from);
            Answer { text: parts.next().unwrap(), conditions: parts.collect(), score: None }
        };
        written.iter().map(answer).collect()
    }

    #[track_caller]
    fn check(predicted: &[&str], gold: &[&str], expected: Scores) {
        let scores = score(&answers(predicted), &answers(gold));
        assert!(scores.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12), "{scores:?}");
    }

    #[test]
    fn an_unanswerable_question_wants_no_answer() {
        check(&[], &[], [1.0; 4]);
        check(&[""], &[], [0.0; 4]);
        check(&[], &["yes"], [0.0; 4]);
    }

    #[test]
    fn answers_are_normalised_and_two_empty_ones_agree() {
        check(&["The  Council!"], &["council"], [1.0; 4]);
        check(&["local council office"], &["your council"], [0.0, 0.4, 0.0, 0.4]);
        check(&["council local"], &["local council"], [0.0, 1.0, 0.0, 1.0]);
        // The padding is empty, and so is "the".
        check(&[], &["the"], [1.0; 4]);
    }

    #[test]
    fn conditions_are_sets_of_exact_strings_and_multiply_both_scores() {
        check(&["yes|a|b|b"], &["yes|b|a"], [1.0; 4]);
        check(&["yes|a"], &["yes"], [1.0, 1.0, 0.0, 0.0]);
        check(&["yes"], &["yes|a"], [1.0, 1.0, 0.0, 0.0]);
        check(&["yes|<p>A</p>"], &["yes|<p>a</p>"], [1.0, 1.0, 0.0, 0.0]);
        check(&["yes|a"], &["yes|a|b|c"], [1.0, 1.0, 0.5, 0.5]);
        check(&["two weeks|a"], &["two days|a|b|c"], [0.0, 0.5, 0.0, 0.25]);
    }

    #[test]
    fn missing_answers_score_nothing_and_extra_ones_cost() {
        check(&["no"], &["yes", "no"], [0.5; 4]);
        check(&["no", "yes"], &["yes"], [(-1.0f64).exp(); 4]);
        check(&["x", "no", "yes"], &["yes", "no"], [(-0.5f64).exp(); 4]);
    }

    #[test]
    fn each_score_takes_its_own_matching() {
        // By text, each matches its equal; by conditions, the other one, with an F1 of 1/2.
        check(&["x y|b", "x z|a"], &["x y|a", "x z|b"], [1.0, 1.0, 0.0, 0.5]);
    }

    #[test]
    fn groups_follow_the_gold_answers() {
        let names = |gold: &[&str]| {
            groups(&answers(gold))
                .into_iter()
                .filter(|group| group.1)
                .map(|group| group.0)
                .join(" ")
        };
        assert_eq!(names(&[]), "");
        assert_eq!(names(&["a week", "no|a"]), "yesno conditional");
        assert_eq!(names(&["Yes"]), "extractive");
    }

    #[test]
    fn fifty_answers_need_no_fifty_factorial_orders() {
        let many = (0..50).map(|number| format!("answer {number}")).collect_vec();
        let many = many.iter().map(String::as_str).collect_vec();
        check(
            &many,
            &["answer 49", "answer 7", "answer 20", "answer 0", "answer 33"],
            [(-9.0f64).exp(); 4],
        );
        check(&many, &many.iter().copied().rev().collect_vec(), [1.0; 4]);
    }

    fn some_answers(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Answer>> {
        let answer = ("[xyz]( [xyz]){0,2}", prop::collection::vec("[pq]", 0..3));
        prop::collection::vec(
            answer.prop_map(|(text, conditions)| Answer { text, conditions, score: None }),
            count,
        )
    }

    proptest! {
        #![proptest_config(seeded_cases(100))]

        #[test]
        fn the_solver_finds_the_best_of_all_orders(predicted in some_answers(3..6), gold in some_answers(1..4)) {
            let penalty = (1.0 - predicted.len() as f64 / gold.len() as f64).exp();
            for (index, solved) in score(&predicted, &gold).into_iter().enumerate() {
                let total = |order: Vec<&Answer>| -> f64 {
                    order.iter().zip(&gold).map(|(one, other)| TokenizedAnswer::new(one, Words::squad).against(&TokenizedAnswer::new(other, Words::squad))[index]).sum()
                };
                let best = predicted.iter().permutations(gold.len()).map(total).fold(0.0, f64::max);
                prop_assert!((solved - best / gold.len() as f64 * penalty).abs() < 1e-9);
            }
        }
    }
}

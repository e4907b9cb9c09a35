//! The structure paper's two Evidence Inference scores.

use std::collections::HashSet;
use std::hash::Hash;

use crate::task::Tally;

/// The macro F1 over all `classes`. Each case is a predicted class and the annotators' classes.
///
/// The gold label is the prediction if any annotator chose it, and else the first annotator's.
/// A missing prediction misses that label. A case without labels is skipped.
pub(crate) fn classification_f1(cases: &[(Option<usize>, Vec<usize>)], classes: usize) -> Tally {
    let judged = cases.iter().filter_map(|(predicted, labels)| {
        let gold = predicted.filter(|class| labels.contains(class)).or(labels.first().copied())?;
        Some((*predicted, gold))
    });
    let f1_of = |class| {
        let counts = judged.clone().map(|(predicted, gold)| {
            let (is_predicted, is_gold) = (predicted == Some(class), gold == class);
            Counts {
                hits: (is_predicted && is_gold).into(),
                errors: (is_predicted != is_gold).into(),
            }
        });
        pooled_f1(counts)
    };
    Tally((0..classes).map(f1_of).flat_map(|tally| tally.0).collect())
}

/// The micro F1 of evidence. Each case is the predicted nodes and each annotator's nodes.
///
/// A case counts against the annotator with the fewest false positives and negatives, or on a tie
/// the first. Predicting nothing where nothing is marked earns nothing.
pub(crate) fn evidence_f1<T: Eq + Hash>(cases: &[(Vec<T>, Vec<Vec<T>>)]) -> Tally {
    pooled_f1(cases.iter().filter_map(|(predicted, annotations)| {
        let predicted: HashSet<_> = predicted.iter().collect();
        let counts = annotations.iter().map(|gold| {
            let gold: HashSet<_> = gold.iter().collect();
            let hits = predicted.intersection(&gold).count();
            Counts { hits, errors: predicted.symmetric_difference(&gold).count() }
        });
        counts.min_by_key(|counts| counts.errors)
    }))
}

struct Counts {
    /// True positives.
    hits: usize,
    /// False positives and false negatives, which F1 weighs alike.
    errors: usize,
}

fn pooled_f1(counts: impl Iterator<Item = Counts>) -> Tally {
    let (hits, errors) =
        counts.fold((0, 0), |(hits, errors), case| (hits + case.hits, errors + case.errors));
    Tally::ratio(2 * hits, 2 * hits + errors)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_annotators_label_is_right_and_else_the_first_is_gold() {
        let cases = [
            (Some(0), vec![1, 0]), // a hit for 0
            (Some(0), vec![1, 2]), // an error for 0 and for 1
            (Some(1), vec![1]),    // a hit for 1
            (None, vec![1, 2]),    // an error for 1
            (Some(2), vec![2]),    // a hit for 2
        ];
        let expected = (2.0 / 3.0 + 2.0 / 4.0 + 1.0) / 3.0;
        assert!((classification_f1(&cases, 3).value() - expected).abs() < 1e-12);
    }

    #[test]
    fn a_class_that_never_occurs_scores_zero() {
        assert_eq!(classification_f1(&[(Some(1), vec![1])], 3).value(), 1.0 / 3.0);
        assert_eq!(classification_f1(&[], 3).value(), 0.0);
    }

    #[test]
    fn evidence_counts_are_pooled_over_prompts() {
        let cases = [
            (vec![1, 2, 2], vec![vec![3], vec![1, 2, 4]]), // 2 hits, 1 error
            (vec![], vec![vec![5, 6]]),                    // 2 errors
            (vec![], vec![vec![]]),
        ];
        assert_eq!(evidence_f1(&cases).value(), 4.0 / 7.0);
        assert_eq!(evidence_f1(&cases[2..]).value(), 0.0);
    }

    #[test]
    fn the_annotation_with_the_fewest_errors_counts_and_the_first_of_equals() {
        assert_eq!(evidence_f1(&[(vec![1], vec![vec![1, 2, 3], vec![]])]).value(), 0.0);
        assert_eq!(evidence_f1(&[(vec![1], vec![vec![], vec![1, 2]])]).value(), 0.0);
        assert_eq!(evidence_f1(&[(vec![1], vec![vec![1, 2], vec![]])]).value(), 2.0 / 3.0);
    }
}

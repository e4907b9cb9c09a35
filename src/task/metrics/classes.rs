//! Scores of labels, as scikit-learn computes them.

use super::evidence_inference::classification_f1;
use crate::task::{Tallies, Tally};

/// Each case is a predicted class, if there is one, and the classes that count as right.
pub(crate) fn single_label(cases: &[(Option<usize>, Vec<usize>)], classes: usize) -> Tallies {
    if cases.is_empty() {
        return Tallies::new();
    }
    let hits = cases.iter().filter(|(own, gold)| own.is_some_and(|class| gold.contains(&class)));
    Tallies::from([
        ("classification_f1".to_owned(), classification_f1(cases, classes)),
        ("accuracy".to_owned(), Tally::ratio(hits.count(), cases.len())),
    ])
}

/// Each case is the predicted classes and the gold ones.
pub(crate) fn multi_label(cases: &[[Vec<usize>; 2]], classes: usize) -> Tallies {
    if cases.is_empty() {
        return Tallies::new();
    }
    let mut ratios = vec![[0.0; 2]; classes];
    for [predicted, gold] in cases {
        predicted.iter().chain(gold).for_each(|&class| ratios[class][1] += 1.0);
        gold.iter().filter(|it| predicted.contains(it)).for_each(|&class| ratios[class][0] += 2.0);
    }
    let pooled = [0, 1].map(|side| ratios.iter().map(|ratio| ratio[side]).sum());
    Tallies::from([
        ("micro_f1".to_owned(), Tally(vec![pooled])),
        ("classification_f1".to_owned(), Tally(ratios)),
    ])
}

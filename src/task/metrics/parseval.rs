//! The original Parseval (Morey et al., 2017): the inner nodes of binary trees, each with the
//! nuclearity and relation between its two children.

use std::collections::HashMap;

use crate::document::discourse::DiscourseTree;
use crate::task::Tally;

/// The micro F1 of spans, of spans with their nuclearity, and of spans with their relation, over
/// pairs of a predicted and a gold tree.
pub(crate) fn tally(pairs: &[[DiscourseTree; 2]]) -> [Tally; 3] {
    let (mut hits, mut joins) = ([0; 3], 0);
    for [predicted, gold] in pairs {
        joins += predicted.joins().len() + gold.joins().len();
        let by_span: HashMap<_, _> =
            gold.joins().iter().map(|join| ((join.start, join.end), join)).collect();
        for join in predicted.joins() {
            if let Some(gold) = by_span.get(&(join.start, join.end)) {
                hits[0] += 1;
                hits[1] += usize::from(join.nuclearity == gold.nuclearity);
                hits[2] += usize::from(join.relation == gold.relation);
            }
        }
    }
    hits.map(|hits| Tally::ratio(2 * hits, joins))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::discourse::Nuclearity::{NN, NS};
    use crate::document::discourse::Relation::{Cause, Joint};
    use crate::document::discourse::{Join, Relation};

    #[test]
    fn spans_are_pooled_over_documents_and_labels_count_only_on_right_spans() {
        let join = |[start, split, end]: [usize; 3], nuclearity, relation| Join {
            start,
            split,
            end,
            nuclearity,
            relation,
        };
        let gold = vec![
            join([0, 2, 4], NS, Joint),
            join([0, 1, 2], NN, Joint),
            join([2, 3, 4], NS, Cause),
        ];
        let chain =
            |leaves, relation: Relation| DiscourseTree::right_branching(leaves, NN, relation);
        // The chain has 0..4 (with the right relation) and 2..4 (with neither label), but not 0..2.
        let pairs = [
            [chain(4, Joint), DiscourseTree::new(gold).unwrap()],
            [chain(2, Joint), chain(2, Joint)],
        ];
        assert_eq!(tally(&pairs).map(|tally| tally.value()), [3.0 / 4.0, 1.0 / 4.0, 2.0 / 4.0]);
    }
}

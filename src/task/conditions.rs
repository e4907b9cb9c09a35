//! Aligns generated conditions with the document's nodes, since the metric compares exact strings.

use std::cell::LazyCell;

use itertools::Itertools;

use super::metrics::text::{Tokenize, Words};
use crate::data::dataset::Answer;
use crate::document::{Document, Node};

/// Replaces each condition by the node with the best word F1, as `quote` spells it. Conditions that
/// share no word with any node are dropped, and so are repeats of a condition or of a whole answer.
pub(super) fn align(
    answers: &[Answer],
    document: &Document,
    quote: fn(&Node) -> &str,
    tokenize: Tokenize,
) -> Vec<Answer> {
    let nodes = LazyCell::new(|| {
        let nodes = document.reading_order()[1..].iter().map(|&id| document.node(id));
        nodes.map(|node| (node, tokenize(node.text()))).collect_vec()
    });
    let nearest = |condition: &String| {
        // An exact quotation, which is the usual case, spares splitting the document into words.
        let mut all = document.reading_order()[1..].iter().map(|&id| document.node(id));
        if let Some(node) = all.find(|node| node.text() == condition && !node.is_heading()) {
            return Some(quote(node).to_owned()).filter(|_| !condition.is_empty());
        }
        let words = tokenize(condition);
        // Ties go to the identical text, then to a node that is no heading, then to the first node.
        let rank = |(node, own): &(&Node, Words)| {
            (words.f1(own), node.text() == condition, !node.is_heading())
        };
        let ranked =
            nodes.iter().map(|entry| (rank(entry), entry.0)).filter(|((f1, ..), _)| *f1 > 0.0);
        ranked
            .reduce(|best, next| if next.0 > best.0 { next } else { best })
            .map(|(_, node)| quote(node).to_owned())
    };
    let align_answer = |answer: &Answer| Answer {
        score: answer.score,
        text: answer.text.clone(),
        conditions: answer.conditions.iter().filter_map(nearest).unique().collect(),
    };
    let key = |answer: &Answer| {
        (tokenize(&answer.text), answer.conditions.iter().cloned().sorted().collect_vec())
    };
    answers.iter().map(align_answer).unique_by(key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::Outline;

    #[test]
    fn answers_that_differ_in_a_number_are_no_repeats() {
        let answers = ["1.5 m", "15 m", "-15 m"].map(Answer::new);
        let document = Outline::new("d", "").finish().unwrap();
        assert_eq!(align(&answers, &document, Node::text, Words::of), answers);
    }

    #[test]
    fn conditions_become_the_nearest_nodes_and_repeats_go() {
        let mut outline = Outline::new("d", "Over 18");
        outline.heading(1, "You are a Resident");
        outline.block("li", "you are a resident.");
        outline.block("p", "You must be 18 or over.");
        let answer = |text: &str, conditions: &[&str]| Answer {
            score: None,
            text: text.to_owned(),
            conditions: conditions.iter().map(|text| text.to_string()).collect(),
        };
        let generated = [
            answer("yes", &["over 18", "you are resident", "must be 18", "owls"]),
            answer("Yes.", &["resident", "18"]),
            answer("yes", &["You are a Resident"]),
        ];
        assert_eq!(
            align(&generated, &outline.finish().unwrap(), Node::text, Words::of),
            [
                answer("yes", &["You must be 18 or over.", "you are a resident."]),
                answer("yes", &["You are a Resident"])
            ]
        );
    }
}

//! Finds the nodes that hold a piece of evidence, whose text differs a little from the XML's.

use itertools::Itertools;

use crate::document::{Document, NodeId};

/// Evidence may differ from a node's text by one edit per this many characters of evidence.
const CHARACTERS_PER_EDIT: usize = 20;

/// The text of each node of a document, in lower case.
pub(super) struct Matcher(Vec<(NodeId, String)>);

impl Matcher {
    pub fn new(document: &Document) -> Self {
        let nodes = document.reading_order().iter();
        Self(nodes.map(|&id| (id, document.node(id).text().to_lowercase())).collect())
    }

    /// Every node that matches, headings too. Blank evidence matches none.
    pub fn nodes_holding(&self, evidence: &str) -> Vec<NodeId> {
        if evidence.trim().is_empty() {
            return Vec::new();
        }
        let pattern =
            Pattern::new(&evidence.to_lowercase(), evidence.chars().count() / CHARACTERS_PER_EDIT);
        self.0.iter().filter(|(_, text)| pattern.occurs_in(text)).map(|&(id, _)| id).collect()
    }
}

struct Pattern {
    characters: Vec<char>,
    max_edits: usize,
    /// The pattern cut into `max_edits + 1` parts. Any match contains one exactly, which is a fast filter.
    parts: Vec<String>,
}

impl Pattern {
    fn new(text: &str, max_edits: usize) -> Self {
        let characters = text.chars().collect_vec();
        let cuts = (0..=max_edits + 1).map(|part| part * characters.len() / (max_edits + 1));
        let parts = cuts
            .tuple_windows()
            .map(|(start, end)| characters[start..end].iter().collect())
            .collect();
        Self { characters, max_edits, parts }
    }

    /// Whether some substring of `text` is within Levenshtein distance `max_edits`.
    fn occurs_in(&self, text: &str) -> bool {
        self.parts.iter().any(|part| text.contains(part.as_str())) && self.aligns_within(text)
    }

    /// Sellers' algorithm with Ukkonen's cut-off.
    fn aligns_within(&self, text: &str) -> bool {
        let length = self.characters.len();
        // The fewest edits that turn each prefix of the pattern into text that ends here.
        let mut edits = (0..=length).collect_vec();
        // The longest prefix within `max_edits`. It grows by at most one per character of text.
        let mut reach = self.max_edits.min(length);
        for character in text.chars() {
            if reach == length {
                break;
            }
            reach += 1;
            let mut diagonal = 0;
            for prefix in 1..=reach {
                let replaced = diagonal + usize::from(self.characters[prefix - 1] != character);
                diagonal = edits[prefix];
                edits[prefix] = replaced.min(edits[prefix] + 1).min(edits[prefix - 1] + 1);
            }
            while edits[reach] > self.max_edits {
                reach -= 1;
            }
        }
        reach == length
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::document::{DocumentBuilder, kind};

    fn least_distance_to_a_substring(pattern: &str, text: &str) -> usize {
        let cuts = text.char_indices().map(|(offset, _)| offset).chain([text.len()]).collect_vec();
        let ranges = cuts.iter().cartesian_product(&cuts).filter(|(start, end)| start <= end);
        ranges.map(|(&start, &end)| strsim::levenshtein(pattern, &text[start..end])).min().unwrap()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded_cases(200))]

        #[test]
        fn a_pattern_occurs_from_its_least_distance_on(pattern in "[abé]{0,12}", text in "[abcé]{0,24}") {
            let least = least_distance_to_a_substring(&pattern, &text);
            for max_edits in 0..14 {
                prop_assert_eq!(Pattern::new(&pattern, max_edits).occurs_in(&text), max_edits >= least);
            }
        }
    }

    #[test]
    fn twenty_characters_earn_one_edit_in_any_letter_case() {
        let mut builder = DocumentBuilder::new("d", "Pain fell by a third.");
        let root = builder.root();
        let paragraph =
            builder.push(root, kind::PARAGRAPH, "We saw that pain fell by a third, too.");
        let matcher = Matcher::new(&builder.finish().unwrap());
        assert_eq!(matcher.nodes_holding("PAIN FELL BY A THIRÐ"), [root, paragraph]);
        assert_eq!(matcher.nodes_holding("AIN FELL BY A THIRÐ"), []);
        assert_eq!(matcher.nodes_holding("that pain"), [paragraph]);
        assert_eq!(matcher.nodes_holding(" "), []);
    }
}

//! Finds the nodes that a person means by a quotation.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use anyhow::{bail, ensure};
use itertools::Itertools;
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use crate::Result;
use crate::document::{Document, NodeId};
use crate::support::wording::excerpt;

/// A document, prepared for all the quotations of it.
pub(super) struct Quotable {
    document: Arc<Document>,
    /// Made for the first quotation that is neither an id nor a node's exact text.
    bare: OnceCell<BareText>,
}

/// The bare texts of all nodes, end to end.
struct BareText {
    all: String,
    /// Where each node's text is. None is empty.
    nodes: Vec<(NodeId, Range<usize>)>,
}

impl Quotable {
    pub fn new(document: Arc<Document>) -> Self {
        Self { document, bare: OnceCell::new() }
    }

    pub fn text(&self, id: NodeId) -> &str {
        self.document.node(id).text()
    }

    /// The nodes of all `quotes`, each once.
    pub fn find_all(&self, quotes: &[String]) -> Result<Vec<NodeId>> {
        let (document, mut found) = (&self.document, Vec::new());
        for quote in quotes.iter().unique() {
            let is_content =
                |&id: &NodeId| id != document.root() && !document.node(id).is_heading();
            let content = self.find(quote)?.into_iter().filter(is_content).collect_vec();
            ensure!(
                !content.is_empty(),
                "\"{}\" is a heading of {}; quote what stands under it",
                excerpt(quote),
                document.id()
            );
            found.extend(content);
        }
        Ok(found.into_iter().unique().collect())
    }

    /// By id or exact text; or else every node with the same bare text; or else those that its one
    /// match runs through.
    fn find(&self, quote: &str) -> Result<Vec<NodeId>> {
        let (document, quote) = (&self.document, quote.trim());
        let is_exact = |&id: &NodeId| [document.node(id).id(), self.text(id)].contains(&quote);
        let exact = document.reading_order().iter().copied().filter(is_exact).collect_vec();
        if !exact.is_empty() {
            return Ok(exact);
        }
        let (text, wanted) = (self.bare.get_or_init(|| BareText::of(document)), bare(quote));
        let alike =
            text.by_node().filter(|(_, own)| *own == wanted).map(|(id, _)| id).collect_vec();
        if !alike.is_empty() {
            return Ok(alike);
        }
        match &text.places_of(&wanted)[..] {
            [place] => Ok(text.nodes[place.clone()].iter().map(|(id, _)| *id).collect()),
            [] => {
                let hint = text
                    .nearest(&wanted)
                    .map(|id| format!("; the nearest text is \"{}\"", excerpt(self.text(id))));
                bail!(
                    "\"{}\" is not in {}{}",
                    excerpt(quote),
                    document.id(),
                    hint.unwrap_or_default()
                )
            }
            places => bail!(
                "\"{}\" is in {} places of {}; quote more of it",
                excerpt(quote),
                places.len(),
                document.id()
            ),
        }
    }
}

impl BareText {
    fn of(document: &Document) -> Self {
        let (mut all, mut nodes) = (String::new(), Vec::new());
        for &id in document.reading_order() {
            let start = all.len();
            all += &bare(document.node(id).text());
            nodes.extend((start < all.len()).then_some((id, start..all.len())));
        }
        Self { all, nodes }
    }

    fn by_node(&self) -> impl Iterator<Item = (NodeId, &str)> {
        self.nodes.iter().map(|(id, range)| (*id, &self.all[range.clone()]))
    }

    /// Each run of `nodes` that a match goes through.
    fn places_of(&self, wanted: &str) -> Vec<Range<usize>> {
        let node_at = |offset| self.nodes.partition_point(|(_, range)| range.end <= offset);
        let matches = self.all.match_indices(wanted).take_while(|_| !wanted.is_empty());
        matches
            .map(|(start, _)| node_at(start)..node_at(start + wanted.len() - 1) + 1)
            .dedup()
            .collect()
    }

    /// The shortest of the nodes that hold the most pieces of `wanted`, if that is over a third.
    /// A quotation may be a small part of its node.
    fn nearest(&self, wanted: &str) -> Option<NodeId> {
        const PIECE_CHARACTERS: usize = 4;
        const MOST_PIECES: usize = 250;
        let chunks = wanted.chars().chunks(PIECE_CHARACTERS);
        let pieces = chunks.into_iter().take(MOST_PIECES).map(String::from_iter).collect_vec();
        let held = |own: &str| pieces.iter().filter(|&piece| own.contains(piece)).count();
        let ranked = self.by_node().map(|(id, own)| (held(own), Reverse(own.len()), id));
        ranked.max().filter(|&(held, ..)| 3 * held > pieces.len()).map(|(.., id)| id)
    }
}

/// Words and numbers only, so that marks, quotes and line breaks copied from a source do not matter.
fn bare(text: &str) -> String {
    static PIECE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\d+(?:[.,]\d+)+|[\p{L}\p{M}\p{N}]").expect("a valid pattern")
    });
    PIECE
        .find_iter(&text.nfc().collect::<String>().to_lowercase())
        .map(|piece| piece.as_str())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotation_is_an_id_a_whole_node_a_part_of_one_or_several() {
        let texts =
            ["Unplug it first.", "Then wipe it | dry", "Unplug it", "Unplug it", "It’s 2 kg."];
        let document = Arc::new(Document::of_paragraphs("d", &texts).unwrap());
        let quotable = Quotable::new(document.clone());
        let find = |quote: &str| {
            let found =
                quotable.find_all(&[quote.to_owned()]).map_err(|error| error.to_string())?;
            Ok::<_, String>(found.iter().map(|&id| document.node(id).id()).join(" "))
        };
        for (quote, expected) in [
            ("d_2", "d_2"),
            ("**UNPLUG** it", "d_3 d_4"),
            ("it's 2kg", "d_5"),
            ("wipe", "d_2"),
            ("first.\n\nThen", "d_1 d_2"),
        ] {
            assert_eq!(find(quote).unwrap(), expected);
        }
        assert_eq!(find("plug").unwrap_err(), "\"plug\" is in 3 places of d; quote more of it");
        assert!(
            find("Then wash it dry")
                .unwrap_err()
                .ends_with("the nearest text is \"Then wipe it | dry\"")
        );
        assert!(find("…").is_err());
    }

    #[test]
    fn a_misquoted_part_of_a_long_node_points_at_that_node() {
        let filler = "Keep the cord away from heat, oil and sharp edges. ".repeat(8);
        let texts = ["Warranty terms", &format!("Notes. {filler}The warranty lasts two years.")];
        let quotable = Quotable::new(Arc::new(Document::of_paragraphs("d", &texts).unwrap()));
        let error = |quote: &str| quotable.find_all(&[quote.to_owned()]).unwrap_err().to_string();
        assert!(error("The warranty lasts 2 years").contains("the nearest text is \"Notes."));
        assert_eq!(error("Quux or zebra"), "\"Quux or zebra\" is not in d");
    }

    #[test]
    fn numbers_keep_their_points_and_headings_are_no_evidence() {
        let mut outline = crate::document::Outline::new("d", "");
        outline.heading(1, "Size");
        let rows =
            ["A | 15 l", "A | 1.5 l", "Any size fits."].map(|text| outline.block("tr", text));
        let quotable = Quotable::new(Arc::new(outline.finish().unwrap()));
        let find = |quote: &str| quotable.find_all(&[quote.to_owned()]);
        assert_eq!(find("| A | 1.5 l |").unwrap(), [rows[1]]);
        assert_eq!(find("## Size\n\n| A | 15 l |").unwrap(), [rows[0]]);
        assert!(find("size").unwrap_err().to_string().contains("is a heading"));
    }
}

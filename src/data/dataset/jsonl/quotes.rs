//! Finds the nodes that a person means by a quotation.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{bail, ensure};
use itertools::Itertools;
use regex::regex;

use crate::Result;
use crate::document::{Document, NodeId};
use crate::support::lexer::{self, Kind, Lexeme};
use crate::support::wording::excerpt;

/// How much of the text after a word's start the index sorts by. The bound keeps sorting fast in a
/// document that repeats itself.
const KEY_BYTES: usize = 1024;

/// A document, indexed once for all the quotations of it.
pub(super) struct QuoteIndex {
    document: Arc<Document>,
    /// The nodes sorted by id, and sorted by text.
    sorted: OnceCell<[Vec<NodeId>; 2]>,
    /// Built lazily, for the first quotation that is neither an id nor a node's exact text.
    normalised: OnceCell<NormalisedText>,
    /// The index of the document without the numbers of its list items, which people often leave
    /// out of a quotation.
    unnumbered: OnceCell<Option<Box<Self>>>,
}

/// The normalised texts of all nodes, concatenated.
struct NormalisedText {
    all: String,
    /// The range of each node's text in `all`. Nodes without words are left out.
    nodes: Vec<(NodeId, Range<usize>)>,
    /// `nodes`, sorted by their text.
    sorted_nodes: Vec<(NodeId, Range<usize>)>,
    /// The offsets at which words start, and the end of the text.
    boundaries: Vec<usize>,
    /// `boundaries`, sorted by the text that follows them: a suffix array of the words.
    suffixes: Vec<usize>,
}

impl QuoteIndex {
    pub fn new(document: Arc<Document>) -> Self {
        Self {
            document,
            sorted: OnceCell::new(),
            normalised: OnceCell::new(),
            unnumbered: OnceCell::new(),
        }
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

    /// The nodes of one quotation, which may be headings.
    pub fn find(&self, quote: &str) -> Result<Vec<NodeId>> {
        let unnumbered = self.unnumbered.get_or_init(|| {
            Some(Box::new(Self::new(Arc::new(self.document.without_item_numbers()?))))
        });
        let found = unnumbered.as_ref().and_then(|index| index.search(quote).ok());
        found.map_or_else(|| self.search(quote), Ok)
    }

    /// The nodes whose id or exact text is `quote`; or else those with the same normalised text; or
    /// else the nodes that the quotation's only match runs through.
    fn search(&self, quote: &str) -> Result<Vec<NodeId>> {
        let (document, quote) = (&self.document, quote.trim());
        let (id_of, text_of) =
            (|&id: &NodeId| document.node(id).id(), |&id: &NodeId| self.text(id));
        let [by_id, by_text] = self.sorted.get_or_init(|| {
            let nodes = || document.reading_order().iter().copied();
            [nodes().sorted_by_key(id_of).collect(), nodes().sorted_by_key(text_of).collect()]
        });
        let exact =
            [equal_range(by_id, quote, id_of), equal_range(by_text, quote, text_of)].concat();
        if !exact.is_empty() {
            return Ok(exact);
        }
        let (text, wanted) =
            (self.normalised.get_or_init(|| NormalisedText::of(document)), normalised_quote(quote));
        let alike =
            equal_range(&text.sorted_nodes, &*wanted, |(_, range)| &text.all[range.clone()]);
        if !alike.is_empty() {
            return Ok(alike.iter().map(|(id, _)| *id).collect());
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

impl NormalisedText {
    fn of(document: &Document) -> Self {
        let (mut all, mut nodes, mut boundaries) = (String::new(), Vec::new(), Vec::new());
        for &id in document.reading_order() {
            let start = all.len();
            append_normalised(document.node(id).text(), &mut all, &mut boundaries);
            nodes.extend((start < all.len()).then_some((id, start..all.len())));
        }
        boundaries.push(all.len());
        let sorted_nodes =
            nodes.iter().cloned().sorted_by_key(|(_, range)| &all[range.clone()]).collect();
        let suffixes = boundaries
            .iter()
            .copied()
            .sorted_by_key(|&start| key(&all, start, KEY_BYTES))
            .collect();
        Self { all, nodes, sorted_nodes, boundaries, suffixes }
    }

    fn by_node(&self) -> impl Iterator<Item = (NodeId, &str)> {
        self.nodes.iter().map(|(id, range)| (*id, &self.all[range.clone()]))
    }

    /// For each whole-word match of `wanted`, the range of `nodes` that it covers.
    fn places_of(&self, wanted: &str) -> Vec<Range<usize>> {
        if wanted.is_empty() {
            return Vec::new();
        }
        let prefix = key(wanted, 0, KEY_BYTES);
        let starts =
            equal_range(&self.suffixes, prefix, |&start| key(&self.all, start, prefix.len()));
        let is_match = |&start: &usize| {
            self.all[start..].starts_with(wanted)
                && self.boundaries.binary_search(&(start + wanted.len())).is_ok()
        };
        let node_at = |offset| self.nodes.partition_point(|(_, range)| range.end <= offset);
        let matches = starts.iter().copied().filter(is_match).sorted();
        matches.map(|start| node_at(start)..node_at(start + wanted.len() - 1) + 1).dedup().collect()
    }

    /// The node to suggest for a misquotation: the shortest of those that hold the most character
    /// n-grams of `wanted`, if it holds over a third. Edit distance would miss a part of a long node.
    fn nearest(&self, wanted: &str) -> Option<NodeId> {
        const PIECE_CHARACTERS: usize = 4;
        const MAX_PIECES: usize = 250;
        let chunks = wanted.chars().chunks(PIECE_CHARACTERS);
        let pieces = chunks.into_iter().take(MAX_PIECES).map(String::from_iter).collect_vec();
        let held = |own: &str| pieces.iter().filter(|&piece| own.contains(piece)).count();
        let ranked = self.by_node().map(|(id, own)| (held(own), Reverse(own.len()), id));
        ranked.max().filter(|&(held, ..)| 3 * held > pieces.len()).map(|(.., id)| id)
    }
}

/// Up to `length` bytes of `text` from `start`.
fn key(text: &str, start: usize, length: usize) -> &[u8] {
    &text.as_bytes()[start..text.len().min(start + length)]
}

/// The items whose key is `wanted`, of those `sorted` by that key.
fn equal_range<'a, 'k, T, K: Ord + ?Sized + 'k>(
    sorted: &'a [T],
    wanted: &K,
    key: impl Fn(&T) -> &'k K,
) -> &'a [T] {
    let rest = &sorted[sorted.partition_point(|item| key(item) < wanted)..];
    &rest[..rest.partition_point(|item| key(item) == wanted)]
}

fn normalised_quote(quote: &str) -> String {
    let block_quote_marks = regex!(r"(?m)^[ >]*> ");
    let mut normalised = String::new();
    append_normalised(&block_quote_marks.replace_all(quote, ""), &mut normalised, &mut Vec::new());
    normalised
}

/// Appends only words and numbers, so that marks, quotes and line breaks copied from a source do not
/// matter. Adds the offset at which each word starts to `boundaries`.
fn append_normalised(text: &str, normalised: &mut String, boundaries: &mut Vec<usize>) {
    let text = lexer::normalised(text);
    let lexemes = lexer::lexemes(&text);
    let is_number = |lexeme: Option<&Lexeme>| lexeme.is_some_and(|it| it.kind == Kind::Number);
    for (index, lexeme) in lexemes.iter().enumerate() {
        let previous = lexemes[..index].last();
        let qualifies_number = || {
            (is_number(lexemes.get(index + 1)) && "<>≤≥±$€£¥".contains(&lexeme.text))
                || (is_number(previous) && "%‰$€£¥".contains(&lexeme.text))
        };
        if lexeme.kind == Kind::Symbol && !qualifies_number() {
            continue;
        }
        if !previous.is_some_and(|previous| continues_word(previous, lexeme)) {
            boundaries.push(normalised.len());
        }
        normalised.push_str(&lexeme.text);
        // Without an end mark, the cells `1 | 5` would be the number 15.
        normalised.extend((lexeme.kind == Kind::Number).then_some(';'));
    }
}

/// Whether two lexemes form one word, which a quotation may not split: `can't`, `B12`, `non-toxic`
/// and `十五`.
fn continues_word(previous: &Lexeme, next: &Lexeme) -> bool {
    let is_numeral = |lexeme: &Lexeme| "〇零一二三四五六七八九十百千万亿".contains(&lexeme.text);
    match (previous.kind, next.gap, next.kind) {
        (Kind::Letters, "'", Kind::Letters) => next.text == "t",
        (Kind::Letters, "-", Kind::Letters) => ["non", "un", "anti"].contains(&&*previous.text),
        (Kind::Letters, "", Kind::Number) => true,
        (Kind::Character, "", Kind::Character) => is_numeral(previous) && is_numeral(next),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotation_is_an_id_a_whole_node_a_part_of_one_or_several() {
        let texts =
            ["Unplug it first.", "Then wipe it | dry", "Unplug it", "Unplug it", "It’s 2 kg."];
        let document = Arc::new(Document::of_paragraphs("d", &texts).unwrap());
        let index = QuoteIndex::new(document.clone());
        let find = |quote: &str| {
            let found = index.find_all(&[quote.to_owned()]).map_err(|error| error.to_string())?;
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
        assert_eq!(find("unplug").unwrap_err(), "\"unplug\" is in 3 places of d; quote more of it");
        assert!(
            find("Then wash it dry")
                .unwrap_err()
                .ends_with("the nearest text is \"Then wipe it | dry\"")
        );
        assert!(find("…").is_err());
    }

    #[test]
    fn a_quotation_matches_whole_words_and_signed_numbers() {
        let is_in = |quote: &str, text: &str| {
            let document = Document::of_paragraphs("d", &["Other text.", text]).unwrap();
            QuoteIndex::new(Arc::new(document)).find_all(&[quote.to_owned()]).is_ok()
        };
        for (quote, text) in [
            ("5 years", "It lasts 15 years."),
            ("5 years", "It lasts 1.5 years."),
            ("lasts 1", "It lasts 1,500 hours."),
            ("safe for children", "It is unsafe for children."),
            ("toxic paint", "It has non-toxic paint."),
            ("You can", "You can’t wash it."),
            ("is use", "It is useless."),
            ("Store at -5 °C", "Store at +5 °C."),
            ("5 °C", "Store at −5 °C."),
            ("2 cup", "Add 1/2 cup."),
            ("106 cells", "Add 10⁶ cells."),
            ("A 15", "A | 1 | 5"),
            ("dose < 5 mg", "A dose > 5 mg."),
            ("costs $5", "It costs €5."),
            ("vitamin B", "Take vitamin B12."),
            ("五年", "保修十五年。"),
        ] {
            assert!(!is_in(quote, text), "`{quote}` is in `{text}`");
        }
        for (quote, text) in [
            ("Store at -5°C", "Store at −5 °C."),
            ("5 years", "It lasts 3–5 years."),
            ("1500 hours", "It lasts 1,500 hours."),
            ("the kettle", "Open the kettle’s lid."),
            ("send an email", "Send an e-mail today."),
            ("> Keep\n> 2 spares", "Keep 2 spares at hand."),
            ("- 5 cups", "5 cups of water"),
            ("保修两年", "整机保修两年。"),
        ] {
            assert!(is_in(quote, text), "`{quote}` is not in `{text}`");
        }
    }

    #[test]
    fn a_quotation_longer_than_the_index_key_finds_its_one_place() {
        let filler = "Keep the cord dry. ".repeat(100);
        let texts = ["5", "15"].map(|years| format!("Note. {filler}It lasts {years} years."));
        let document = Arc::new(Document::of_paragraphs("d", &texts).unwrap());
        let found = QuoteIndex::new(document.clone()).find_all(&[format!("{filler}It lasts 15")]);
        assert_eq!(found.unwrap(), [document.reading_order()[2]]);
    }

    #[test]
    fn a_misquoted_part_of_a_long_node_points_at_that_node() {
        let filler = "Keep the cord away from heat, oil and sharp edges. ".repeat(8);
        let texts = ["Warranty terms", &format!("Notes. {filler}The warranty lasts two years.")];
        let index = QuoteIndex::new(Arc::new(Document::of_paragraphs("d", &texts).unwrap()));
        let error = |quote: &str| index.find_all(&[quote.to_owned()]).unwrap_err().to_string();
        assert!(error("The warranty lasts 2 years").contains("the nearest text is \"Notes."));
        assert_eq!(error("Quux or zebra"), "\"Quux or zebra\" is not in d");
    }

    #[test]
    fn numbers_keep_their_points_and_headings_are_no_evidence() {
        let mut outline = crate::document::Outline::new("d", "");
        outline.heading(1, "Size");
        let rows =
            ["A | 15 l", "A | 1.5 l", "Any size fits."].map(|text| outline.block("tr", text));
        let index = QuoteIndex::new(Arc::new(outline.finish().unwrap()));
        let find = |quote: &str| index.find_all(&[quote.to_owned()]);
        assert_eq!(find("| A | 1.5 l |").unwrap(), [rows[1]]);
        assert_eq!(find("## Size\n\n| A | 15 l |").unwrap(), [rows[0]]);
        assert!(find("size").unwrap_err().to_string().contains("is a heading"));
    }
}

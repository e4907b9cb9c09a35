//! How much prose and how many links a box holds, which tells content from a site's own boxes.

use std::collections::HashMap;
use std::sync::LazyLock;

use ego_tree::NodeId;
use regex::Regex;
use scraper::{ElementRef, Html};

use super::tree::{Step, Then, heading_rank, name, walk};

/// Whether a piece of text has the end of a sentence in it.
pub(super) fn ends_sentence(text: &str) -> bool {
    static END: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\S\s+\S+[.!](?:\s|$)|[。！]").expect("a valid pattern"));
    END.is_match(text)
}

/// What an element holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Amounts {
    /// Letters and digits in links, and outside links and headings.
    pub linked: usize,
    pub unlinked: usize,
    /// Pieces of text outside links and headings that end a sentence.
    pub sentences: usize,
    /// Pieces of text that claim a copyright or name the site's software.
    pub imprints: usize,
    /// Pieces of text that speak of cookies.
    pub cookies: usize,
    /// The `h1` elements.
    pub titles: usize,
}

impl Amounts {
    /// Counts for all `wanted` elements in one pass, since they may hold each other.
    pub fn of(page: &Html, wanted: impl Fn(ElementRef) -> bool) -> HashMap<NodeId, Self> {
        let (mut found, mut open) = (HashMap::new(), Vec::new());
        let (mut total, mut links, mut headings) = (Self::default(), 0, 0);
        walk(*page.root_element(), |step| {
            match step {
                Step::Text(text) if !open.is_empty() => total.add(text, links > 0, headings > 0),
                Step::Text(_) => {}
                Step::Open(element) => {
                    open.extend(wanted(element).then_some((element.id(), total)));
                    total.titles += usize::from(name(element) == "h1");
                    links += usize::from(name(element) == "a");
                    headings += usize::from(heading_rank(element).is_some());
                }
                Step::Close(element) => {
                    links -= usize::from(name(element) == "a");
                    headings -= usize::from(heading_rank(element).is_some());
                    let closed = open.pop_if(|(id, _)| *id == element.id());
                    found.extend(closed.map(|(id, before)| (id, total.since(before))));
                }
            }
            Then::Enter
        });
        found
    }

    fn add(&mut self, text: &str, is_linked: bool, is_heading: bool) {
        static IMPRINT: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?i)©|copyright|rights reserved|(?:powered|generated) by|built with";
            Regex::new(pattern).expect("a valid pattern")
        });
        let letters = text.chars().filter(|character| character.is_alphanumeric()).count();
        self.cookies += usize::from(text.to_lowercase().contains("cookies"));
        self.imprints += usize::from(IMPRINT.is_match(text));
        if is_linked {
            self.linked += letters;
        } else if !is_heading {
            self.unlinked += letters;
            self.sentences += usize::from(ends_sentence(text));
        }
    }

    fn since(self, before: Self) -> Self {
        Self {
            linked: self.linked - before.linked,
            unlinked: self.unlinked - before.unlinked,
            sentences: self.sentences - before.sentences,
            imprints: self.imprints - before.imprints,
            cookies: self.cookies - before.cookies,
            titles: self.titles - before.titles,
        }
    }
}

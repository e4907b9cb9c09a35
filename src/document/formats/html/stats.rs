//! Counts the prose and links in an element, to tell content from boilerplate.

use std::collections::HashMap;

use ego_tree::NodeId;
use regex::regex;
use scraper::{ElementRef, Html};

use super::tree::{Step, Visit, heading_rank, name, walk};

/// Whether a piece of text has the end of a sentence in it.
pub(super) fn has_sentence_end(text: &str) -> bool {
    let end = regex!(r"\S\s+\S+[.!](?:\s|$)|[。！]");
    end.is_match(text)
}

/// Counts over an element's descendants.
#[derive(Clone, Copy, Default)]
pub(super) struct TextStats {
    /// Letters and digits in links, and outside links and headings.
    pub linked: usize,
    pub unlinked: usize,
    /// Text nodes outside links and headings in which a sentence ends.
    pub sentences: usize,
    /// Text nodes that claim a copyright or name the site's software.
    pub legal_notices: usize,
    /// Text nodes that mention cookies.
    pub cookies: usize,
    /// The `h1` elements.
    pub titles: usize,
}

impl TextStats {
    /// Counts for all `wanted` elements in one pass, so that nested ones take no quadratic time.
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
            Visit::Enter
        });
        found
    }

    fn add(&mut self, text: &str, is_linked: bool, is_heading: bool) {
        let legal_notice =
            regex!(r"(?i)©|copyright|rights reserved|(?:powered|generated) by|built with");
        let letters = text.chars().filter(|character| character.is_alphanumeric()).count();
        self.cookies += usize::from(text.to_lowercase().contains("cookies"));
        self.legal_notices += usize::from(legal_notice.is_match(text));
        if is_linked {
            self.linked += letters;
        } else if !is_heading {
            self.unlinked += letters;
            self.sentences += usize::from(has_sentence_end(text));
        }
    }

    fn since(self, before: Self) -> Self {
        Self {
            linked: self.linked - before.linked,
            unlinked: self.unlinked - before.unlinked,
            sentences: self.sentences - before.sentences,
            legal_notices: self.legal_notices - before.legal_notices,
            cookies: self.cookies - before.cookies,
            titles: self.titles - before.titles,
        }
    }
}

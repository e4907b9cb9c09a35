//! The text of HTML's elements, and which of them part words and lines.

use scraper::ElementRef;

use super::math;
use super::tree::{HEADINGS, Step, Then, name, selector, walk};
use crate::document::formats::words::{Gap, Words};

/// The elements that a browser sets on lines of their own, besides headings.
const BLOCKS: [&str; 32] = [
    "address",
    "article",
    "aside",
    "blockquote",
    "body",
    "caption",
    "center",
    "dd",
    "details",
    "div",
    "dl",
    "dt",
    "fieldset",
    "figcaption",
    "figure",
    "footer",
    "form",
    "header",
    "hr",
    "legend",
    "listing",
    "main",
    "nav",
    "ol",
    "p",
    "pre",
    "section",
    "summary",
    "table",
    "td",
    "th",
    "ul",
];

pub(super) fn is_block(element: ElementRef) -> bool {
    BLOCKS.contains(&name(element)) || HEADINGS.contains(&name(element))
}

/// Gathers the text of consecutive steps.
#[derive(Default)]
pub(super) struct Text {
    pub words: Words,
}

impl Text {
    /// All of a heading or a cell on one line. If that is only a picture, its description.
    pub fn line(element: ElementRef) -> String {
        let mut text = Self::default();
        walk(*element, |step| text.visit(step));
        if text.words.is_empty() {
            let pictures = element.select(selector!("img[alt]"));
            for description in pictures.filter_map(|picture| picture.attr("alt")) {
                if !is_file_name(description) {
                    text.append_words(&format!(" {description}"));
                }
            }
        }
        text.words.take().replace('\n', " ")
    }

    /// With its white space, as in `pre`.
    pub fn verbatim(element: ElementRef) -> String {
        let mut text = String::new();
        walk(*element, |step| {
            match step {
                Step::Text(piece) => text.push_str(piece),
                Step::Open(inner) if name(inner) == "br" => text.push('\n'),
                Step::Close(inner) if is_block(inner) && !text.ends_with('\n') => text.push('\n'),
                _ => {}
            }
            Then::Enter
        });
        text.trim_start_matches('\n').trim_end().to_owned()
    }

    pub fn visit(&mut self, step: Step) -> Then {
        match step {
            Step::Text(text) => self.append_words(text),
            Step::Open(element) if name(element) == "math" => {
                self.append_words(&math::linear(element));
                return Then::PassOver;
            }
            Step::Open(element) if name(element) == "sup" => {
                self.append_raised(&element.text().collect::<String>());
                return Then::PassOver;
            }
            Step::Open(element) | Step::Close(element) => {
                let gap = match name(element) {
                    "li" if matches!(step, Step::Close(_)) => Gap::Item,
                    "br" | "li" => Gap::Line,
                    _ if is_block(element) => Gap::Line,
                    _ => Gap::None,
                };
                self.words.separate(gap);
            }
        }
        Then::Enter
    }

    /// Without a mark, 10³ would read as 103. Ordinals and signs such as ® need none.
    fn append_raised(&mut self, text: &str) {
        let is_ordinal = ["st", "nd", "rd", "th"].contains(&text.trim());
        if is_ordinal || !text.contains(char::is_alphanumeric) || text.trim().starts_with('[') {
            self.append_words(text);
        } else {
            self.append_words(&format!("^{}", math::grouped(text.trim())));
        }
    }

    /// Leaves out hints for breaking lines.
    pub fn append_words(&mut self, text: &str) {
        self.words.append(&text.replace(['\u{ad}', '\u{200b}', '\u{feff}'], ""));
    }
}

fn is_file_name(description: &str) -> bool {
    let description = description.to_lowercase();
    [".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp"].iter().any(|end| description.ends_with(end))
}

//! The text of HTML's elements, with raised and lowered text marked.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use scraper::ElementRef;

use super::math;
use super::tree::{Step, Then, is_block, name, walk};
use crate::document::formats::scripts::{marked, run_together};
use crate::document::formats::words::{Gap, Words};

/// Unicode's line separator, which counts as a `<br>`.
pub(super) const LINE_BREAK: char = '\u{2028}';

/// A larger `sup` or `sub` is small print. This also bounds the recursion into nested scripts.
const MOST_PARTS_OF_SCRIPT: usize = 30;
const MOST_WORDS_OF_SCRIPT: usize = 8;

/// Gathers the text of consecutive steps.
#[derive(Default)]
pub(super) struct Text {
    words: Words,
    /// The last script, until something else follows: editors split `−3` into two of them.
    script: Option<Script>,
    /// The last character, if it is a script's.
    script_end: Option<char>,
}

struct Script {
    is_raised: bool,
    text: String,
}

impl Text {
    /// All of a heading or a cell on one line.
    pub fn line(element: ElementRef) -> String {
        Self::inside(element).replace('\n', " ")
    }

    fn inside(element: ElementRef) -> String {
        let mut text = Self::default();
        for child in element.children() {
            walk(child, |step| text.visit(step));
        }
        text.take()
    }

    pub fn visit(&mut self, step: Step) -> Then {
        match step {
            Step::Text(text) => self.append_words(text),
            Step::Open(element) if name(element) == "math" => {
                let formula = math::linear(element);
                let is_apart = element.attr("display") == Some("block");
                self.append_words(&if is_apart { format!(" {formula} ") } else { formula });
                return Then::PassOver;
            }
            Step::Open(element) if is_script(element) => {
                self.append_script(element);
                return Then::PassOver;
            }
            Step::Open(element) | Step::Close(element) => match name(element) {
                "li" if matches!(step, Step::Close(_)) => self.separate(Gap::Item),
                "br" => self.separate(Gap::Line),
                "sup" | "sub" => self.separate(Gap::Space),
                _ if is_block(element) => self.separate(Gap::Line),
                _ => {}
            },
        }
        Then::Enter
    }

    /// Leaves out hints for breaking lines, and characters that a combining stroke strikes out.
    pub fn append_words(&mut self, text: &str) {
        static UNREAD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"[\xAD\u200B\uFEFF]|.?[\u0335\u0336]").expect("a valid pattern")
        });
        let text = if text.is_ascii() { Cow::from(text) } else { UNREAD.replace_all(text, "") };
        let Some(first) = text.chars().next() else { return };
        self.end_script();
        // A space shows where a script ends: `log2 8`, `x^n y`.
        if self.script_end.take().is_some_and(|last| run_together(last, first)) {
            self.words.separate(Gap::Space);
        }
        for (index, line) in text.split(LINE_BREAK).enumerate() {
            if index > 0 {
                self.words.separate(Gap::Line);
            }
            self.words.append_wrapped(line);
        }
    }

    pub fn separate(&mut self, gap: Gap) {
        self.end_script();
        self.words.separate(gap);
    }

    pub fn is_at_line_start(&self) -> bool {
        self.script.is_none() && self.words.is_at_line_start()
    }

    /// What was appended since the last call.
    pub fn take(&mut self) -> String {
        self.end_script();
        std::mem::take(self).words.take()
    }

    fn append_script(&mut self, element: ElementRef) {
        let (is_raised, text) = (name(element) == "sup", Self::inside(element));
        let raw: String = element.text().collect();
        if raw.starts_with(char::is_whitespace) {
            self.separate(Gap::Space);
        }
        if is_numerator(element) || text.split_whitespace().count() > MOST_WORDS_OF_SCRIPT {
            self.separate(Gap::Space);
            self.append_words(&text);
        } else if let Some(script) = self.script.as_mut().filter(|one| one.is_raised == is_raised) {
            script.text.push_str(&text);
        } else if !text.is_empty() {
            self.end_script();
            self.script = Some(Script { is_raised, text });
        }
        if raw.ends_with(char::is_whitespace) {
            self.separate(Gap::Space);
        }
    }

    fn end_script(&mut self) {
        let Some(Script { is_raised, text }) = self.script.take() else { return };
        self.words.append(&marked(is_raised, text, self.words.last_character()));
        self.script_end = self.words.last_character();
    }
}

fn is_script(element: ElementRef) -> bool {
    matches!(name(element), "sup" | "sub")
        && element.descendants().nth(MOST_PARTS_OF_SCRIPT).is_none()
        && !element.descendent_elements().any(is_block)
}

/// Whether the script is the 1 of `<sup>1</sup>/<sub>2</sub>`.
fn is_numerator(script: ElementRef) -> bool {
    let mut after = script.next_siblings();
    let slash = after.next().and_then(|node| node.value().as_text());
    name(script) == "sup"
        && slash.is_some_and(|slash| matches!(&**slash, "/" | "⁄"))
        && after.next().and_then(ElementRef::wrap).is_some_and(|below| name(below) == "sub")
}

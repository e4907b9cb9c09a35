//! Collects the text of HTML and XML as it is rendered, with white space collapsed.

use std::borrow::Cow;

use regex::regex;

use super::scripts::{Script, run_together};

/// Unicode's line separator, which counts as a `<br>`.
pub(super) const LINE_BREAK: char = '\u{2028}';
/// A longer `sup` or `sub` is small print, and is read as ordinary text.
const MAX_SCRIPT_WORDS: usize = 8;

/// What separates two words. Of several gaps in a row, the greatest is written.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    #[default]
    None,
    Space,
    /// A line break in the source. It is a space, except within Chinese and Japanese.
    Wrap,
    Line,
    /// Between the items of a list that is part of one node, as in a table's cell.
    Item,
}

#[derive(Default)]
pub(super) struct TextBuffer {
    written: String,
    pending: Gap,
    /// The last superscript or subscript. It waits for what follows, since editors split `−3` in two.
    script: Option<Script>,
}

impl TextBuffer {
    /// Collapses ASCII white space. No-break and thin spaces are deliberate, and stay.
    pub fn append(&mut self, text: &str) {
        for (index, word) in text.split(|c: char| c.is_ascii_whitespace()).enumerate() {
            if index > 0 {
                self.separate(Gap::Space);
            }
            if !word.is_empty() {
                self.append_verbatim(word);
            }
        }
    }

    /// Like [`Self::append`], but as a renderer shows the text: without hints for line breaking and
    /// struck-out characters, and with no space for a line break within Chinese or Japanese.
    pub fn append_rendered(&mut self, text: &str) {
        let unseen = regex!(r"[\xAD\u200B\uFEFF]|.?[\u0335\u0336]");
        let text = if text.is_ascii() { Cow::from(text) } else { unseen.replace_all(text, "") };
        for line in text.split_inclusive(['\n', LINE_BREAK]) {
            self.append(line.trim_end_matches(LINE_BREAK));
            match line.chars().next_back() {
                Some('\n') => self.separate(Gap::Wrap),
                Some(LINE_BREAK) => self.separate(Gap::Line),
                _ => {}
            }
        }
    }

    /// `source` is the script's text as written, whose outer spaces separate it from its neighbours.
    /// The numerator of a typed fraction, as in `<sup>1</sup>/<sub>2</sub>`, is no exponent.
    pub fn append_script(&mut self, script: Script, source: &str, is_numerator: bool) {
        if source.starts_with(char::is_whitespace) {
            self.separate(Gap::Space);
        }
        if is_numerator || script.text.split_whitespace().count() > MAX_SCRIPT_WORDS {
            self.separate(Gap::Space);
            self.append_rendered(&script.text);
        } else if let Some(last) =
            self.script.as_mut().filter(|last| last.is_raised == script.is_raised)
        {
            last.text.push_str(&script.text);
        } else if !script.text.is_empty() {
            self.flush_script();
            self.script = Some(script);
        }
        if source.ends_with(char::is_whitespace) {
            self.separate(Gap::Space);
        }
    }

    /// Writes the waiting script, and returns its last character.
    fn flush_script(&mut self) -> Option<char> {
        let script = self.script.take()?;
        self.append(&script.marked(self.last_character()));
        self.last_character()
    }

    pub fn append_verbatim(&mut self, text: &str) {
        let script_end = self.flush_script().zip(text.chars().next());
        if script_end.is_some_and(|(last, next)| run_together(last, next)) {
            self.separate(Gap::Space);
        }
        self.written.push_str(match std::mem::take(&mut self.pending) {
            _ if self.written.is_empty() => "",
            Gap::None => "",
            Gap::Wrap if joins(self.written.chars().next_back(), text.chars().next()) => "",
            Gap::Space | Gap::Wrap => " ",
            Gap::Line => "\n",
            Gap::Item => "; ",
        });
        self.written.push_str(text);
    }

    /// Puts at least `gap` before the next word.
    pub fn separate(&mut self, gap: Gap) {
        if gap > Gap::None {
            self.flush_script();
            self.pending = self.pending.max(gap);
        }
    }

    /// The last character written, unless a gap follows it.
    fn last_character(&self) -> Option<char> {
        self.written.chars().next_back().filter(|_| self.pending == Gap::None)
    }

    pub fn is_at_line_start(&self) -> bool {
        self.script.is_none() && self.pending >= Gap::Line
    }

    /// Returns the text and empties the buffer.
    pub fn take(&mut self) -> String {
        self.flush_script();
        std::mem::take(self).written.trim().to_owned()
    }
}

/// Whether a line break between two characters leaves no space. Korean has spaces between its words.
fn joins(before: Option<char>, after: Option<char>) -> bool {
    let (Some(before), Some(after)) = (before, after) else { return false };
    let is_wide_sign = |c| matches!(c, '\u{3000}'..='\u{303f}' | '\u{ff01}'..='\u{ff65}');
    let is_letter = |c| {
        matches!(c, '\u{2e80}'..='\u{312f}' | '\u{31f0}'..='\u{9fff}' | '\u{f900}'..='\u{faff}')
            || matches!(c, '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}')
    };
    let is_shared_sign = |c| "“”‘’…—".contains(c);
    is_wide_sign(before)
        || is_wide_sign(after)
        || is_letter(before) && (is_letter(after) || is_shared_sign(after))
        || is_shared_sign(before) && is_letter(after)
}

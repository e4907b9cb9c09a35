//! The text of HTML and XML as a reader sees it, without the white space that only lays out tags.

/// What separates two words. Where several meet, the widest stands.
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
pub(super) struct Words {
    written: String,
    pending: Gap,
}

impl Words {
    /// No-break and thin spaces are the author's, and stay.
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

    /// Like [`Self::append`], but joins the lines of scripts that are written without spaces.
    pub fn append_wrapped(&mut self, text: &str) {
        for (index, line) in text.split('\n').enumerate() {
            if index > 0 {
                self.separate(Gap::Wrap);
            }
            self.append(line);
        }
    }

    pub fn append_verbatim(&mut self, text: &str) {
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
        self.pending = self.pending.max(gap);
    }

    /// The character that the next one would touch.
    pub fn last_character(&self) -> Option<char> {
        self.written.chars().next_back().filter(|_| self.pending == Gap::None)
    }

    pub fn is_at_line_start(&self) -> bool {
        self.pending >= Gap::Line
    }

    /// What was appended since the last call.
    pub fn take(&mut self) -> String {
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

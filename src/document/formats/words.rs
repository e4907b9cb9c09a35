//! The text of HTML and XML as a reader sees it, without the white space that only lays out tags.

/// What separates two words. Where several meet, the widest stands.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    #[default]
    None,
    Space,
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

    pub fn append_verbatim(&mut self, text: &str) {
        self.written.push_str(match std::mem::take(&mut self.pending) {
            _ if self.written.is_empty() => "",
            Gap::None => "",
            Gap::Space => " ",
            Gap::Line => "\n",
            Gap::Item => "; ",
        });
        self.written.push_str(text);
    }

    /// Puts at least `gap` before the next word.
    pub fn separate(&mut self, gap: Gap) {
        self.pending = self.pending.max(gap);
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn is_at_line_start(&self) -> bool {
        self.pending >= Gap::Line
    }

    /// What was appended since the last call.
    pub fn take(&mut self) -> String {
        std::mem::take(self).written.trim().to_owned()
    }
}

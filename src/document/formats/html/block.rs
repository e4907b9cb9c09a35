//! The pieces that a page is flattened into.

use super::style::Look;
use crate::document::kind;

/// The `kind` of a block whose text is the `srcdoc` of an `iframe`, not yet parsed.
pub(super) const FRAME: &str = "iframe";

/// A heading, a paragraph or another piece of a page.
pub(super) struct Block {
    /// Its node type.
    pub kind: &'static str,
    pub text: String,
    /// The number of a list item as the page shows it, such as `3.` or `(iv)`.
    pub number: Option<String>,
    /// For a heading its rank, 1 being the highest. For all else, how deep in lists it stands.
    pub level: usize,
    /// What all its words have in common.
    pub look: Look,
    /// The same for its first line, if it has more than one.
    pub first_line: Option<Look>,
}

impl Block {
    pub fn new(kind: &'static str, text: String, level: usize) -> Self {
        Self { kind, text, number: None, level, look: Look::default(), first_line: None }
    }

    pub fn is_heading(&self) -> bool {
        self.kind == kind::TITLE
    }
}

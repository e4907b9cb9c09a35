//! The pieces that a page is flattened into.

use super::style::Look;
use crate::document::kind;

/// A heading, a paragraph or another piece of a page.
pub(super) struct Block {
    /// Its node type.
    pub kind: &'static str,
    pub text: String,
    /// For a heading its rank, 1 being the highest. For all else, how deep in lists it stands.
    pub level: usize,
    /// What all its words have in common.
    pub look: Look,
    /// The same for its first line, if it has more than one.
    pub first_line: Option<Look>,
}

impl Block {
    pub fn new(kind: &'static str, text: String, level: usize) -> Self {
        Self { kind, text, level, look: Look::default(), first_line: None }
    }

    pub fn is_heading(&self) -> bool {
        self.kind == kind::TITLE
    }
}

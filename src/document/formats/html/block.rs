//! The pieces that a page is flattened into.

use super::style::TextStyle;
use crate::document::kind;

/// The `kind` of a block whose text is the `srcdoc` of an `iframe`, not yet parsed.
pub(super) const FRAME: &str = "iframe";

/// A heading, a paragraph or another piece of a page.
pub(super) struct Block {
    /// The type of the node that the block becomes.
    pub kind: &'static str,
    pub text: String,
    /// The number of a list item as the page shows it, such as `3.` or `(iv)`.
    pub number: Option<String>,
    /// A heading's rank, 1 being the highest. For other blocks, the depth of list nesting.
    pub level: usize,
    /// The style that all the block's words share.
    pub text_style: TextStyle,
    /// The style that the words of the first line share, if the block has several lines.
    pub first_line: Option<TextStyle>,
}

impl Block {
    pub fn new(kind: &'static str, text: String, level: usize) -> Self {
        Self { kind, text, number: None, level, text_style: TextStyle::default(), first_line: None }
    }

    pub fn is_heading(&self) -> bool {
        self.kind == kind::TITLE
    }
}

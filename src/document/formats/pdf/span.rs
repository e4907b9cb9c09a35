//! What the layout needs of a PDF, apart from the crate that reads it.

use crate::document::formats::blocks::Role;

/// A run of text in one font. Its coordinates are turned so that it is upright, with y upwards.
pub(super) struct Span {
    pub text: String,
    pub left: f32,
    pub right: f32,
    pub baseline: f32,
    pub font: Font,
    /// Whether it runs across the page's other text, as a stamp in the margin does.
    pub is_turned: bool,
    /// Whether right-to-left text is already in reading order.
    pub is_logical: bool,
    pub mark: Option<Mark>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Font {
    /// In half points.
    pub half_points: u16,
    pub is_bold: bool,
    /// The same for the same name.
    pub face: u32,
    pub is_monospace: bool,
    pub is_coloured: bool,
}

impl Font {
    pub fn size(self) -> f32 {
        f32::from(self.half_points.max(1)) / 2.0
    }
}

/// The block that tags or a bookmark put some text in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Mark {
    pub block: u64,
    pub role: Role,
    /// The cell, within a table's row.
    pub cell: u32,
}

/// An entry of the PDF's outline.
pub(super) struct Bookmark {
    pub title: String,
    pub level: usize,
    /// From 1.
    pub page: u32,
    /// The height that it leads to, if it names one.
    pub top: Option<f32>,
}

//! Builds a tree from a flat run of ranked headings and blocks, as HTML and Markdown have them.

use super::{Document, DocumentBuilder, NodeId, kind};
use crate::Result;

/// Deeper items become siblings, since unclosed lists would otherwise nest without end.
const MAX_NESTED_ITEMS: usize = 50;

pub(crate) struct Outline {
    builder: DocumentBuilder,
    /// The headings that later content can belong to, outermost first, with their ranks.
    open: Vec<(usize, NodeId)>,
    /// The list items that later content can belong to, outermost first, with their levels.
    items: Vec<(usize, NodeId)>,
}

impl Outline {
    pub fn new(id: &str, title: &str) -> Self {
        Self { builder: DocumentBuilder::new(id, title), open: Vec::new(), items: Vec::new() }
    }

    /// Opens a section under the nearest earlier heading with a lower `rank`, as `h1` is to `h3`.
    pub fn heading(&mut self, rank: usize, text: &str) -> NodeId {
        self.heading_of_type(rank, kind::TITLE, text)
    }

    pub fn heading_of_type(&mut self, rank: usize, kind: &str, text: &str) -> NodeId {
        while self.open.pop_if(|(earlier, _)| *earlier >= rank).is_some() {}
        let heading = self.block(kind, text);
        self.open.push((rank, heading));
        heading
    }

    /// Adds content to the current section, or to the root before the first heading.
    pub fn block(&mut self, kind: &str, text: &str) -> NodeId {
        self.items.clear();
        let parent = self.open.last().map_or(self.builder.root(), |&(_, heading)| heading);
        self.builder.push(parent, kind, text)
    }

    /// Adds content under the nearest open list item with a lower `level`, or else to the section.
    pub fn nested_block(&mut self, level: usize, kind: &str, text: &str) -> NodeId {
        while self.items.pop_if(|(earlier, _)| *earlier >= level).is_some() {}
        let node = match self.items.last() {
            Some(&(_, item)) => self.builder.push(item, kind, text),
            None => self.block(kind, text),
        };
        if kind == kind::LIST_ITEM && self.items.len() < MAX_NESTED_ITEMS {
            self.items.push((level, node));
        }
        node
    }

    pub fn set_page(&mut self, node: NodeId, page: u32) {
        self.builder.set_page(node, page);
    }

    pub fn finish(self) -> Result<Document> {
        self.builder.finish()
    }
}

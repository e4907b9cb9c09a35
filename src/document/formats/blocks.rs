//! The flat run of headings and blocks that PDF, Word, docling and TEI all come down to.

use anyhow::ensure;
use itertools::Itertools;

use crate::Result;
use crate::document::{Document, Outline, kind};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// With its rank, from 1.
    Heading(usize),
    /// With the number of lists that hold it.
    Item(usize),
    /// Any other node type.
    Other(&'static str),
}

pub(super) const PARAGRAPH: Role = Role::Other(kind::PARAGRAPH);
pub(super) const CODE: Role = Role::Other(kind::CODE);
pub(super) const ROW: Role = Role::Other(kind::TABLE_ROW);

pub(super) struct Block {
    pub role: Role,
    pub text: String,
    pub page: Option<u32>,
}

impl Block {
    /// Only code keeps its line breaks and runs of spaces.
    pub fn new(role: Role, text: &str, page: Option<u32>) -> Self {
        let text = if role == CODE { text.trim_end().to_owned() } else { on_one_line(text) };
        Self { role, text, page }
    }

    pub fn is_heading(&self) -> bool {
        matches!(self.role, Role::Heading(_))
    }
}

pub(super) fn on_one_line(text: &str) -> String {
    text.split_ascii_whitespace().join(" ").trim().to_owned()
}

/// Without a `title`, the document is titled by its `id`. Empty blocks are left out.
pub(super) fn assemble(id: &str, title: Option<String>, blocks: &[Block]) -> Result<Document> {
    let title = title.map(|text| on_one_line(&text)).filter(|text| !text.is_empty());
    let mut outline = Outline::new(id, title.as_deref().unwrap_or(id));
    let filled = || blocks.iter().filter(|block| !block.text.trim().is_empty());
    ensure!(title.is_some() || filled().next().is_some(), "the document is empty");
    for Block { role, text, page } in filled() {
        let node = match *role {
            Role::Heading(rank) if text.eq_ignore_ascii_case("abstract") => {
                outline.heading_of_type(rank, kind::ABSTRACT, text)
            }
            Role::Heading(rank) => outline.heading(rank, text),
            Role::Item(level) => outline.nested_block(level, kind::LIST_ITEM, text),
            Role::Other(kind) => outline.block(kind, text),
        };
        page.iter().for_each(|&page| outline.set_page(node, page));
    }
    Ok(Document { states_title: title.is_some(), ..outline.finish()? })
}

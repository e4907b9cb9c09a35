//! JATS, the XML in which publishers and PubMed Central keep articles.

mod authors;
mod benchmark;
mod entities;
mod sections;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod xml;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Format;
use crate::Result;
use crate::document::Document;
use crate::support::files;

/// A JATS or NXML article: its front matter, body, figures and tables, back matter and sub-articles.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Jats {}

impl Format for Jats {
    fn endings(&self) -> &[&str] {
        &[".xml", ".nxml"]
    }

    fn parse(&self, bytes: &[u8], id: &str) -> Result<Document> {
        self.parse_text(&files::decode(bytes, xmldecl::parse(bytes))?, id)
    }

    fn parse_text(&self, text: &str, id: &str) -> Result<Document> {
        let document = parse(text, id, Layout::Sections)?;
        let has_text = |&id| !document.node(id).text().is_empty();
        ensure!(document.reading_order().iter().any(has_text), "the document is empty");
        Ok(document)
    }
}

/// Which tree an article becomes.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Layout {
    /// The article's sections. Lists, figures, tables and the like have their element's type.
    Sections,
    /// Evidence Inference's abstract and body, with everything but headings as paragraphs.
    SectionsOfParagraphs,
    /// The tree that the structure paper's authors built for Evidence Inference.
    Authors,
}

pub(crate) fn parse(text: &str, id: &str, layout: Layout) -> Result<Document> {
    let text = entities::number_named_characters(text);
    let xml = xml::parse(&text)?;
    let article = xml::article(&xml)?;
    match layout {
        Layout::Sections => sections::document(article, id),
        Layout::SectionsOfParagraphs => benchmark::document(article, id),
        Layout::Authors => authors::document(article, id),
    }
}

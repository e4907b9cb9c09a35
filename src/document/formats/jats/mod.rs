//! JATS, the XML in which publishers and PubMed Central keep articles.

mod authors;
mod sections;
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
use sections::Blocks;

/// A JATS or NXML article: its title, abstract, body and floating figures and tables. Back matter
/// and sub-articles, such as reviews, are left out.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Jats {}

impl Format for Jats {
    fn endings(&self) -> &[&str] {
        &[".xml", ".nxml"]
    }

    fn declared_encoding(&self, bytes: &[u8]) -> Option<&'static str> {
        xmldecl::parse(bytes).map(|encoding| encoding.name())
    }

    fn parse(&self, text: &str, id: &str) -> Result<Document> {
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
    /// The article's sections, with everything but headings as paragraphs.
    SectionsOfParagraphs,
    /// The tree that the structure paper's authors built for Evidence Inference.
    Authors,
}

pub(crate) fn parse(text: &str, id: &str, layout: Layout) -> Result<Document> {
    let text = xml::number_named_characters(text);
    let xml = xml::parse(&text)?;
    let article = xml::article(&xml)?;
    match layout {
        Layout::Sections => sections::document(article, id, Blocks::Typed),
        Layout::SectionsOfParagraphs => sections::document(article, id, Blocks::AsParagraphs),
        Layout::Authors => authors::document(article, id),
    }
}

//! File formats that documents are read from.

mod blocks;
mod docling;
mod docx;
mod front_matter;
mod grid;
mod html;
pub(crate) mod itg;
pub(crate) mod jats;
mod markdown;
mod mathml;
mod numbering;
#[cfg(test)]
mod office_tests;
mod pdf;
mod plain;
mod scripts;
mod section_numbers;
mod tags;
mod tei;
#[cfg(test)]
mod tests;
mod text_buffer;
mod xml;

use std::borrow::Cow;
use std::path::Path;

use anyhow::Context;
use itertools::Itertools;

use super::Document;
use crate::Result;
use crate::component::{Catalog, role};
use crate::support::error::{Blame, require};
use crate::support::{files, limits, wording};

/// Reads one kind of file into a [`Document`].
pub trait Format {
    /// The file extensions of the format, in lower case and with the dot.
    fn endings(&self) -> &[&str];

    /// Whether these contents are plainly of this format. Of several formats with one ending, the
    /// first that says so reads the file, and otherwise the first of all.
    fn claims(&self, _bytes: &[u8]) -> bool {
        false
    }

    /// Parses a file's contents. `id` is the document's id, unless the file states one. A text
    /// format starts with [`decode_text`].
    fn parse(&self, bytes: &[u8], id: &str) -> Result<Document>;

    /// Parses a document that is already text, such as the `text` of a JSON line. A format whose
    /// files declare their encoding overrides this method, so that the text is not decoded twice.
    fn parse_text(&self, text: &str, id: &str) -> Result<Document> {
        self.parse(text.as_bytes(), id)
    }
}
role!(Format, "format");

/// A file's text: UTF-8, or UTF-16 after a byte order mark. Other bytes are an error with their line.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>> {
    Ok(files::decode(bytes, None)?)
}

pub(crate) fn register(formats: &mut Catalog<dyn Format>) -> Result<()> {
    formats.add::<itg::Itg>("itg")?;
    formats.add::<jats::Jats>("jats")?;
    formats.add::<markdown::Markdown>("markdown")?;
    formats.add::<markdown::Mdx>("mdx")?;
    formats.add::<html::Html>("html")?;
    formats.add::<plain::PlainText>("text")?;
    formats.add::<pdf::Pdf>("pdf")?;
    formats.add::<docx::Docx>("docx")?;
    formats.add::<docling::Docling>("docling")?;
    formats.add::<tei::Tei>("tei")
}

impl Catalog<dyn Format> {
    fn all(&self) -> impl Iterator<Item = Box<dyn Format>> {
        self.names().filter_map(|name| self.build_default(name).ok())
    }

    fn for_file(&self, path: &Path) -> impl Iterator<Item = Box<dyn Format>> {
        self.all().filter(|format| files::has_ending(path, format.endings()))
    }

    /// Whether a registered format has the file's extension.
    pub fn can_read(&self, path: &Path) -> bool {
        self.for_file(path).next().is_some()
    }

    /// Reads a document in the format that has the file's extension.
    pub fn read(&self, path: &Path) -> Result<Document> {
        self.parse(path, &self.read_bytes(path)?)
    }

    /// The contents of a file that [`Self::can_read`].
    pub(crate) fn read_bytes(&self, path: &Path) -> Result<Vec<u8>> {
        require!(
            self.can_read(path),
            "{}: unknown document format; the known endings are {}",
            path.display(),
            wording::quoted(self.all().collect_vec().iter().flat_map(|it| it.endings()).unique())
        );
        files::read_bytes(path, limits::DOCUMENT_BYTES).blame(path.display())
    }

    pub(crate) fn parse(&self, path: &Path, bytes: &[u8]) -> Result<Document> {
        let format = self.for_file(path).find_or_first(|format| format.claims(bytes));
        let id = path.file_stem().unwrap_or_default().to_string_lossy();
        format.context("unknown format").and_then(|it| it.parse(bytes, &id)).blame(path.display())
    }
}

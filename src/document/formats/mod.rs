//! File formats that documents are read from.

mod front_matter;
mod grid;
mod html;
pub(crate) mod itg;
pub(crate) mod jats;
mod markdown;
mod mathml;
mod numbering;
mod plain;
mod scripts;
mod tags;
#[cfg(test)]
mod tests;
mod text_buffer;

use std::borrow::Cow;
use std::path::Path;

use super::Document;
use crate::Result;
use crate::component::{Catalog, role};
use crate::support::error::{Blame, bad_input};
use crate::support::{files, limits, wording};

/// Reads one kind of file into a [`Document`].
pub trait Format {
    /// The file extensions of the format, in lower case and with the dot.
    fn endings(&self) -> &[&str];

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
    formats.add::<plain::PlainText>("text")
}

impl Catalog<dyn Format> {
    fn all(&self) -> impl Iterator<Item = Box<dyn Format>> {
        self.names().filter_map(|name| self.build_default(name).ok())
    }

    fn for_file(&self, path: &Path) -> Option<Box<dyn Format>> {
        self.all().find(|format| files::has_ending(path, format.endings()))
    }

    /// Whether a registered format has the file's extension.
    pub fn can_read(&self, path: &Path) -> bool {
        self.for_file(path).is_some()
    }

    /// Reads a document in the format that has the file's extension.
    pub fn read(&self, path: &Path) -> Result<Document> {
        let format = self.for_file(path).ok_or_else(|| {
            let endings: Vec<_> =
                self.all().map(|format| wording::quoted(format.endings())).collect();
            bad_input!(
                "{}: unknown document format; the known endings are {}",
                path.display(),
                endings.join(", ")
            )
        })?;
        let id = path.file_stem().unwrap_or_default().to_string_lossy();
        let bytes = files::read_bytes(path, limits::DOCUMENT_BYTES);
        bytes.and_then(|bytes| format.parse(&bytes, &id)).blame(path.display())
    }
}

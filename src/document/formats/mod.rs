//! File formats that documents are read from.

mod front_matter;
mod grid;
mod html;
pub(crate) mod itg;
pub(crate) mod jats;
mod markdown;
mod mathml;
mod plain;
mod scripts;
mod tags;
#[cfg(test)]
mod tests;
mod words;

use std::path::Path;

use super::Document;
use crate::Result;
use crate::component::{Catalog, role};
use crate::support::error::{Blame, bad_input};
use crate::support::{files, limits, wording};

/// Reads one kind of file into a [`Document`].
pub trait Format {
    /// The endings of its file names, in lower case and with the dot.
    fn endings(&self) -> &[&str];

    /// The name of the encoding that a file's `bytes` declare, such as `Shift_JIS`. A byte order mark
    /// outweighs it, and without either the file is UTF-8.
    fn declared_encoding(&self, _bytes: &[u8]) -> Option<&'static str> {
        None
    }

    /// Parses a file's text. `id` names the document unless the text does.
    fn parse(&self, text: &str, id: &str) -> Result<Document>;
}
role!(Format, "format");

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

    /// Whether the file's name announces a known format.
    pub fn can_read(&self, path: &Path) -> bool {
        self.for_file(path).is_some()
    }

    /// Reads a document in the format that its file name announces.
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
        let declared = |bytes: &[u8]| format.declared_encoding(bytes);
        let text = files::read_declared_text(path, limits::DOCUMENT_BYTES, declared)?;
        format.parse(&text, &id).blame(path.display())
    }
}

//! File formats that documents are read from.

pub(crate) mod itg;
pub(crate) mod jats;

use std::path::Path;

use super::Document;
use crate::Result;
use crate::component::{Catalog, role};
use crate::support::error::{Blame, bad_input};
use crate::support::{files, wording};

/// Reads one kind of file into a [`Document`].
pub trait Format {
    /// The endings of its file names, in lower case and with the dot.
    fn endings(&self) -> &[&str];

    /// Parses a file's text. `id` names the document unless the text does.
    fn parse(&self, text: &str, id: &str) -> Result<Document>;
}
role!(Format, "format");

pub(crate) fn register(formats: &mut Catalog<dyn Format>) -> Result<()> {
    formats.add::<itg::Itg>("itg")?;
    formats.add::<jats::Jats>("jats")
}

impl Catalog<dyn Format> {
    /// Reads a document in the format that its file name announces.
    pub fn read(&self, path: &Path) -> Result<Document> {
        let formats: Vec<_> =
            self.names().map(|name| self.build_default(name)).collect::<Result<_>>()?;
        let format = formats
            .iter()
            .find(|format| files::has_ending(path, format.endings()))
            .ok_or_else(|| {
                let endings = wording::quoted(formats.iter().flat_map(|format| format.endings()));
                bad_input!(
                    "{}: unknown document format; the known endings are {endings}",
                    path.display()
                )
            })?;
        let id = path.file_stem().unwrap_or_default().to_string_lossy();
        format.parse(&files::read_text(path)?, &id).blame(path.display())
    }
}

//! A cache of the documents that JSON lines name or hold, so that each is parsed once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{bail, ensure};

use super::Line;
use crate::Result;
use crate::component::Catalog;
use crate::document::{Document, Format};
use crate::support::error::Blame;
use crate::support::{files, hash};

pub(crate) struct DocumentCache<'a> {
    formats: &'a Catalog<dyn Format>,
    files: HashMap<PathBuf, Arc<Document>>,
    texts: HashMap<String, Arc<Document>>,
}

impl<'a> DocumentCache<'a> {
    pub fn new(formats: &'a Catalog<dyn Format>) -> Self {
        Self { formats, files: HashMap::new(), texts: HashMap::new() }
    }

    /// The document at `path`, under the id `name`. File names alone would clash between folders.
    pub fn open(&mut self, path: &Path, name: &str) -> Result<Arc<Document>> {
        let key = path.canonicalize().blame(path.display())?;
        if !self.files.contains_key(&key) {
            self.files.insert(key.clone(), Arc::new(self.formats.read(path)?.renamed(name)));
        }
        Ok(self.files[&key].clone())
    }

    /// Opens the path that is `written` in `file`. It is relative to `file`, and may have backslashes.
    fn beside(&mut self, file: &Path, written: &str) -> Result<Arc<Document>> {
        self.open(&files::beside(file, written), &written.replace('\\', "/"))
    }

    /// The line's document, if it has one. A path is relative to `file`.
    pub fn document_of(&mut self, line: &Line, file: &Path) -> Result<Option<Arc<Document>>> {
        match (&line.document, &line.text) {
            (Some(_), Some(_)) => bail!("both `document` and `text`; keep one"),
            (Some(written), None) => {
                ensure!(
                    !written.contains('\n'),
                    "`document` is a path; the document itself goes in `text`"
                );
                self.beside(file, written).map(Some)
            }
            (None, Some(text)) => {
                let format = line.format.as_deref().unwrap_or("markdown").to_lowercase();
                let id = format!("text-{}", hash::short(&hash::of_value(&(&format, text))?));
                if !self.texts.contains_key(&id) {
                    let document =
                        self.formats.build_default(&format)?.parse_text(text, "document")?;
                    self.texts.insert(id.clone(), Arc::new(document.renamed(&id)));
                }
                Ok(Some(self.texts[&id].clone()))
            }
            (None, None) => Ok(None),
        }
    }
}

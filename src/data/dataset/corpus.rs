//! Documents without questions or labels.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Data, DataFiles, Dataset, Example, Split};
use crate::Result;
use crate::component::Catalog;
use crate::document::formats::itg::ItgFile;
use crate::document::{Document, Format};
use crate::support::error::require;
use crate::support::files;
use crate::support::progress::note;
use crate::support::wording::count;

/// Documents in any format, as files in a folder or as lines of a `.jsonl` file. All are in the
/// training split until `resplit` divides them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Corpus {}

impl Dataset for Corpus {
    fn provides(&self) -> &[&str] {
        &[]
    }

    fn load(&self, files: &DataFiles, formats: &Catalog<dyn Format>) -> Result<Data> {
        let is_readable = |path: &Path| is_list(path) || formats.can_read(path);
        let all = files.all_for(|path| is_readable(path) && !describes_its_folder(path));
        let (readable, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|path| is_readable(path));
        let (about, readable): (Vec<_>, Vec<_>) =
            readable.into_iter().partition(|path| describes_its_folder(path));
        let by_file: Vec<_> = readable.par_iter().map(|path| read(path, formats)).collect();
        let (mut data, mut documents) = (Data::default(), Vec::new());
        for (path, read) in readable.into_iter().zip(by_file) {
            match read {
                Ok(read) => documents.extend(read),
                // A folder may also hold files that are not documents, such as a `package.json`.
                Err(error) if !files.is_named(path) && !is_list(path) => {
                    data.count("files_that_are_no_documents", 1);
                    note(format!("passing over {error:#}"));
                }
                Err(error) => return Err(error),
            }
        }
        require!(
            !documents.is_empty(),
            "{files}: no documents in a known format; `docstruct components` lists the formats"
        );
        let repeated = documents.iter().map(Document::id).duplicates().next();
        require!(
            repeated.is_none(),
            "{files}: two documents have the id `{}`",
            repeated.unwrap_or_default()
        );

        for (left_out, name, reason) in [
            (others, "files_in_no_known_format", "in no known format"),
            (about, "files_about_the_folder", "about the folder"),
        ] {
            if let Some(first) = left_out.first().map(|path| path.display()) {
                let number = count(left_out.len(), "file");
                data.count(name, left_out.len());
                data.notes.push(format!("left out {number} {reason}, such as {first}"));
            }
        }
        let example = |document: Document| {
            Example::new(document.id().to_owned(), Arc::new(document), None, Vec::new())
        };
        data.splits.insert(Split::Train, documents.into_iter().map(example).collect());
        Ok(data)
    }
}

fn is_list(path: &Path) -> bool {
    files::has_ending(path, &files::JSON_LINES_ENDINGS)
}

/// Whether the file is a corpus's README or licence. A `.jsonl` line can still name such a file.
fn describes_its_folder(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default();
    ["readme", "license", "licence", "copying"].iter().any(|name| stem.eq_ignore_ascii_case(name))
        && files::has_ending(path, &[".md", ".markdown", ".txt"])
}

fn read(path: &Path, formats: &Catalog<dyn Format>) -> Result<Vec<Document>> {
    // Sentences, references and metadata are most of an ITG file, and nothing here reads them.
    let tree = |document: Document| Ok(document.pruned(|_| true)?.0);
    if is_list(path) {
        files::read_json_lines(path, |line| tree(read_line(line, path, formats)?))
    } else {
        Ok(vec![tree(formats.read(path)?)?])
    }
}

/// Reads a line that is an ITG document, `{"path"}` relative to `file`, or `{"id", "format", "text"}`.
fn read_line(line: Value, file: &Path, formats: &Catalog<dyn Format>) -> Result<Document> {
    #[derive(Deserialize)]
    struct Inline {
        id: String,
        format: String,
        text: String,
    }
    if line.get("nodes").is_some() {
        ItgFile::deserialize(line)?.into_document()
    } else if let Some(path) = line.get("path") {
        formats.read(&files::beside(file, <&str>::deserialize(path)?))
    } else {
        let inline = Inline::deserialize(line)
            .context("expected an ITG document, `path`, or `id`, `format` and `text`")?;
        formats.build_default(&inline.format.to_lowercase())?.parse_text(&inline.text, &inline.id)
    }
}

//! Parsed documents and their stems, cached by the content of their files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::component::Catalog;
use crate::document::formats::itg::ItgFile;
use crate::document::{Document, Format, NodeId};
use crate::support::progress::note;
use crate::support::{bm25, cache, files, hash, wording};

/// Part of the cache's key. Raise it when a format gives other text within one version.
const READERS: u32 = 1;
/// How many headings above a passage count as its words.
const HEADINGS: usize = 6;

pub(super) struct Entry {
    pub document: Document,
    /// The stems of the headings and text of each of its [`passages`].
    pub stems: Vec<String>,
    /// Whether the file had to be parsed.
    pub is_new: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    document: T,
    states_title: bool,
    stems: Vec<String>,
}

/// The nodes that a question can be answered from, in reading order.
pub(super) fn passages(document: &Document) -> impl Iterator<Item = NodeId> {
    let is_passage =
        |&id: &NodeId| !document.node(id).is_heading() && !document.node(id).text().is_empty();
    document.reading_order()[1..].iter().copied().filter(is_passage)
}

pub(super) struct Store<'a> {
    folder: PathBuf,
    formats: &'a Catalog<dyn Format>,
}

impl<'a> Store<'a> {
    pub fn open(formats: &'a Catalog<dyn Format>) -> Result<Self> {
        let readers = formats.names().map(|name| (name, formats.version(name))).collect_vec();
        let key = hash::of_value(&(env!("CARGO_PKG_VERSION"), READERS, readers))?;
        let entry = cache::stage_folder("documents", &key)?;
        drop(cache::extend(&entry, "the documents of ask")?);
        // The documents may be private, wherever the cache is.
        // SAFETY: `geteuid` takes no arguments and cannot fail.
        let user = unsafe { libc::geteuid() };
        let folder = entry.join(format!("user-{}", user));
        files::create_folder(&folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        Ok(Self { folder, formats })
    }

    /// The document at `path`, under that path as its id. A damaged copy is made again.
    pub fn read(&self, path: &Path) -> Result<Entry> {
        let bytes = self.formats.read_bytes(path)?;
        // The name decides the format, the ids of the nodes and perhaps the title.
        let key = hash::of_value(&(
            hash::of_bytes(&bytes),
            path.file_name().map(|it| it.to_string_lossy()),
        ))?;
        let (file, id) = (self.folder.join(format!("{key}.json")), path.to_string_lossy());
        let cached = || {
            let stored: Stored<ItgFile> = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
            let document = stored.document.into_document().ok()?.stating_title(stored.states_title);
            (passages(&document).count() == stored.stems.len()).then_some((document, stored.stems))
        };
        if let Some((document, stems)) = cached() {
            return Ok(Entry { document: document.renamed(&id), stems, is_new: false });
        }
        let document = self.formats.parse(path, &bytes)?;
        let stem = |node| {
            let headings =
                document.heading_path(node).into_iter().rev().take(HEADINGS).map(wording::excerpt);
            bm25::stems(&headings.chain([document.node(node).text().to_owned()]).join("\n"))
        };
        let (stems, states_title) =
            (passages(&document).map(stem).collect(), !document.is_titled_by_name());
        let stored = Stored { document: document.to_itg()?, states_title, stems };
        if let Err(error) = files::write_text(&file, &serde_json::to_string(&stored)?) {
            note(format!("warning: {id} is not cached: {error:#}"));
        }
        Ok(Entry { document: document.renamed(&id), stems: stored.stems, is_new: true })
    }
}

//! The documents that `predict` is given: files, and folders of them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::page::Page;
use crate::Result;
use crate::component::Catalog;
use crate::data::dataset::jsonl::{DocumentCache, Line};
use crate::data::dataset::{DataFiles, Location};
use crate::document::{Document, Format};
use crate::support::error::{Blame, require};
use crate::support::files;
use crate::support::progress::note;
use crate::support::wording::count;

pub(crate) struct Documents<'a> {
    formats: &'a Catalog<dyn Format>,
    cache: DocumentCache<'a>,
    /// Each path on the command line, with the files in it if it is a folder.
    named: Vec<(&'a Path, Option<Vec<PathBuf>>)>,
    /// All of those files, by their names.
    by_name: HashMap<OsString, Vec<PathBuf>>,
}

impl<'a> Documents<'a> {
    /// Lists the folders among `paths`, and reads nothing yet.
    pub fn new(paths: &'a [PathBuf], formats: &'a Catalog<dyn Format>) -> Result<Self> {
        let list = |path: &'a PathBuf| -> Result<_> {
            if !path.metadata().blame(path.display())?.is_dir() {
                return Ok((path.as_path(), None));
            }
            let files = DataFiles::gather(&[Location(path.display().to_string())])?;
            let files = files.all_for(|file| formats.can_read(file));
            Ok((path.as_path(), Some(files.into_iter().map(Path::to_owned).collect_vec())))
        };
        let named: Vec<_> = paths.iter().map(list).try_collect()?;
        let all = named
            .iter()
            .flat_map(|(path, files)| files.clone().unwrap_or_else(|| vec![path.to_path_buf()]));
        let by_name = all.into_group_map_by(|path| path.file_name().unwrap_or_default().to_owned());
        Ok(Self { formats, cache: DocumentCache::new(formats), named, by_name })
    }

    /// Reads each document once. A file on the command line must be a document, while other files
    /// in a folder are skipped with a message. The file of `questions` is no document of its
    /// folder.
    pub fn all(&mut self, questions: Option<&Path>) -> Result<Vec<Arc<Document>>> {
        let mut cache = std::mem::replace(&mut self.cache, DocumentCache::new(self.formats));
        let documents = self.read_with(questions, |path| cache.open(path, &path.to_string_lossy()));
        self.cache = cache;
        Ok(documents?.into_iter().unique_by(Arc::as_ptr).collect())
    }

    /// Every file that [`Self::read_with`] may open.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_name.values().flatten()
    }

    /// [`Self::all`] with another way to `open` a file, which may come more than once.
    pub fn read_with<T>(
        &self,
        questions: Option<&Path>,
        mut open: impl FnMut(&Path) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (mut documents, mut reported) = (Vec::new(), HashSet::new());
        let questions = questions.and_then(|file| file.canonicalize().ok());
        let is_questions =
            |file: &Path| questions.is_some() && file.canonicalize().ok() == questions;
        for (path, files) in &self.named {
            let Some(files) = files else {
                documents.push(open(path)?);
                continue;
            };
            let (known, others): (Vec<_>, Vec<_>) = files
                .iter()
                .filter(|file| !is_questions(file))
                .partition(|file| self.formats.can_read(file));
            let before = documents.len();
            for file in known.into_iter().filter(|file| !Page::is_at(file)) {
                match open(file) {
                    Ok(document) => documents.push(document),
                    Err(error) if reported.insert(file.canonicalize().unwrap_or(file.clone())) => {
                        note(format!("passing over {error:#}"))
                    }
                    Err(_) => {}
                }
            }
            let folder = path.display();
            require!(documents.len() > before, "{folder} has no documents in a known format");
            if let Some(first) = others.first().map(|file| file.display()) {
                let number = count(others.len(), "file");
                note(format!("left out {number} in no known format, such as {first}"));
            }
        }
        Ok(documents)
    }

    /// Reads the files on the command line, but not those in its folders.
    pub fn named_files(&mut self) -> Result<Vec<Arc<Document>>> {
        let files = self.named.iter().filter(|(_, files)| files.is_none());
        files.map(|(path, _)| self.cache.open(path, &path.to_string_lossy())).collect()
    }

    /// The document of a JSON line in `file`, if it has one.
    pub fn document_of(&mut self, line: &Line, file: &Path) -> Result<Option<Arc<Document>>> {
        match (&line.document, &line.text) {
            (Some(written), None) if !written.contains('\n') => self.find(file, written).map(Some),
            _ => self.cache.document_of(line, file),
        }
    }

    /// The document that a question in `file` names as `written`: a path from that file or from a
    /// folder on the command line, or else the end of the path of any listed document.
    pub fn find(&mut self, file: &Path, written: &str) -> Result<Arc<Document>> {
        let (beside, name) = (files::beside(file, written), written.replace('\\', "/"));
        let folders = self.named.iter().filter(|(_, files)| files.is_some());
        let mut found = folders.map(|(folder, _)| folder.join(&name)).collect_vec();
        found.insert(0, beside.clone());
        found.retain(|path| path.exists());
        if found.is_empty() {
            let same_name = Path::new(&name).file_name().and_then(|last| self.by_name.get(last));
            found.extend(same_name.into_iter().flatten().filter(|it| it.ends_with(&name)).cloned());
        }
        let found = found.into_iter().unique_by(|path| path.canonicalize().ok()).collect_vec();
        require!(
            found.len() <= 1,
            "`{written}` may be {}; write more of its path",
            found.iter().map(|path| path.display()).join(" or ")
        );
        self.cache.open(found.first().unwrap_or(&beside), &name)
    }
}

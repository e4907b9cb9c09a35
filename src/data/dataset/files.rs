//! Finds a data set's files. Folders are listed and archives unpacked only when a search needs it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fmt, fs};

use globset::GlobMatcher;
use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use super::{Location, Split, archive};
use crate::Result;
use crate::support::error::{Blame, require};
use crate::support::progress::note;

/// Files in deeper folders are not seen.
const MAX_DEPTH: usize = 32;
/// The files that mark a folder as a run, a model or a report, none of which is data.
const MARKS_OF_OUTPUT: [&[&str]; 3] =
    [&["manifest.json", "recipe.toml"], &["docstruct.json"], &[".report.json"]];

/// The files under a recipe's `data.path`.
#[derive(Debug)]
pub struct DataFiles {
    described: String,
    /// The files and folders that `data.path` names.
    named: Sources,
    /// The archives at the top of the locations that are folders.
    packed: OnceLock<Sources>,
}

/// A file, a folder or the contents of an archive.
#[derive(Debug)]
struct Source {
    root: PathBuf,
    selection: Option<GlobMatcher>,
    /// Whether `root` is in the cache, and holds an archive's files or a download.
    is_unpacked: bool,
}

#[derive(Debug)]
struct Sources {
    sources: Vec<Source>,
    /// All files, indexed by their lower-case name.
    by_name: OnceLock<HashMap<String, Vec<Listed>>>,
}

#[derive(Debug)]
struct Listed {
    /// The index of the file's source.
    source: usize,
    depth: usize,
    path: PathBuf,
}

impl DataFiles {
    pub(crate) fn gather(locations: &[Location]) -> Result<Self> {
        let source = |location: &Location| {
            let (root, selection) = (location.fetch()?, location.selection()?);
            if archive::is_archive(&root) {
                return Source::of_archive(&root);
            }
            if root.is_dir() {
                fs::read_dir(&root).blame(root.display())?;
            }
            Ok(Source { root, selection, is_unpacked: location.is_url() })
        };
        Ok(Self {
            described: locations.iter().join(", "),
            named: Sources::new(locations.iter().map(source).try_collect()?),
            packed: OnceLock::new(),
        })
    }

    fn packed(&self) -> &Sources {
        // A folder may well hold an archive that has nothing to do with the data.
        let unpack = |path: PathBuf| {
            let source = Source::of_archive(&path);
            source.inspect_err(|error| note(format!("passing over an archive: {error:#}"))).ok()
        };
        self.packed.get_or_init(|| {
            let tops = self.named.sources.iter().flat_map(|source| {
                entries_of(&source.root).into_iter().filter(|path| source.selects(path))
            });
            Sources::new(tops.filter(|path| archive::is_archive(path)).filter_map(unpack).collect())
        })
    }

    /// The named locations, and then the archives in them, which are unpacked only if they are reached.
    fn tiers(&self) -> impl Iterator<Item = &Sources> {
        std::iter::once(&self.named).chain(std::iter::once_with(|| self.packed()))
    }

    /// Every file, sorted by path. Hidden ones and docstruct's own output are left out, and archives
    /// are opened.
    pub fn all(&self) -> Vec<&Path> {
        self.tiers().flat_map(Sources::paths).sorted().collect()
    }

    /// As [`Self::all`], but the archives in a folder are opened only if no other file `is_wanted`.
    pub(crate) fn all_for(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<&Path> {
        match self.named.paths().any(is_wanted) {
            true => self.named.paths().sorted().collect(),
            false => self.all(),
        }
    }

    /// Whether a location names this very file, and not a folder that holds it.
    pub(crate) fn is_named(&self, path: &Path) -> bool {
        self.named.sources.iter().any(|source| source.root == path)
    }

    /// The files directly in the locations, not in their subfolders. An archive may have one top
    /// folder, and the archives in a folder are opened only if no other file `is_wanted`.
    pub(crate) fn top(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let top_of = |tier: &Sources| {
            tier.sources.iter().flat_map(|source| source.top(&is_wanted)).collect_vec()
        };
        let mut tops = self.tiers().map(top_of);
        let found = tops.find(|paths| paths.iter().any(|path| is_wanted(path)));
        found.unwrap_or_else(|| top_of(&self.named))
    }

    /// The file of this name, in any letter case. Of several, the one nearest the top wins, and
    /// one on disk before one in an archive; a tie is an error.
    pub fn find(&self, name: &str) -> Result<Option<&Path>> {
        let found = self.tiers().map(|tier| self.nearest(tier, name, |_| true));
        found.flatten_ok().next().transpose()
    }

    /// Finds each split's file by the first of its `names` that exists. Official layouts keep the
    /// splits side by side, so a file that lies deeper than the others is a stray copy.
    pub(super) fn find_splits(
        &self,
        names: impl Fn(Split) -> Vec<String>,
    ) -> Result<Vec<(Split, &Path)>> {
        let all_names = Split::ALL.map(&names).concat();
        let find = |tier, name: &String| {
            let others = all_names.iter().flat_map(|name| Sources::named(tier, name));
            let depths = others.map(|file| (file.source, file.depth)).into_grouping_map().min();
            self.nearest(tier, name, |file| file.depth == depths[&file.source])
        };
        let mut found = Vec::new();
        for split in Split::ALL {
            let names = names(split);
            let paths =
                self.tiers().flat_map(|tier| names.iter().map(move |name| find(tier, name)));
            found.extend(paths.flatten_ok().next().transpose()?.map(|path| (split, path)));
        }
        Ok(found)
    }

    fn nearest<'a>(
        &self,
        tier: &'a Sources,
        name: &str,
        counts: impl Fn(&Listed) -> bool,
    ) -> Result<Option<&'a Path>> {
        let found = tier.named(name).iter().filter(|file| counts(file));
        let nearest =
            found.min_set_by_key(|file| (tier.sources[file.source].is_unpacked, file.depth));
        require!(
            nearest.len() <= 1,
            "{self}: more than one `{name}`, so point at one folder: {}",
            nearest.iter().map(|file| file.path.display()).join(", ")
        );
        Ok(nearest.first().map(|&file| file.path.as_path()))
    }
}

/// Shows the locations as the recipe gives them, without secrets.
impl fmt::Display for DataFiles {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.described)
    }
}

impl Sources {
    fn new(sources: Vec<Source>) -> Self {
        Self { sources, by_name: OnceLock::new() }
    }

    fn by_name(&self) -> &HashMap<String, Vec<Listed>> {
        self.by_name.get_or_init(|| {
            let listed = self.sources.iter().enumerate().flat_map(|(index, source)| {
                source.walk().map(move |entry| {
                    let name = entry.file_name().to_string_lossy().to_lowercase();
                    (name, Listed { source: index, depth: entry.depth(), path: entry.into_path() })
                })
            });
            listed.into_group_map()
        })
    }

    fn named(&self, name: &str) -> &[Listed] {
        self.by_name().get(&name.to_lowercase()).map_or(&[], Vec::as_slice)
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.by_name().values().flatten().map(|file| file.path.as_path())
    }
}

impl Source {
    fn of_archive(path: &Path) -> Result<Self> {
        Ok(Self { root: archive::unpacked(path)?, selection: None, is_unpacked: true })
    }

    fn selects(&self, path: &Path) -> bool {
        let inner = path.strip_prefix(&self.root).unwrap_or(path);
        self.selection.as_ref().is_none_or(|selection| selection.is_match(inner))
    }

    /// The files at any depth. A link loop or a folder that cannot be read is reported and skipped.
    fn walk(&self) -> impl Iterator<Item = DirEntry> {
        let is_output = |folder: &Path| {
            MARKS_OF_OUTPUT.iter().any(|marks| marks.iter().all(|name| folder.join(name).exists()))
        };
        let is_left_out = move |entry: &DirEntry| {
            is_hidden(entry.path()) || (entry.file_type().is_dir() && is_output(entry.path()))
        };
        let walk = WalkDir::new(&self.root).follow_links(true).max_depth(MAX_DEPTH);
        walk.sort_by_file_name()
            .into_iter()
            .filter_entry(move |entry| entry.depth() == 0 || !is_left_out(entry))
            .filter_map(|entry| {
                entry.inspect_err(|error| note(format!("passing over: {error}"))).ok()
            })
            .filter(|entry| entry.file_type().is_file() && self.selects(entry.path()))
    }

    fn top(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        if !self.root.is_dir() {
            return vec![self.root.clone()];
        }
        if self.selection.is_some() {
            let wanted = self.walk().filter(|entry| is_wanted(entry.path()));
            return wanted
                .min_set_by_key(DirEntry::depth)
                .into_iter()
                .map(DirEntry::into_path)
                .collect();
        }
        let list = |folder: &Path| -> (Vec<_>, Vec<_>) {
            entries_of(folder).into_iter().partition(|path| path.is_dir())
        };
        let (folders, files) = list(&self.root);
        match &folders[..] {
            [only] if self.is_unpacked && !files.iter().any(|path| is_wanted(path)) => list(only).1,
            _ => files,
        }
    }
}

fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || ["lost+found", "__MACOSX"].contains(&&*name)
}

/// The paths in a folder that are not hidden, sorted.
fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| !is_hidden(path)).sorted().collect()
}

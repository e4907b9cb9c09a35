//! The source files and flags of a recipe, and how the paths written in each are resolved.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::data::dataset::Location;
use crate::support::{bundled, files, limits, wording};

/// A byte range in one source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub source: usize,
    pub span: Range<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A file, by its canonical path.
    Disk(PathBuf),
    /// A file under the compiled-in `recipes/`.
    Bundled(PathBuf),
    CommandLine,
}

/// The kind of shipped file that a name refers to.
#[derive(Clone, Copy)]
pub(crate) enum ShippedKind {
    Recipes,
    Sweeps,
}

impl ShippedKind {
    fn folder(self) -> &'static Path {
        Path::new(match self {
            Self::Recipes => "",
            Self::Sweeps => bundled::SWEEPS,
        })
    }
}

pub(crate) struct Source {
    /// The source's name in messages.
    pub name: String,
    pub text: String,
    pub origin: Origin,
    /// The `extends` entry that named this source.
    pub extended_at: Option<Place>,
}

#[derive(Default)]
pub(crate) struct Sources(Vec<Source>);

impl Sources {
    pub fn add(&mut self, source: Source) -> usize {
        self.0.push(source);
        self.0.len() - 1
    }

    pub fn get(&self, index: usize) -> &Source {
        &self.0[index]
    }

    /// The place as `file:line`.
    pub fn describe(&self, place: &Place) -> String {
        let source = self.get(place.source);
        format!("{}:{}", source.name, files::line_at(&source.text, place.span.start))
    }
}

impl Source {
    pub fn of_flag(flag: &str, text: String) -> Self {
        Self { name: flag.to_owned(), text, origin: Origin::CommandLine, extended_at: None }
    }

    /// The file that this source calls `name`: one beside it, or else a shipped one.
    pub fn open(&self, name: &str, kind: ShippedKind) -> Result<Option<Source>> {
        let source = |name, text, origin| Some(Source { name, text, origin, extended_at: None });
        let shipped = name.strip_prefix(bundled::SCHEME);
        let name = shipped.unwrap_or(name);
        let endings = [name.to_owned(), format!("{name}.toml")];
        let (disk_folder, bundled_folder) = match &self.origin {
            _ if shipped.is_some() => (None, None),
            Origin::Disk(file) => (file.parent(), None),
            Origin::Bundled(file) => (None, file.parent()),
            Origin::CommandLine => (Some(Path::new("")), None),
        };
        for (folder, file) in itertools::iproduct!(disk_folder, &endings) {
            let path = folder.join(expand_home(file));
            if path.is_file() {
                let shown = Path::new(&self.name).parent().unwrap_or(Path::new(""));
                let shown = bundled::join(shown, file).display().to_string();
                return Ok(source(
                    shown,
                    files::read_text_within(&path, limits::RECIPE_BYTES)?,
                    Origin::Disk(path.canonicalize()?),
                ));
            }
        }
        Ok(Self::shipped(name, bundled_folder.unwrap_or(kind.folder())))
    }

    /// The compiled-in file that `name` means, seen from `folder`.
    pub fn shipped(name: &str, folder: &Path) -> Option<Source> {
        [name.to_owned(), format!("{name}.toml")].iter().find_map(|file| {
            let path = bundled::join(folder, file);
            Some(Source {
                name: format!("{}{}", bundled::SCHEME, path.display()),
                text: bundled::text(&path)?.to_owned(),
                origin: Origin::Bundled(path),
                extended_at: None,
            })
        })
    }

    /// Help for a `name` that [`Self::open`] did not find.
    pub fn suggest(&self, name: &str, kind: ShippedKind) -> String {
        let name = Path::new(name);
        let folder = name.parent().unwrap_or(Path::new(""));
        let beside = self
            .on_disk(&folder.join(".").to_string_lossy())
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let mut choices: Vec<_> = beside
            .filter(|entry| files::has_ending(&entry.path(), &[".toml"]))
            .map(|entry| folder.join(entry.file_name()).display().to_string())
            .collect();
        choices.sort();
        choices.extend(bundled::names_in(kind.folder()).into_iter().map(String::from));
        wording::suggest(&name.to_string_lossy(), choices)
    }

    /// Resolves a data location, so that it does not depend on the working directory.
    pub fn locate(&self, written: &str) -> String {
        match &self.origin {
            _ if Location(written.to_owned()).is_url() || written.starts_with(bundled::SCHEME) => {
                written.to_owned()
            }
            Origin::Bundled(file) => {
                let path = bundled::join(file.parent().unwrap_or(Path::new("")), written);
                format!("{}{}", bundled::SCHEME, path.display())
            }
            _ => self.on_disk(written).display().to_string(),
        }
    }

    /// Resolves a recipe's name, so that it does not depend on the working directory.
    pub fn locate_recipe(&self, written: &str) -> Option<String> {
        let found = self.open(written, ShippedKind::Recipes).ok()??;
        Some(if let Origin::Disk(path) = found.origin {
            path.display().to_string()
        } else {
            found.name
        })
    }

    /// Makes a checkpoint folder absolute, and leaves a hub name as it is.
    pub fn locate_checkpoint(&self, written: &str) -> String {
        let could_be_on_hub = !written.starts_with(['.', '/', '~'])
            && !written.ends_with('/')
            // A revision, after `@`, may have slashes of its own.
            && written.chars().take_while(|&it| it != '@').filter(|&it| it == '/').count() <= 1;
        let is_folder =
            !matches!(self.origin, Origin::Bundled(_)) && self.on_disk(written).is_dir();
        if could_be_on_hub && !is_folder {
            written.to_owned()
        } else {
            self.on_disk(written).display().to_string()
        }
    }

    fn on_disk(&self, written: &str) -> PathBuf {
        let path = match &self.origin {
            Origin::Disk(file) => file.parent().unwrap_or(file).join(expand_home(written)),
            _ => expand_home(written),
        };
        let path = std::path::absolute(&path).unwrap_or(path);
        // Only the folder is resolved: the name of a linked file still tells its format.
        match (path.parent().and_then(|folder| folder.canonicalize().ok()), path.file_name()) {
            (Some(folder), Some(name)) => folder.join(name),
            _ => path,
        }
    }
}

/// No shell expands `~` inside a recipe or after `KEY=`.
fn expand_home(path: &str) -> PathBuf {
    path.strip_prefix("~/")
        .zip(dirs::home_dir())
        .map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

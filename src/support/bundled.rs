//! The shipped recipes and sample data, compiled into the binary.

use std::path::{Component, Path, PathBuf};

use include_dir::{Dir, DirEntry, File, include_dir};

use super::error::{Result, bad_input};
use super::{cache, hash};

/// The prefix of a location inside the compiled-in `recipes/` folder.
pub(crate) const SCHEME: &str = "bundled:";

/// The folder of the shipped sweeps, within `recipes/`.
pub(crate) const SWEEPS: &str = "sweeps";

static RECIPES: Dir = include_dir!("$CARGO_MANIFEST_DIR/recipes");

pub(crate) fn text(path: &Path) -> Option<&'static str> {
    RECIPES.get_file(path)?.contents_utf8()
}

/// The names that `docstruct run` takes in place of a file.
pub(crate) fn recipe_names() -> Vec<&'static str> {
    names_in(Path::new(""))
}

/// The names of the TOML files directly in `folder`, without their extension.
pub(crate) fn names_in(folder: &Path) -> Vec<&'static str> {
    let paths = files_under(&RECIPES).into_iter().map(File::path);
    paths
        .filter(|path| path.parent() == Some(folder))
        .filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".toml"))
        .collect()
}

/// Joins two paths and resolves `..`, as no file system does for compiled-in files.
pub(crate) fn join(folder: &Path, relative: &str) -> PathBuf {
    let mut joined = folder.to_owned();
    for part in Path::new(relative).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if joined.pop() => {}
            other => joined.push(other),
        }
    }
    joined
}

/// Writes a compiled-in folder to the cache and returns its path there.
pub(crate) fn extract(path: &str) -> Result<PathBuf> {
    let folder = RECIPES.get_dir(path).ok_or_else(|| bad_input!("no bundled folder `{path}`"))?;
    let contents: Vec<_> = files_under(folder)
        .iter()
        .map(|file| (file.path(), hash::of_bytes(file.contents())))
        .collect();
    let key = format!("bundled-{}", hash::short(&hash::of_value(&contents)?));
    let root = cache::data_folder(&key, |root| {
        std::fs::create_dir_all(root.join(path))?;
        Ok(folder.extract(root)?)
    })?;
    Ok(root.join(path))
}

/// The relative path and the text of each file under a compiled-in folder.
pub(crate) fn texts_under(folder: &str) -> impl Iterator<Item = (&'static Path, &'static str)> {
    let files = RECIPES.get_dir(folder).into_iter().flat_map(files_under);
    files.filter_map(move |file| {
        Some((file.path().strip_prefix(folder).ok()?, file.contents_utf8()?))
    })
}

fn files_under(folder: &'static Dir) -> Vec<&'static File<'static>> {
    let entries = folder.entries().iter();
    entries
        .flat_map(|entry| match entry {
            DirEntry::Dir(inner) => files_under(inner),
            DirEntry::File(file) => vec![file],
        })
        .collect()
}

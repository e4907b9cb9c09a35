//! The project that `docstruct init` writes.

use std::path::{Path, PathBuf};

use super::schema;
use crate::support::error::require;
use crate::support::{bundled, files};
use crate::{Registry, Result};

/// The schema file that the first line of the starter recipe refers to.
const SCHEMA_FILE: &str = "recipe.schema.json";
const SHIPPED_SCHEMA: &str = "../../schemas/recipe.json";

pub(crate) fn write(folder: &Path, registry: &Registry) -> Result<()> {
    let mut contents: Vec<(PathBuf, String)> = bundled::texts_under("starter")
        .map(|(path, text)| {
            (folder.join(path), text.replace(SHIPPED_SCHEMA, &format!("./{SCHEMA_FILE}")))
        })
        .collect();
    // This binary's own schema, which has its plugins' settings too.
    contents.push((
        folder.join(SCHEMA_FILE),
        serde_json::to_string_pretty(&schema::generate(registry))? + "\n",
    ));
    // An `init` that was stopped has left some of the files, and the same command adds the others.
    let is_written =
        |(path, text): &(PathBuf, String)| files::start_of(path, text.len() + 1) == text.as_bytes();
    if !contents.iter().all(is_written) {
        contents.retain(|file| !is_written(file));
    }
    for (path, _) in &contents {
        require!(
            path.symlink_metadata().is_err(),
            "{} is there already; name a new folder, as in `docstruct init my-project`",
            path.display()
        );
    }
    files::create_folder(folder)?;
    contents.iter().try_for_each(|(path, text)| files::write_text(path, text))
}

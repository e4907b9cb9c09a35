use std::path::PathBuf;

use super::print;
use crate::recipe::starter::{self, Starter};
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct InitArgs {
    /// The project's folder; no file in it is overwritten
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// What the project learns
    #[arg(long, value_enum, ignore_case = true, default_value = "question-answering")]
    task: Starter,
}

impl InitArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        starter::write(self.task, &self.folder, registry)?;
        let folder = self.folder.display();
        print(&format!(
            "wrote a starter project to {folder}; in that folder, `docstruct run recipe.toml` trains it, and README.md says how to go on"
        ))
    }
}

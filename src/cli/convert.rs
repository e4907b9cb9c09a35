use std::path::PathBuf;

use super::{print, print_json};
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct Convert {
    /// A document; its file name tells its format
    #[arg(value_name = "DOC")]
    document: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value = "itg")]
    to: Form,
}

#[derive(Clone, clap::ValueEnum)]
enum Form {
    Itg,
    Outline,
}

impl Convert {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let document = registry.formats.read(&self.document)?;
        match self.to {
            Form::Itg => print_json(&document.to_itg()?),
            Form::Outline => print(&document.outline()),
        }
    }
}

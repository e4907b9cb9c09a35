use std::path::PathBuf;

use super::{print, print_json};
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct ConvertArgs {
    /// A document, whose extension determines its format
    #[arg(value_name = "DOC")]
    document: PathBuf,
    /// The format to print
    #[arg(long, value_enum, default_value = "itg")]
    to: OutputFormat,
}

#[derive(Clone, clap::ValueEnum)]
enum OutputFormat {
    Itg,
    Outline,
}

impl ConvertArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let document = registry.formats.read(&self.document)?;
        match self.to {
            OutputFormat::Itg => print_json(&document.to_itg()?),
            OutputFormat::Outline => print(&document.outline()),
        }
    }
}

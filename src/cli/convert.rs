use std::path::PathBuf;

use super::{print, print_json, print_json_line};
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
    /// A JSON line for each node
    Nodes,
}

impl ConvertArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let document = registry.formats.read(&self.document)?;
        match self.to {
            OutputFormat::Itg => print_json(&document.to_itg()?),
            OutputFormat::Outline => print(&document.outline()),
            OutputFormat::Nodes => document
                .reading_order()
                .iter()
                .try_for_each(|&id| print_json_line(&document.row(id))),
        }
    }
}

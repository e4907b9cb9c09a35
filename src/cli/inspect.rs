use std::path::PathBuf;

use super::input::InputArgs;
use super::{print, print_json_line};
use crate::data::input::Inspection;
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct InspectArgs {
    #[command(flatten)]
    input: InputArgs,
    /// A document
    #[arg(value_name = "DOC")]
    document: PathBuf,
    /// Print JSON, with all token ids and node spans
    #[arg(long)]
    json: bool,
}

impl InspectArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let (reader, document) =
            (self.input.reader(registry)?, registry.formats.read(&self.document)?);
        let input = reader.input(&document, self.document.display())?;
        let inspection =
            Inspection { builder: &reader.blueprint.inputs, document: &document, input: &input };
        if self.json {
            print_json_line(&inspection.to_json())
        } else {
            print(&inspection.to_string())
        }
    }
}

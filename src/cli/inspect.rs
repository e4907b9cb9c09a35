use super::input::{InputArgs, PreparedInput};
use super::{print, print_json_line};
use crate::data::input::Inspection;
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct InspectArgs {
    #[command(flatten)]
    input: InputArgs,
    /// Print JSON, with all token ids and node spans
    #[arg(long)]
    json: bool,
}

impl InspectArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let PreparedInput { blueprint, document, input, .. } = self.input.prepare(registry)?;
        let inspection =
            Inspection { builder: &blueprint.inputs, document: &document, input: &input };
        if self.json {
            print_json_line(&inspection.to_json())
        } else {
            print(&inspection.to_string())
        }
    }
}

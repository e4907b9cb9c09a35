use super::input::{Opened, Reading};
use super::{print, print_json_line};
use crate::data::input::Inspection;
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct Inspect {
    #[command(flatten)]
    reading: Reading,
    /// Print JSON with every id
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let Opened { blueprint, document, input, .. } = self.reading.open(registry)?;
        let inspection =
            Inspection { builder: &blueprint.inputs, document: &document, input: &input };
        if self.json {
            print_json_line(&inspection.to_json())
        } else {
            print(&inspection.to_string())
        }
    }
}

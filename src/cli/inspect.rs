use super::print;
use super::reading::{Opened, Reading};
use crate::input::Inspection;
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
        print(&if self.json { inspection.to_json().to_string() } else { inspection.to_string() })
    }
}

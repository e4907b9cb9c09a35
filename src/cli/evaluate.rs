use std::path::PathBuf;

use super::print_json;
use crate::inference::Evaluation;
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct Evaluate {
    /// The `model` folder of a run
    model: PathBuf,
    #[command(flatten)]
    evaluation: Evaluation,
}

impl Evaluate {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        print_json(&self.evaluation.of(&self.model, registry)?)
    }
}

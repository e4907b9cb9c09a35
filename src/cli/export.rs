use std::path::PathBuf;

use super::print;
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct ExportArgs {
    /// The `model` folder of a run
    model: PathBuf,
    /// The folder to write, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl ExportArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        print(&crate::model::export(&self.model, &self.out, registry)?.join("\n"))
    }
}

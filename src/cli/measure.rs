use std::path::PathBuf;

use crate::experiment::benchmark::Case;
use crate::support::files;
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct MeasureArgs {
    /// The case, as JSON
    case: PathBuf,
}

impl MeasureArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        super::print_json(&files::read_json::<Case>(&self.case)?.measure(registry)?)
    }
}

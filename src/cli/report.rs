use std::path::PathBuf;

use super::print;
use crate::experiment::report;
use crate::support::progress::note;
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct ReportArgs {
    /// Folders with runs anywhere below them, and CSV files of scores
    #[arg(required = true, value_name = "DIR|CSV")]
    inputs: Vec<PathBuf>,
    /// Write report.html, the tables and the figures to DIR
    #[arg(long, value_name = "DIR", default_value = "report")]
    out: PathBuf,
    /// The recipe to compare the others with, on its tasks; repeat it for several models
    /// [default: <model>-vanilla, sdhg or fid]
    #[arg(long = "baseline", value_name = "RECIPE")]
    baselines: Vec<String>,
    /// What divides the examples in the figures of slices: length, evidence-depth,
    /// evidence-position or meta.KEY [default: length]
    #[arg(long)]
    by: Option<report::By>,
}

impl ReportArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let written =
            report::write(&self.inputs, &self.baselines, self.by.as_ref(), &self.out, registry)?;
        let printed = print(&written.markdown);
        // The notes come after the tables, where the user sees them, even if printing failed.
        written.notes.iter().for_each(note);
        printed
    }
}

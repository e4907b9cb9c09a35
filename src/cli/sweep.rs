use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::print;
use crate::experiment::report;
use crate::experiment::sweep::{self, Plan, State, local, slurm};
use crate::support::interrupt;
use crate::support::progress::note;
use crate::support::wording::count;
use crate::{Overrides, Registry, Result};

#[derive(clap::Args)]
pub(super) struct SweepArgs {
    /// A sweep file, or the name of a shipped sweep: structure, sdhg or ranking
    sweep: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// Write to DIR/<run>/<task>/seed-<N>/ [default: runs/sweeps/<sweep>[@<profile>]]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Submit the jobs to Slurm, as the file's `[slurm]` says
    #[arg(long)]
    slurm: bool,
    /// Restart each run, finished or not, whose settings or data have changed
    #[arg(long)]
    replace_changed: bool,
    /// Check every run and show which are finished, without starting any
    #[arg(long)]
    dry_run: bool,
}

impl SweepArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let sweep = sweep::Sweep::load(&self.sweep, &self.overrides, registry)?;
        let out = self.out.unwrap_or_else(|| Path::new("runs/sweeps").join(&sweep.name));
        let plan = Plan::new(&sweep, &out, self.replace_changed, registry)?;
        if self.dry_run {
            let states = if self.slurm { slurm::states(&plan)? } else { plan.states()? };
            print(&summary(&plan, &states, registry)?)?;
            if self.slurm {
                print(&format!("each job asks for {}", sweep.slurm.requests().join(" ")))?;
                if let Err(error) = slurm::check_build(&sweep.slurm) {
                    note(format!("warning: {error:#}"));
                }
            }
            plan.check_sources(&states, registry)
        } else if self.slurm {
            let (states, submitted) = slurm::submit(&plan, &sweep.slurm, sweep.ranks, registry)?;
            print(&summary(&plan, &states, registry)?)?;
            let name = slurm::job_name(&plan)?;
            print(&format!(
                "submitted {}; `squeue --name={name}` shows the sweep, and `scancel --name={name}` stops it",
                count(submitted, "job")
            ))
        } else {
            let states = local::execute(&plan, sweep.ranks)?;
            // A closed pipe must not hide a failure from the exit code.
            let printed = print(&summary(&plan, &states, registry)?);
            let left = plan.runs(&states).filter(|state| **state != State::Finished).count();
            let cause = if interrupt::check().is_ok() { "failures" } else { "the interruption" };
            ensure!(
                left == 0,
                "{cause} left {} unfinished; the same command goes on with what is missing",
                count(left, "run")
            );
            printed
        }
    }
}

/// Each job's state, the best point on dev of each finished grid, and the count of finished runs.
fn summary(plan: &Plan, states: &[State], registry: &Registry) -> Result<String> {
    let folders = plan.finished_grids(states);
    let chosen = report::chosen_points(&folders, registry)?;
    Ok(plan.describe(states, registry)?
        + &[chosen, vec![plan.progress(states)]].concat().join("\n"))
}

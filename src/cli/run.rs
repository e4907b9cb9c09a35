use std::path::PathBuf;

use super::print;
use crate::support::{ranks, wording};
use crate::{Group, Outcome, Overrides, Recipe, Registry, Result, RunOptions};

#[derive(clap::Args)]
pub(super) struct RunArgs {
    /// A recipe file, or the name of a shipped recipe
    recipe: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    options: RunOptions,
    /// Show the plan, without downloading or training anything
    #[arg(long)]
    dry_run: bool,
}

impl RunArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let recipe = Recipe::load(&self.recipe, &self.overrides, registry)?;
        if self.dry_run {
            let plan = || crate::experiment::run::plan(&recipe, &self.options, registry);
            return ranks::lead(|| print(&plan()?));
        }
        crate::run(
            &recipe,
            &self.options,
            registry,
            |Outcome { folder, scores, protocol, probes, breakdown }| {
                print(&format!("{}, seed {} ({protocol})", scores.task, scores.seed))?;
                for (split, metrics) in [("dev ", &scores.dev), ("test", &scores.test)] {
                    if !metrics.is_empty() && probes.is_empty() {
                        print(&format!("  {split}  {}", wording::metrics(metrics)))?;
                    }
                }
                for (name, Group { examples, metrics, .. }) in &breakdown {
                    print(&format!("    {name:<14} {examples:>4}  {}", wording::metrics(metrics)))?;
                }
                for (name, report) in &probes {
                    print(&format!("  test  {name:<19} {report}"))?;
                }
                print(&format!("  in    {}", folder.display()))
            },
        )
    }
}

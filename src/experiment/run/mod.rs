//! Running a recipe: for each task and seed, the stages that lead to a run folder.

mod auxiliary;
mod base_model;
mod baselines;
mod context;
pub(crate) mod dependencies;
mod finetuning;
pub(crate) mod folder;
mod input_stats;
mod manifest;
mod node_types;
mod plan;
mod pretraining;
mod probes;
mod released;
mod replacement;
mod setup;
pub(crate) mod stages;

use std::path::PathBuf;

use anyhow::Context;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

pub(crate) use folder::RunFolder;
pub use folder::Scores;
pub(crate) use plan::plan;

use crate::support::error::require;
use crate::support::progress::note;
use crate::support::{files, interrupt, lock};
use crate::{Breakdown, DeviceChoice, ProbeReport, Recipe, Registry, Result};
use context::{Job, Method};
use replacement::{Action, Command, Replace};
use setup::with_setups;

/// Which runs of a recipe to do, and where.
#[derive(Debug, Clone, Default, clap::Args)]
#[non_exhaustive]
pub struct RunOptions {
    /// Run only this task; repeat it for several
    #[arg(long = "task", value_name = "TASK")]
    pub tasks: Vec<String>,
    /// Run this seed in place of the recipe's; repeat it for several
    #[arg(long = "seed", value_name = "N")]
    pub seeds: Vec<u64>,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    /// The folder above `<task>/seed-<N>/`, by default `runs/<recipe>[@<profile>]`.
    #[arg(long, value_name = "DIR")]
    #[arg(help = "Write to DIR/<task>/seed-<N>/ [default: runs/<recipe>[@<profile>]]")]
    pub out: Option<PathBuf>,
    /// Replace a finished run, or one with other settings; an interrupted one continues
    #[arg(long)]
    pub force: bool,
    /// Replace only a run with other settings
    #[arg(long)]
    pub replace_changed: bool,
}

impl RunOptions {
    fn tasks<'a>(&'a self, recipe: &'a Recipe) -> Result<Vec<&'a str>> {
        let all = &recipe.settings.tasks;
        require!(!all.is_empty(), "the recipe has no tasks to run");
        self.tasks.iter().try_for_each(|name| recipe.task(name).map(drop))?;
        Ok(all
            .keys()
            .filter(|name| self.tasks.is_empty() || self.tasks.contains(name))
            .map(String::as_str)
            .collect())
    }

    fn seeds(&self, recipe: &Recipe) -> Vec<u64> {
        if self.seeds.is_empty() {
            recipe.settings.seeds.clone()
        } else {
            self.seeds.iter().copied().unique().collect()
        }
    }

    fn replace(&self) -> Replace {
        match (self.force, self.replace_changed) {
            (true, _) => Replace::Anything,
            (false, true) => Replace::Changed,
            (false, false) => Replace::Nothing,
        }
    }

    pub(crate) fn folder(&self, recipe: &Recipe, task: &str, seed: u64) -> RunFolder {
        RunFolder::new(self.task_folder(recipe, task).join(format!("seed-{seed}")))
    }

    fn task_folder(&self, recipe: &Recipe, task: &str) -> PathBuf {
        self.out.clone().unwrap_or_else(|| PathBuf::from("runs").join(&recipe.name)).join(task)
    }
}

/// A finished run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Its folder.
    pub folder: PathBuf,
    /// What its `metrics.json` holds.
    pub scores: Scores,
    /// How the scores were computed.
    pub protocol: String,
    /// What its `probes.json` holds; empty unless the task has probes.
    pub probes: IndexMap<String, ProbeReport>,
    /// What its `breakdown.json` holds for test, or else for dev; empty unless the task has groups.
    pub breakdown: Breakdown,
}

/// Trains and scores each chosen task with each seed, and calls `finished` after every run.
/// Work that an earlier call finished or began is not done again.
pub fn run(
    recipe: &Recipe,
    options: &RunOptions,
    registry: &Registry,
    mut finished: impl FnMut(Outcome) -> Result<()>,
) -> Result<()> {
    with_setups(recipe, options, registry, |setups| {
        let mut runs: Vec<Vec<Run>> = Vec::new();
        for (job, setup) in &setups {
            let identity = setup.identity()?;
            let run = |seed| Run {
                job,
                seed,
                folder: options.folder(recipe, job.name, seed),
                identity: job.identity(seed, identity.clone()),
            };
            runs.push(options.seeds(recipe).into_iter().map(run).collect());
        }
        let command =
            Command::new(options.replace(), runs.iter().flatten().map(|run| &run.identity))?;
        // Whatever can be refused is refused before anything trains.
        let inputs = setups.iter().flat_map(|(_, setup)| setup.model_folders()).collect_vec();
        let mut methods = Vec::new();
        for ((_, setup), runs) in setups.into_iter().zip(&runs) {
            let actions: Vec<_> =
                runs.iter().map(|run| run.foresee(&command, &inputs)).try_collect()?;
            let has_work = actions.iter().any(|&action| action != Action::ShowScores);
            methods.push(has_work.then(|| setup.into_method()).transpose()?);
        }
        for (runs, method) in runs.iter().zip(&methods) {
            for run in runs {
                interrupt::check()?;
                let _lock = lock::exclusive(run.folder.path())?;
                finished(run.complete(&command, method.as_deref())?)?;
            }
        }
        command.end(&runs.iter().flatten().map(|run| &run.folder).collect_vec())
    })
}

/// The identity of the first run that [`run`] would do.
fn first_identity(recipe: &Recipe, options: &RunOptions, registry: &Registry) -> Result<Value> {
    with_setups(recipe, options, registry, |setups| {
        let (job, setup) = &setups[0];
        Ok(job.identity(options.seeds(recipe)[0], setup.identity()?))
    })
}

/// One task with one seed.
struct Run<'a> {
    job: &'a Job<'a>,
    seed: u64,
    folder: RunFolder,
    identity: Value,
}

impl Run<'_> {
    /// What [`Self::complete`] will do, unless another process gets there first.
    fn foresee(&self, command: &Command, inputs: &[PathBuf]) -> Result<Action> {
        if replacement::is_half_swapped(&self.folder) {
            let _lock = lock::exclusive(self.folder.path())?;
            replacement::swap_in(&self.folder)?;
        }
        let action = command.action(&self.folder, &self.identity)?;
        if action == Action::Replace {
            replacement::refuse_to_replace_inputs(&self.folder, inputs)?;
        }
        Ok(action)
    }

    /// Does what is left to do. The caller holds the folder's lock.
    fn complete(&self, command: &Command, method: Option<&dyn Method>) -> Result<Outcome> {
        let Self { job, seed, ref folder, ref identity } = *self;
        replacement::swap_in(folder)?;
        let changed = || {
            format!("another process changed {}; run the command again", folder.path().display())
        };
        let (scores, protocol) = match command.action(folder, identity)? {
            Action::ShowScores => {
                // A file in a newer format is refused before anything is written over it.
                folder.scores().and(folder.breakdown()).and(folder.probe_reports())?;
                released::score_again(job, seed, folder)?;
                (folder.scores()?.with_context(changed)?, self.show(command)?)
            }
            action => {
                let method = method.with_context(changed)?;
                let manifest = job.manifest(seed, identity.clone(), method.details());
                let recipe = job.recipe.of_run(job.name, seed).to_toml()?;
                let work = |place: &RunFolder| method.run(seed, place);
                (command.carry_out(action, folder, &manifest, &recipe, work)?, job.task.protocol())
            }
        };
        Ok(Outcome {
            folder: folder.path().to_owned(),
            scores,
            protocol,
            probes: folder.probe_reports()?,
            breakdown: folder.breakdown()?,
        })
    }

    /// Says that the run is finished, and returns how its scores were computed at the time.
    fn show(&self, command: &Command) -> Result<String> {
        let (folder, current) = (&self.folder, self.job.task.protocol());
        // A kill may have come in the middle of `RunFolder::finish`.
        files::remove(&folder.prediction_logs())?;
        let remark = if command.has_marked(folder) {
            ", before this command was stopped"
        } else {
            "; `--force` runs it again"
        };
        note(format!("{}, seed {}: already finished{remark}", self.job.name, self.seed));
        let replacement = folder.replacement();
        if replacement.path().exists() {
            note(format!(
                "  an unfinished replacement is in {}; repeat its command, or delete it",
                replacement.path().display()
            ));
        }
        let protocol = folder.protocol()?.unwrap_or_else(|| current.clone());
        if protocol != current {
            note(format!("  its scores are from an earlier release; this one gives: {current}"));
        }
        Ok(protocol)
    }
}

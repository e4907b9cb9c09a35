//! Running a recipe: for each task and seed, the stages that lead to a run folder.

mod auxiliary;
mod base_model;
mod baselines;
mod context;
mod cross_validation;
pub(crate) mod dependencies;
mod encoding;
pub(crate) mod examples;
mod finetuning;
pub(crate) mod folder;
mod identity;
mod input_stats;
mod manifest;
mod node_types;
mod plan;
mod pretraining;
mod probes;
pub(crate) mod released;
mod replacement;
mod selecting;
mod selector;
mod setup;
pub(crate) mod stages;
mod threshold;

use std::path::PathBuf;

use anyhow::Context;
use indexmap::IndexMap;
use itertools::Itertools;

pub(crate) use folder::RunFolder;
pub use folder::Scores;
pub(crate) use identity::{RunKind, StoredIdentity};
pub(crate) use plan::plan;

use crate::support::error::require;
use crate::support::progress::note;
use crate::support::{interrupt, lock, ranks};
use crate::{Breakdown, DeviceChoice, ProbeReport, Recipe, Registry, Result};
use context::{Method, TaskContext};
use identity::Identity;
use replacement::{Action, Invocation, Replace};
use setup::{Setup, with_setups};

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
        let out = self.out.clone().unwrap_or_else(|| PathBuf::from("runs").join(&recipe.name));
        RunFolder::new(out.join(task).join(format!("seed-{seed}")))
    }

    /// The folder of each chosen seed.
    fn folders(&self, recipe: &Recipe, task: &str) -> Vec<RunFolder> {
        self.seeds(recipe).into_iter().map(|seed| self.folder(recipe, task, seed)).collect()
    }
}

/// A finished run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The run's folder.
    pub folder: PathBuf,
    /// The contents of the run's `metrics.json`.
    pub scores: Scores,
    /// How the scores were computed.
    pub protocol: String,
    /// The contents of the run's `probes.json`; empty unless the task has probes.
    pub probes: IndexMap<String, ProbeReport>,
    /// The run's `breakdown.json` for test, or else for dev; empty unless the task has groups.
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
        let mut runs: Vec<Vec<PlannedRun>> = Vec::new();
        for setup in &setups {
            let (context, identity) = (setup.context(), setup.identity(0)?);
            let plan = |seed| PlannedRun {
                context,
                folder: options.folder(recipe, context.name, seed),
                identity: identity.with_seed(seed),
            };
            runs.push(options.seeds(recipe).into_iter().map(plan).collect());
        }
        let invocation =
            Invocation::new(options.replace(), runs.iter().flatten().map(|run| &run.identity))?;
        if ranks::count() > 1 {
            let own = (invocation.id.clone(), options.device.resolve()?.is_cuda());
            require!(
                ranks::gather(own)?.iter().all_equal(),
                "the ranks differ in their recipe, data or checkpoint, or in having a GPU"
            );
        }
        // Every refusal comes before any training.
        let inputs = setups.iter().flat_map(Setup::model_folders).collect_vec();
        let mut methods = Vec::new();
        for (setup, runs) in setups.into_iter().zip(&runs) {
            let actions = runs.iter().map(|run| run.expected_action(&invocation, &inputs));
            let actions: Vec<_> = ranks::lead(|| actions.collect())?;
            let has_work = actions.iter().any(|&action| action != Action::ShowScores);
            methods.push(has_work.then(|| cross_validation::method(setup)).transpose()?);
        }
        for (runs, method) in runs.iter().zip(&methods) {
            for run in runs {
                interrupt::check()?;
                let _lock = ranks::lock(run.folder.path())?;
                let (scores, protocol) = run.complete(&invocation, method.as_deref())?;
                ranks::lead(|| finished(run.outcome(scores, protocol)?))?;
            }
        }
        ranks::lead(|| invocation.end(&runs.iter().flatten().map(|run| &run.folder).collect_vec()))
    })
}

/// The identity of the first run that [`run`] would do.
fn first_identity(recipe: &Recipe, options: &RunOptions, registry: &Registry) -> Result<Identity> {
    with_setups(recipe, options, registry, |setups| setups[0].identity(options.seeds(recipe)[0]))
}

/// One task with one seed.
struct PlannedRun<'a> {
    context: &'a TaskContext<'a>,
    folder: RunFolder,
    identity: Identity,
}

impl PlannedRun<'_> {
    /// What [`Self::complete`] will do, unless another process gets there first. `inputs` are the
    /// model folders that must not be replaced.
    fn expected_action(&self, invocation: &Invocation, inputs: &[PathBuf]) -> Result<Action> {
        if replacement::is_half_swapped(&self.folder) {
            let _lock = lock::exclusive(self.folder.path())?;
            replacement::swap_in(&self.folder)?;
        }
        let action = invocation.action(&self.folder, &self.identity)?;
        if action == Action::Replace {
            replacement::refuse_to_replace_inputs(&self.folder, inputs)?;
        }
        Ok(action)
    }

    /// Does what is left to do, and returns the scores with their protocol. The caller holds the folder's lock.
    fn complete(
        &self,
        invocation: &Invocation,
        method: Option<&dyn Method>,
    ) -> Result<(Scores, String)> {
        let Self { context, folder, identity } = self;
        ranks::lead(|| replacement::swap_in(folder))?;
        let changed = || {
            format!("another process changed {}; run the command again", folder.path().display())
        };
        match ranks::lead(|| invocation.action(folder, identity))? {
            Action::ShowScores => ranks::lead(|| {
                // A file in a newer format is refused before anything is written over it.
                folder.scores().and(folder.breakdown()).and(folder.probe_reports())?;
                released::score_again(context, identity.seed, folder)?;
                Ok((folder.scores()?.with_context(changed)?, self.note_finished(invocation)?))
            }),
            action => {
                let method = method.with_context(changed)?;
                let mut manifest = context.manifest(identity, method.details());
                if action == Action::Work {
                    ranks::lead(|| released::prepare_to_continue(context, folder, &mut manifest))?;
                }
                let recipe = context.recipe.of_run(context.name, identity.seed).to_toml()?;
                let work = |place: &RunFolder| method.run(identity.seed, place);
                let scores =
                    invocation.execute(action, folder, identity, &manifest, &recipe, work)?;
                Ok((scores, context.task.protocol()))
            }
        }
    }

    fn outcome(&self, scores: Scores, protocol: String) -> Result<Outcome> {
        let folder = &self.folder;
        Ok(Outcome {
            folder: folder.path().to_owned(),
            scores,
            protocol,
            probes: folder.probe_reports()?,
            breakdown: folder.breakdown()?,
        })
    }

    /// Prints that the run is finished, and returns how its scores were computed at the time.
    fn note_finished(&self, invocation: &Invocation) -> Result<String> {
        let (folder, current) = (&self.folder, self.context.task.protocol());
        // A kill may have come in the middle of `RunFolder::finish`.
        folder.tidy()?;
        let remark = if invocation.has_marked(folder) {
            ", before this command was stopped"
        } else {
            "; `--force` runs it again"
        };
        note(format!(
            "{}, seed {}: already finished{remark}",
            self.context.name, self.identity.seed
        ));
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

//! Running a recipe: for each task and seed, the stages that lead to a run folder.

mod baselines;
pub(crate) mod contents;
mod coverage;
mod finetuning;
pub(crate) mod folder;
mod foundation;
mod job;
mod manifest;
mod plan;
mod prerequisite;
mod pretraining;
mod probes;
mod released;
pub(crate) mod shared;

use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;

pub(crate) use folder::RunFolder;
pub use folder::Scores;
pub(crate) use plan::plan;

use crate::model::Blueprint;
use crate::support::error::require;
use crate::support::{interrupt, progress};
use crate::{Breakdown, DeviceChoice, ProbeReport, Recipe, Registry, Result};
use baselines::Baselines;
use finetuning::Finetuning;
use folder::Replace;
use foundation::Foundation;
use job::{Job, Method};
use manifest::Manifest;
use prerequisite::Prerequisite;
use probes::Probes;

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
    with_runs(recipe, options, registry, |runs| {
        for run in &runs {
            run.folder.needs_emptying(&run.manifest, options.replace())?;
        }
        for Run { job, method, seed, folder, manifest } in runs {
            interrupt::check()?;
            let own_recipe = recipe.of_run(job.name, seed).to_toml()?;
            let _lock = folder.claim(&manifest, &own_recipe, options.replace())?;
            let scores = match folder.scores()? {
                Some(scores) => {
                    progress::note(format!(
                        "{}, seed {seed}: already finished; `--force` runs it again",
                        job.name
                    ));
                    scores
                }
                None => method.run(seed, &folder)?,
            };
            finished(Outcome {
                folder: folder.path().to_owned(),
                scores,
                protocol: job.task.protocol(),
                probes: folder.probe_reports()?,
                breakdown: folder.breakdown()?,
            })?;
        }
        Ok(())
    })
}

/// One task with one seed, ready to start.
struct Run<'a> {
    job: &'a Job<'a>,
    method: &'a dyn Method,
    seed: u64,
    folder: RunFolder,
    manifest: Manifest,
}

/// Resolves every checkpoint and data source, so that whatever can be refused is refused before
/// anything trains. The cheapest checks come first.
fn with_runs<T>(
    recipe: &Recipe,
    options: &RunOptions,
    registry: &Registry,
    work: impl FnOnce(Vec<Run>) -> Result<T>,
) -> Result<T> {
    let device = options.device.resolve()?;
    let tasks = options.tasks(recipe)?;
    let open = |task: &str| -> Result<_> {
        let mut spec = recipe.model_spec(Some(task), registry)?;
        let prerequisites = Prerequisite::all(recipe, &spec, device, registry)?;
        spec.companion_folders = prerequisites
            .iter()
            .map(|(name, needed)| (name.clone(), needed.model.clone()))
            .collect();
        Ok((Blueprint::open(spec, None, registry)?, prerequisites))
    };
    let has_model = |task: &str| recipe.settings.tasks[task].shared.baselines.is_empty();
    let models: Vec<_> =
        tasks.iter().map(|task| has_model(task).then(|| open(task)).transpose()).try_collect()?;
    let mut jobs: Vec<_> =
        tasks.iter().map(|task| Job::load(recipe, task, registry)).try_collect()?;
    for job in &mut jobs {
        let folder = |seed| options.folder(recipe, job.name, seed);
        let folders = options.seeds(recipe).into_iter().map(folder).collect_vec();
        released::keep_examples(job, &folders, options.force, registry)?;
    }
    let mut methods: Vec<Box<dyn Method>> = Vec::new();
    for (job, model) in jobs.iter().zip(models) {
        methods.push(match model {
            Some((blueprint, prerequisites)) => {
                let foundation = Foundation::new(job, blueprint, device, registry)?;
                if job.settings.shared.probes.is_empty() {
                    Box::new(Finetuning::new(foundation, prerequisites)?)
                } else {
                    Box::new(Probes::new(foundation)?)
                }
            }
            None => Box::new(Baselines::new(job, registry)?),
        });
    }
    let mut runs = Vec::new();
    for ((job, method), seed) in jobs.iter().zip(&methods).cartesian_product(options.seeds(recipe))
    {
        let (folder, manifest) =
            (options.folder(recipe, job.name, seed), job.manifest(seed, method.facts()?)?);
        runs.push(Run { job, method: &**method, seed, folder, manifest });
    }
    work(runs)
}

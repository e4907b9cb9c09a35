//! A job's specification, stored in full so that no later edit changes it, and the process that
//! executes it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::requeue::{self, Requeue};
use super::torchrun;
use crate::experiment::run::RunFolder;
use crate::experiment::run::stages::StageKind;
use crate::recipe::Settings;
use crate::support::{files, hash, progress, ranks, stored, wording};
use crate::{DeviceChoice, Recipe, Registry, Result, RunOptions};

/// Starts the first line of each attempt in a job's log.
pub(super) const ATTEMPT_MARK: &str = "=== ";
pub(super) const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct JobSpec {
    pub format: u32,
    pub title: String,
    pub recipe: ResolvedRecipe,
    pub task: String,
    #[serde(rename = "work")]
    pub kind: JobKind,
    /// The file for the job's [`Completion`].
    #[serde(rename = "receipt")]
    pub completion: PathBuf,
}

/// A recipe with absolute paths, and with the recipes of its auxiliary models.
#[derive(Serialize, Deserialize)]
pub(super) struct ResolvedRecipe {
    name: String,
    pub settings: Settings,
    /// Queued jobs of version 0.1.0 have these under `companions`.
    #[serde(rename = "companions")]
    pub auxiliaries: IndexMap<String, ResolvedRecipe>,
}

impl ResolvedRecipe {
    pub fn of(recipe: &Recipe) -> Self {
        let auxiliaries =
            recipe.auxiliaries.iter().map(|(module, own)| (module.clone(), Self::of(own)));
        Self {
            name: recipe.name.clone(),
            settings: recipe.settings.clone(),
            auxiliaries: auxiliaries.collect(),
        }
    }

    pub fn to_recipe(&self) -> Recipe {
        let auxiliaries =
            self.auxiliaries.iter().map(|(module, own)| (module.clone(), own.to_recipe()));
        Recipe {
            name: self.name.clone(),
            settings: self.settings.clone(),
            other_profiles: Vec::new(),
            auxiliaries: auxiliaries.collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum JobKind {
    Stage(StageKind),
    Run { out: PathBuf, replace_changed: bool },
}

/// Records that a job has finished. Without it, only loading the job's data and weights would tell.
#[derive(Serialize, Deserialize)]
pub(super) struct Completion {
    format: u32,
    pub folder: PathBuf,
    /// A hash of a run's manifest, which tells the run from a later one in the same folder.
    pub manifest: Option<String>,
}

impl Completion {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        stored::read_if_there(path, FORMAT, "delete it, and its job is checked again")
    }
}

#[derive(clap::Args)]
pub(crate) struct JobOptions {
    spec: PathBuf,
    #[arg(long)]
    device: DeviceChoice,
    /// On Slurm: the time from SIGUSR1 to the job's time limit
    #[arg(long, requires = "max_requeues")]
    save_seconds: Option<u64>,
    #[arg(long)]
    max_requeues: Option<u32>,
    /// Do the job on so many ranks
    #[arg(long)]
    ranks: Option<u8>,
}

impl JobOptions {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let spec: JobSpec = stored::read(&self.spec, FORMAT, "start the sweep again")?;
        let job = requeue::own_job().map(|id| format!(", Slurm job {id}")).unwrap_or_default();
        progress::note(format!(
            "{ATTEMPT_MARK}{}, process {}{job}",
            spec.title,
            std::process::id()
        ));
        let work = || match self.ranks {
            Some(ranks) => torchrun::execute(&self.spec, self.device, ranks),
            None => spec.execute(self.device, registry),
        };
        match self.save_seconds.zip(self.max_requeues) {
            Some((seconds, max_requeues)) => {
                Requeue { notice: Duration::from_secs(seconds), max_requeues }.around(work)
            }
            None => work(),
        }
    }
}

impl JobSpec {
    fn execute(&self, device: DeviceChoice, registry: &Registry) -> Result<()> {
        let recipe = self.recipe.to_recipe();
        let record = |folder, manifest| {
            files::write_json(&self.completion, &Completion { format: FORMAT, folder, manifest })
        };
        match &self.kind {
            JobKind::Stage(stage) => {
                let folder = stage.compute(&recipe, &self.task, device, registry)?;
                progress::note(format!("finished, in {}", folder.display()));
                ranks::lead(|| record(folder, None))
            }
            JobKind::Run { out, replace_changed } => {
                let options = RunOptions {
                    device,
                    out: Some(out.clone()),
                    replace_changed: *replace_changed,
                    ..RunOptions::default()
                };
                crate::run(&recipe, &options, registry, |outcome| {
                    // Only dev is logged, since the run may be a grid point that is not selected.
                    let dev = Some(&outcome.scores.dev).filter(|dev| !dev.is_empty());
                    let dev = dev.map(|dev| format!("; dev {}", wording::metrics(dev)));
                    progress::note(format!("finished{}", dev.unwrap_or_default()));
                    let manifest =
                        hash::of_file(&RunFolder::new(outcome.folder.clone()).manifest())?;
                    record(outcome.folder, Some(manifest))
                })
            }
        }
    }
}

//! What a job is to do, stored in full so that no later edit changes it, and the process that does it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::requeue::{self, Requeue};
use crate::experiment::run::RunFolder;
use crate::experiment::run::stages::Stage;
use crate::recipe::Settings;
use crate::support::{files, hash, progress, stored, wording};
use crate::{DeviceChoice, Recipe, Registry, Result, RunOptions};

/// The hidden command that carries out an order.
pub(crate) const JOB_COMMAND: &str = "sweep-job";
/// Starts the first line of each attempt in a job's log.
pub(super) const ATTEMPT_MARK: &str = "=== ";
pub(super) const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub format: u32,
    pub title: String,
    pub recipe: FrozenRecipe,
    pub task: String,
    pub work: Work,
    /// Where to leave the [`Receipt`].
    pub receipt: PathBuf,
}

/// Resolved, with absolute paths, and with the recipes that it names.
#[derive(Serialize, Deserialize)]
pub(super) struct FrozenRecipe {
    name: String,
    pub settings: Settings,
    #[serde(rename = "companions")]
    pub auxiliaries: IndexMap<String, FrozenRecipe>,
}

impl FrozenRecipe {
    pub fn of(recipe: &Recipe) -> Self {
        let auxiliaries =
            recipe.auxiliaries.iter().map(|(module, own)| (module.clone(), Self::of(own)));
        Self {
            name: recipe.name.clone(),
            settings: recipe.settings.clone(),
            auxiliaries: auxiliaries.collect(),
        }
    }

    pub fn thaw(&self) -> Recipe {
        let auxiliaries = self.auxiliaries.iter().map(|(module, own)| (module.clone(), own.thaw()));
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
pub(super) enum Work {
    Stage(Stage),
    Run { out: PathBuf, replace_changed: bool },
}

/// Says that an order was carried out, which otherwise only loading its data and weights tells.
#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    format: u32,
    pub folder: PathBuf,
    /// A hash of a run's manifest, which tells it from a later run in the same folder.
    pub manifest: Option<String>,
}

impl Receipt {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        stored::read_if_there(path, FORMAT, "delete it, and its job is checked again")
    }
}

#[derive(clap::Args)]
pub(crate) struct JobOptions {
    order: PathBuf,
    #[arg(long)]
    device: DeviceChoice,
    /// On Slurm: the time from SIGUSR1 to the job's time limit
    #[arg(long, requires = "max_requeues")]
    save_seconds: Option<u64>,
    #[arg(long)]
    max_requeues: Option<u32>,
}

impl JobOptions {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let order: Order = stored::read(&self.order, FORMAT, "start the sweep again")?;
        let job = requeue::own_job().map(|id| format!(", Slurm job {id}")).unwrap_or_default();
        progress::note(format!(
            "{ATTEMPT_MARK}{}, process {}{job}",
            order.title,
            std::process::id()
        ));
        let work = || order.carry_out(self.device, registry);
        match self.save_seconds.zip(self.max_requeues) {
            Some((seconds, limit)) => {
                Requeue { notice: Duration::from_secs(seconds), limit }.around(work)
            }
            None => work(),
        }
    }
}

impl Order {
    fn carry_out(&self, device: DeviceChoice, registry: &Registry) -> Result<()> {
        let recipe = self.recipe.thaw();
        let leave = |folder, manifest| {
            files::write_json(&self.receipt, &Receipt { format: FORMAT, folder, manifest })
        };
        match &self.work {
            Work::Stage(stage) => {
                let folder = stage.compute(&recipe, &self.task, device, registry)?;
                progress::note(format!("finished, in {}", folder.display()));
                leave(folder, None)
            }
            Work::Run { out, replace_changed } => {
                let options = RunOptions {
                    device,
                    out: Some(out.clone()),
                    replace_changed: *replace_changed,
                    ..RunOptions::default()
                };
                crate::run(&recipe, &options, registry, |outcome| {
                    // Not test, since the run may be a point of a grid that is not chosen.
                    let dev = Some(&outcome.scores.dev).filter(|dev| !dev.is_empty());
                    let dev = dev.map(|dev| format!("; dev {}", wording::metrics(dev)));
                    progress::note(format!("finished{}", dev.unwrap_or_default()));
                    let manifest =
                        hash::of_file(&RunFolder::new(outcome.folder.clone()).manifest())?;
                    leave(outcome.folder, Some(manifest))
                })
            }
        }
    }
}

//! A task with its checkpoint and data resolved. That tells its runs from others, without the cost
//! of tokenising, which only a run with work left needs.

use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::auxiliary::Prerequisite;
use super::base_model::Foundation;
use super::baselines::Baselines;
use super::context::{Job, Method};
use super::finetuning::Finetuning;
use super::probes::Probes;
use super::{RunOptions, released};
use crate::model::Blueprint;
use crate::{Recipe, Registry, Result};

pub(super) enum Setup<'a> {
    /// With the models that graph modules need, by module.
    Finetuning(Foundation<'a>, IndexMap<String, Prerequisite>),
    Probes(Foundation<'a>),
    Baselines(Baselines<'a>),
}

impl<'a> Setup<'a> {
    /// All that decides the predictions, apart from the data and the seed.
    pub fn identity(&self) -> Result<Value> {
        match self {
            Self::Finetuning(foundation, needed) => Finetuning::identity(foundation, needed),
            Self::Probes(foundation) => Probes::identity(foundation),
            Self::Baselines(baselines) => Ok(baselines.identity()),
        }
    }

    /// The folders that its weights come from.
    pub fn model_folders(&self) -> Vec<PathBuf> {
        let (Self::Finetuning(foundation, _) | Self::Probes(foundation)) = self else {
            return Vec::new();
        };
        let blueprint = &foundation.blueprint;
        let auxiliaries = blueprint.spec.auxiliary_folders.values().cloned();
        auxiliaries.chain([blueprint.checkpoint.folder().to_owned()]).collect()
    }

    /// Tokenises the data, and refuses what cannot be trained on.
    pub fn into_method(self) -> Result<Box<dyn Method + 'a>> {
        if let Self::Finetuning(foundation, _) | Self::Probes(foundation) = &self {
            foundation.denoising()?;
        }
        Ok(match self {
            Self::Finetuning(foundation, needed) => Box::new(Finetuning::new(foundation, needed)?),
            Self::Probes(foundation) => Box::new(Probes::new(foundation)?),
            Self::Baselines(baselines) => Box::new(baselines),
        })
    }
}

/// Resolves the checkpoint and data of each chosen task, the cheapest checks first.
pub(super) fn with_setups<T>(
    recipe: &Recipe,
    options: &RunOptions,
    registry: &Registry,
    work: impl for<'a> FnOnce(Vec<(&'a Job<'a>, Setup<'a>)>) -> Result<T>,
) -> Result<T> {
    let device = options.device.resolve()?;
    let tasks = options.tasks(recipe)?;
    let open = |task: &str| -> Result<_> {
        let mut spec = recipe.model_spec(Some(task), registry)?;
        let prerequisites = Prerequisite::all(recipe, &spec, device, registry)?;
        spec.auxiliary_folders = prerequisites
            .iter()
            .map(|(name, needed)| (name.clone(), needed.model.clone()))
            .collect();
        Ok((Blueprint::open(spec, None, registry)?, prerequisites))
    };
    let has_model = |task: &str| recipe.settings.tasks[task].shared.baselines.is_empty();
    let models: Vec<_> =
        tasks.iter().map(|task| has_model(task).then(|| open(task)).transpose()).try_collect()?;
    let mut jobs = Vec::new();
    for (task, model) in tasks.iter().zip(&models) {
        let checkpoint = model.as_ref().map(|(blueprint, _)| blueprint.checkpoint.folder());
        let mut job = Job::load(recipe, task, checkpoint, registry)?;
        let folder = |seed| options.folder(recipe, task, seed);
        let folders = options.seeds(recipe).into_iter().map(folder).collect_vec();
        released::keep_examples(&mut job, &folders, options.force, registry)?;
        if !options.force {
            job.follow_earlier_runs(&options.task_folder(recipe, task));
        }
        jobs.push(job);
    }
    let mut setups = Vec::new();
    for (job, model) in jobs.iter().zip(models) {
        let setup = match model {
            Some((blueprint, prerequisites)) => {
                let foundation = Foundation::new(job, blueprint, device, registry)?;
                if job.settings.shared.probes.is_empty() {
                    Setup::Finetuning(foundation, prerequisites)
                } else {
                    Setup::Probes(foundation)
                }
            }
            None => Setup::Baselines(Baselines::new(job, registry)?),
        };
        setups.push((job, setup));
    }
    work(setups)
}

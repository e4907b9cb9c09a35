//! The stages that several runs share through the cache, so that a sweep can do each by itself.

use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::auxiliary::{Prerequisite, recipe_of};
use super::base_model::Foundation;
use super::context::Job;
use super::probes::Probes;
use crate::model::{Blueprint, ModelSpec};
use crate::support::hash;
use crate::{DeviceChoice, Recipe, Registry, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stage {
    Pretrain,
    /// The encoder's states for probing.
    Encode,
    /// All of a recipe whose model others need, as SDHG does its discourse parser.
    Model,
}

/// A stage as a recipe's settings describe it.
pub(crate) struct Shared {
    pub stage: Stage,
    /// The recipe and task that it is a stage of.
    pub recipe: Recipe,
    pub task: String,
    /// What it does, in words.
    pub summary: String,
    /// Equal for runs that share the stage. Unlike the cache's key it needs no download, and so
    /// it only orders the work: the cache and its locks decide what is reused.
    pub key: String,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pretrain => "pretrain",
            Self::Encode => "encode",
            Self::Model => "train",
        }
    }

    pub fn needs(self, other: Self) -> bool {
        (self, other) == (Self::Encode, Self::Pretrain)
    }

    /// Does this stage of `task` unless the cache has it, and returns its folder there.
    pub fn compute(
        self,
        recipe: &Recipe,
        task: &str,
        device: DeviceChoice,
        registry: &Registry,
    ) -> Result<PathBuf> {
        let device = device.resolve()?;
        if self == Self::Model {
            let prerequisite = Prerequisite::trained(recipe.clone(), device, registry)?;
            prerequisite.provide(registry)?;
            return Ok(prerequisite.model);
        }
        let blueprint = Blueprint::open(recipe.model_spec(Some(task), registry)?, None, registry)?;
        let job = Job::load(recipe, task, Some(blueprint.checkpoint.folder()), registry)?;
        let foundation = Foundation::new(&job, blueprint, device, registry)?;
        match self {
            Self::Encode => Probes::new(foundation)?.fill_cache(),
            _ => foundation.pretrained()?.context("the task has no pre-training"),
        }
    }
}

/// `recipe` with the recipes that `task` needs models of, so that it depends on no other file.
pub(crate) fn with_auxiliaries(
    mut recipe: Recipe,
    task: &str,
    registry: &Registry,
) -> Result<Recipe> {
    if recipe.task(task)?.shared.baselines.is_empty() {
        let sources = recipe.model_spec(Some(task), registry)?.auxiliaries(registry)?;
        for (module, source) in sources.into_iter().filter(|(_, source)| source.model.is_none()) {
            let auxiliary = recipe_of(&source, registry).with_context(|| {
                format!("the model that `graph.{module}` of `{}` needs", recipe.name)
            })?;
            recipe.auxiliaries.insert(module, auxiliary);
        }
    }
    Ok(recipe)
}

/// What every seed of `task` needs, each stage after those that it needs itself. The recipe must
/// come from [`with_auxiliaries`].
pub(crate) fn stages(recipe: &Recipe, task: &str, registry: &Registry) -> Result<Vec<Shared>> {
    let settings = &recipe.task(task)?.shared;
    let mut stages = Vec::new();
    if !settings.baselines.is_empty() {
        return Ok(stages);
    }
    for auxiliary in recipe.auxiliaries.values() {
        stages.push(Shared {
            stage: Stage::Model,
            recipe: auxiliary.clone(),
            task: auxiliary
                .settings
                .tasks
                .keys()
                .next()
                .context("a recipe without a task")?
                .clone(),
            summary: "a model that others read".to_owned(),
            key: hash::of_value(&auxiliary.settings)?,
        });
    }
    let own = |stage, summary, identity: &[Value]| -> Result<_> {
        let (recipe, task) = (recipe.clone(), task.to_owned());
        Ok(Shared { stage, recipe, task, summary, key: hash::of_value(&identity)? })
    };
    let ModelSpec { encoder, input, infusion, precision, answer_markers, .. } =
        recipe.model_spec(Some(task), registry)?;
    let mut identity =
        vec![json!([encoder, input, infusion, precision, answer_markers, settings.data])];
    if let Some(pretrain) = &settings.pretrain {
        let optimizer = pretrain.schedule.optimizer.apply(&recipe.settings.optimizer)?;
        identity.push(json!([pretrain, optimizer]));
        stages.push(own(Stage::Pretrain, pretrain.schedule.to_string(), &identity)?);
    }
    if !settings.probes.is_empty() && !settings.trains_tables() {
        stages.push(own(Stage::Encode, "each document once".to_owned(), &identity)?);
    }
    Ok(stages)
}

/// Downloads the data and the checkpoint of `task`, where they are not at hand.
pub(crate) fn download(recipe: &Recipe, task: &str, registry: &Registry) -> Result<()> {
    let settings = &recipe.task(task)?.shared;
    for location in settings.data.shared.path.as_slice().iter().filter(|path| path.is_url()) {
        location.fetch()?;
    }
    if settings.baselines.is_empty() {
        let spec = recipe.model_spec(Some(task), registry)?;
        for location in
            spec.auxiliaries(registry)?.values().filter_map(|source| source.model.as_ref())
        {
            if location.is_url() {
                location.fetch()?;
            }
        }
        if registry.encoders.build(&spec.encoder)?.checkpoint().folder().is_none() {
            Blueprint::open(spec, None, registry)?.checkpoint.weights()?;
        }
    }
    Ok(())
}

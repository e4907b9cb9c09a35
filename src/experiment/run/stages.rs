//! The stages that several runs share through the cache, so that a sweep can do each by itself.

use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::auxiliary::{AuxiliaryStage, recipe_of};
use super::base_model::BaseModel;
use super::context::TaskContext;
use super::identity::RunKind;
use super::probes::Probes;
use super::selector::SelectorStage;
use crate::model::{Blueprint, ModelSpec, SELECTOR};
use crate::recipe::SelectorSource;
use crate::support::hash;
use crate::{DeviceChoice, Recipe, Registry, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StageKind {
    Pretrain,
    /// The encoder's states for probing.
    Encode,
    /// The whole run of an auxiliary model, such as SDHG's discourse parser.
    Model,
}

/// A stage as a recipe's settings describe it.
pub(crate) struct SharedStage {
    pub kind: StageKind,
    /// The recipe and task that the stage belongs to.
    pub recipe: Recipe,
    pub task: String,
    /// What the stage does, in words.
    pub summary: String,
    /// A hash of settings, equal for runs that share the stage. It needs no download, and only
    /// schedules the work: the stage's identity decides what the cache reuses.
    pub key: String,
}

impl StageKind {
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

    /// Runs this stage of `task` unless the cache has its result, and returns the result's folder.
    pub fn compute(
        self,
        recipe: &Recipe,
        task: &str,
        device: DeviceChoice,
        registry: &Registry,
    ) -> Result<PathBuf> {
        let device = device.resolve()?;
        if self == Self::Model {
            let stage = AuxiliaryStage::trained(recipe.clone(), device, registry)?;
            stage.provide(registry)?;
            return Ok(stage.model);
        }
        let blueprint = Blueprint::open(recipe.model_spec(Some(task), registry)?, None, registry)?;
        let selector = SelectorStage::of(recipe, task, registry)?;
        let checkpoints =
            selector.iter().map(|it| it.origin()).chain([blueprint.checkpoint.folder()]);
        let context = TaskContext::load(recipe, task, &checkpoints.collect::<Vec<_>>(), registry)?;
        let base = BaseModel::new(&context, blueprint, device, registry)?;
        match self {
            Self::Encode => Probes::new(base)?.fill_cache(),
            _ => base.pretrained()?.context("the task has no pre-training"),
        }
    }
}

/// `recipe` with the recipes of the auxiliary models of `task`, so that it needs no other file.
pub(crate) fn with_auxiliaries(
    mut recipe: Recipe,
    task: &str,
    registry: &Registry,
) -> Result<Recipe> {
    if RunKind::of(&recipe.task(task)?.shared).has_model() {
        let sources = recipe.model_spec(Some(task), registry)?.auxiliaries(registry)?;
        for (module, source) in sources.into_iter().filter(|(_, source)| source.model.is_none()) {
            let auxiliary = recipe_of(&source, registry).with_context(|| {
                format!("the model that `graph.{module}` of `{}` needs", recipe.name)
            })?;
            recipe.auxiliaries.insert(module, auxiliary);
        }
        if let Some(SelectorSource::Recipe(selector)) = recipe.selector(task, registry)? {
            recipe.auxiliaries.insert(SELECTOR.to_owned(), *selector);
        }
    }
    Ok(recipe)
}

/// The stages that every seed of `task` needs, in the order of their dependencies. The recipe must
/// come from [`with_auxiliaries`].
pub(crate) fn of_task(
    recipe: &Recipe,
    task: &str,
    registry: &Registry,
) -> Result<Vec<SharedStage>> {
    let settings = &recipe.task(task)?.shared;
    let (run_kind, mut stages) = (RunKind::of(settings), Vec::new());
    if !run_kind.has_model() {
        return Ok(stages);
    }
    // A selector depends on the seed, so its run trains it.
    for (_, auxiliary) in recipe.auxiliaries.iter().filter(|(name, _)| *name != SELECTOR) {
        stages.push(SharedStage {
            kind: StageKind::Model,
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
    let own = |kind, summary, settings: &[Value]| -> Result<_> {
        let (recipe, task) = (recipe.clone(), task.to_owned());
        Ok(SharedStage { kind, recipe, task, summary, key: hash::of_value(&settings)? })
    };
    let ModelSpec { encoder, lora, input, infusion, precision, answer_markers, .. } =
        recipe.model_spec(Some(task), registry)?;
    let mut deciding =
        vec![json!([encoder, input, infusion, precision, answer_markers, settings.data])];
    deciding.extend(lora.map(|lora| json!(lora)));
    // Each fold pre-trains on its own training part, which the first run to get there does.
    if let Some(pretrain) =
        settings.pretrain.as_ref().filter(|_| settings.data.shared.folds.is_none())
    {
        let optimizer = pretrain.schedule.optimizer.apply(&recipe.settings.optimizer)?;
        deciding.push(json!([pretrain, optimizer]));
        stages.push(own(StageKind::Pretrain, pretrain.schedule.to_string(), &deciding)?);
    }
    if run_kind == RunKind::Probing && !settings.trains_tables() {
        stages.push(own(StageKind::Encode, "each document once".to_owned(), &deciding)?);
    }
    Ok(stages)
}

/// Downloads the data and the checkpoint of `task`, where they are not at hand.
pub(crate) fn download(recipe: &Recipe, task: &str, registry: &Registry) -> Result<()> {
    let settings = &recipe.task(task)?.shared;
    for location in settings.data.shared.path.as_slice().iter().filter(|path| path.is_url()) {
        location.fetch()?;
    }
    if RunKind::of(settings).has_model() {
        let spec = recipe.model_spec(Some(task), registry)?;
        for location in
            spec.auxiliaries(registry)?.values().filter_map(|source| source.model.as_ref())
        {
            if location.is_url() {
                location.fetch()?;
            }
        }
        match recipe.selector(task, registry)? {
            Some(SelectorSource::Model(location)) => drop(location.fetch()?),
            Some(SelectorSource::Recipe(selector)) => download(&selector, task, registry)?,
            None => {}
        }
        if registry.encoders.build(&spec.encoder)?.checkpoint().folder().is_none() {
            Blueprint::open(spec, None, registry)?.checkpoint.weights()?;
        }
    }
    Ok(())
}

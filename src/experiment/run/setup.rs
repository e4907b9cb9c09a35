//! A task with its checkpoint and data resolved. That is enough for a run's identity, and saves
//! tokenising the data, which only a run with work left needs.

use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::auxiliary::AuxiliaryStage;
use super::base_model::BaseModel;
use super::baselines::Baselines;
use super::context::{Method, TaskContext};
use super::finetuning::Finetuning;
use super::identity::{Identity, MethodIdentity, RunKind};
use super::probes::Probes;
use super::{RunOptions, released};
use crate::model::Blueprint;
use crate::{Recipe, Registry, Result};

pub(super) enum Setup<'a> {
    /// With the stages of the auxiliary models, by graph module.
    Finetuning(BaseModel<'a>, IndexMap<String, AuxiliaryStage>),
    Probing(BaseModel<'a>),
    Baselines(Baselines<'a>),
}

impl<'a> Setup<'a> {
    pub fn context(&self) -> &'a TaskContext<'a> {
        match self {
            Self::Finetuning(base, _) | Self::Probing(base) => base.context,
            Self::Baselines(baselines) => baselines.context,
        }
    }

    pub fn identity(&self, seed: u64) -> Result<Identity> {
        let context = self.context();
        let (recipe, task) = (context.recipe, &context.settings.shared);
        let method = match self {
            Self::Finetuning(base, stages) => MethodIdentity::finetuning(
                base.identity.clone(),
                recipe,
                task,
                &base.blueprint.spec,
                &stages.iter().map(|(name, stage)| (name.as_str(), stage.key.as_str())).collect(),
                base.registry,
            )?,
            Self::Probing(base) => MethodIdentity::probing(base.identity.clone(), recipe, task)?,
            Self::Baselines(_) => MethodIdentity::Baselines {
                baselines: task.baselines.clone(),
                input: context.node_types.in_identity.clone(),
            },
        };
        let (data, components) = (context.data_identity.clone(), context.components.clone());
        Ok(Identity::new(context.settings, method, data, components, seed))
    }

    /// The folders that the model's weights come from.
    pub fn model_folders(&self) -> Vec<PathBuf> {
        let (Self::Finetuning(base, _) | Self::Probing(base)) = self else { return Vec::new() };
        let auxiliaries = base.blueprint.spec.auxiliary_folders.values().cloned();
        auxiliaries.chain([base.blueprint.checkpoint.folder().to_owned()]).collect()
    }

    /// Whether the training data can change the predictions.
    pub fn learns(&self) -> bool {
        let task = &self.context().settings.shared;
        !matches!(self, Self::Finetuning(..)) || task.train.is_some() || task.pretrain.is_some()
    }

    /// What a run's manifest says of the model besides its identity.
    pub fn details(&self) -> Value {
        match self {
            Self::Finetuning(base, _) | Self::Probing(base) => base.details(),
            Self::Baselines(_) => json!({}),
        }
    }

    /// The same setup on a part of its data.
    pub fn on<'b>(&'b self, context: &'b TaskContext<'b>) -> Result<Setup<'b>> {
        Ok(match self {
            Self::Finetuning(base, stages) => Setup::Finetuning(base.on(context), stages.clone()),
            Self::Probing(base) => Setup::Probing(base.on(context)),
            Self::Baselines(own) => Setup::Baselines(Baselines::new(context, own.registry)?),
        })
    }

    /// Tokenises the data, and refuses what cannot be trained on.
    pub fn into_method(self) -> Result<Box<dyn Method + 'a>> {
        if let Self::Finetuning(base, _) | Self::Probing(base) = &self {
            base.denoising()?;
        }
        Ok(match self {
            Self::Finetuning(base, stages) => Box::new(Finetuning::new(base, stages)?),
            Self::Probing(base) => Box::new(Probes::new(base)?),
            Self::Baselines(baselines) => Box::new(baselines),
        })
    }
}

/// Resolves the checkpoint and data of each chosen task, the cheapest checks first.
pub(super) fn with_setups<T>(
    recipe: &Recipe,
    options: &RunOptions,
    registry: &Registry,
    work: impl FnOnce(Vec<Setup>) -> Result<T>,
) -> Result<T> {
    let device = options.device.resolve()?;
    let tasks = options.tasks(recipe)?;
    let open = |task: &str| -> Result<_> {
        let mut spec = recipe.model_spec(Some(task), registry)?;
        let stages = AuxiliaryStage::all(recipe, &spec, device, registry)?;
        spec.auxiliary_folders =
            stages.iter().map(|(name, stage)| (name.clone(), stage.model.clone())).collect();
        Ok((Blueprint::open(spec, None, registry)?, stages))
    };
    let has_model = |task: &str| RunKind::of(&recipe.settings.tasks[task].shared).has_model();
    let models: Vec<_> =
        tasks.iter().map(|task| has_model(task).then(|| open(task)).transpose()).try_collect()?;
    let mut contexts = Vec::new();
    for (task, model) in tasks.iter().zip(&models) {
        let checkpoint = model.as_ref().map(|(blueprint, _)| blueprint.checkpoint.folder());
        let mut context = TaskContext::load(recipe, task, checkpoint, registry)?;
        released::follow(&mut context, &options.folders(recipe, task), options.force, registry)?;
        contexts.push(context);
    }
    let mut setups = Vec::new();
    for (context, model) in contexts.iter().zip(models) {
        setups.push(match model {
            Some((blueprint, stages)) => {
                let base = BaseModel::new(context, blueprint, device, registry)?;
                match context.kind {
                    RunKind::Probing => Setup::Probing(base),
                    _ => Setup::Finetuning(base, stages),
                }
            }
            None => Setup::Baselines(Baselines::new(context, registry)?),
        });
    }
    work(setups)
}

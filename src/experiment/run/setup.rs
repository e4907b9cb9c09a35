//! A task with its checkpoint and data resolved. That is enough for a run's identity, and saves
//! tokenising the data, which only a run with work left needs.

use std::path::PathBuf;
use std::rc::Rc;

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
use super::selecting::Selecting;
use super::selector::SelectorStage;
use super::{RunOptions, released};
use crate::model::Blueprint;
use crate::{Recipe, Registry, Result};

pub(super) enum Setup<'a> {
    /// With the stages of the auxiliary models, by graph module, and that of the selector.
    Finetuning(BaseModel<'a>, IndexMap<String, AuxiliaryStage>, Option<Rc<SelectorStage>>),
    Probing(BaseModel<'a>),
    Baselines(Baselines<'a>),
}

impl<'a> Setup<'a> {
    pub fn context(&self) -> &'a TaskContext<'a> {
        match self {
            Self::Finetuning(base, ..) | Self::Probing(base) => base.context,
            Self::Baselines(baselines) => baselines.context,
        }
    }

    pub fn identity(&self, seed: u64) -> Result<Identity> {
        let context = self.context();
        let (recipe, task) = (context.recipe, &context.settings.shared);
        let method = match self {
            Self::Finetuning(base, stages, _) => MethodIdentity::finetuning(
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
        let mut identity = Identity::new(context.settings, method, data, components, seed);
        if let Self::Finetuning(base, _, Some(selector)) = self {
            identity.select = Some(selector.identity(base)?);
        }
        Ok(identity)
    }

    fn selector(&self) -> Option<&SelectorStage> {
        if let Self::Finetuning(.., selector) = self { selector.as_deref() } else { None }
    }

    /// The folders that the model's weights come from.
    pub fn model_folders(&self) -> Vec<PathBuf> {
        let (Self::Finetuning(base, ..) | Self::Probing(base)) = self else { return Vec::new() };
        let auxiliaries = base.blueprint.spec.auxiliary_folders.values().cloned();
        let selector = self.selector().map(|selector| selector.origin().to_owned());
        auxiliaries.chain(selector).chain([base.blueprint.checkpoint.folder().to_owned()]).collect()
    }

    /// Whether the training data can change the predictions.
    pub fn learns(&self) -> bool {
        let task = &self.context().settings.shared;
        !matches!(self, Self::Finetuning(..))
            || task.trains()
            || self.selector().is_some_and(SelectorStage::learns)
    }

    /// What a run's manifest says of the model besides its identity.
    pub fn details(&self) -> Value {
        match self {
            Self::Finetuning(base, ..) | Self::Probing(base) => base.details(),
            Self::Baselines(_) => json!({}),
        }
    }

    /// The same setup on a part of its data.
    pub fn on<'b>(&'b self, context: &'b TaskContext<'b>) -> Result<Setup<'b>> {
        Ok(match self {
            Self::Finetuning(base, stages, selector) => {
                Setup::Finetuning(base.on(context), stages.clone(), selector.clone())
            }
            Self::Probing(base) => Setup::Probing(base.on(context)),
            Self::Baselines(own) => Setup::Baselines(Baselines::new(context, own.registry)?),
        })
    }

    /// Tokenises the data, and refuses what cannot be trained on.
    pub fn into_method(self) -> Result<Box<dyn Method + 'a>> {
        if let Self::Finetuning(base, ..) | Self::Probing(base) = &self {
            base.denoising()?;
        }
        Ok(match self {
            Self::Finetuning(base, stages, None) => Box::new(Finetuning::new(base, stages)?),
            Self::Finetuning(reader, auxiliaries, Some(stage)) => {
                Box::new(Selecting::new(reader, auxiliaries, stage)?)
            }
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
        let selector = SelectorStage::of(recipe, task, registry)?.map(Rc::new);
        Ok((Blueprint::open(spec, None, registry)?, stages, selector))
    };
    let has_model = |task: &str| RunKind::of(&recipe.settings.tasks[task].shared).has_model();
    let models: Vec<_> =
        tasks.iter().map(|task| has_model(task).then(|| open(task)).transpose()).try_collect()?;
    let mut contexts = Vec::new();
    for (task, model) in tasks.iter().zip(&models) {
        let checkpoints = model.iter().flat_map(|(blueprint, _, selector)| {
            selector.iter().map(|it| it.origin()).chain([blueprint.checkpoint.folder()])
        });
        let mut context = TaskContext::load(recipe, task, &checkpoints.collect_vec(), registry)?;
        released::follow(&mut context, &options.folders(recipe, task), options.force, registry)?;
        contexts.push(context);
    }
    let mut setups = Vec::new();
    for (context, model) in contexts.iter().zip(models) {
        setups.push(match model {
            Some((blueprint, stages, selector)) => {
                let base = BaseModel::new(context, blueprint, device, registry)?;
                match context.kind {
                    RunKind::Probing => Setup::Probing(base),
                    _ => Setup::Finetuning(base, stages, selector),
                }
            }
            None => Setup::Baselines(Baselines::new(context, registry)?),
        });
    }
    work(setups)
}

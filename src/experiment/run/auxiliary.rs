//! The stage that provides an auxiliary model: a given folder, or a recipe that is trained once and
//! cached under the hash of its run's identity.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use tch::Device;

use super::{RunOptions, first_identity};
use crate::model::{Blueprint, ModelSpec};
use crate::modules::auxiliary::AuxiliarySource;
use crate::support::error::{Blame, bad_input, require};
use crate::support::progress::note;
use crate::support::{cache, hash, interrupt, ranks};
use crate::{DeviceChoice, Overrides, Recipe, Registry, Result};

pub(super) const STAGE: &str = "model";

#[derive(Clone)]
pub(super) struct AuxiliaryStage {
    /// A hash of all that decides the model.
    pub key: String,
    /// Where the model is, or will be after [`Self::provide`].
    pub model: PathBuf,
    /// The run that trains the model, unless the user gave its folder.
    training: Option<(Recipe, RunOptions)>,
}

impl AuxiliaryStage {
    /// The stage of each graph module with an auxiliary model, by the module's name. Downloads the
    /// stages' data and checkpoints.
    pub fn all(
        owner: &Recipe,
        spec: &ModelSpec,
        device: Device,
        registry: &Registry,
    ) -> Result<IndexMap<String, Self>> {
        let resolve = |(name, source): (String, AuxiliarySource)| {
            let stage = match owner.auxiliaries.get(&name) {
                Some(recipe) => Self::trained(recipe.clone(), device, registry),
                None => Self::resolve(&source, device, registry),
            };
            Ok((
                name.clone(),
                stage.map_err(|error| {
                    error.context(format!("the model that `graph.{name}` needs"))
                })?,
            ))
        };
        spec.auxiliaries(registry)?.into_iter().map(resolve).collect()
    }

    fn resolve(source: &AuxiliarySource, device: Device, registry: &Registry) -> Result<Self> {
        if let Some(location) = &source.model {
            let model = location.fetch()?;
            check(&Blueprint::of_folder(&model, registry)?.spec, source, registry)
                .blame(location)?;
            return Ok(Self { key: hash::of_folder(&model)?, model, training: None });
        }
        Self::trained(recipe_of(source, registry)?, device, registry)
    }

    pub fn trained(recipe: Recipe, device: Device, registry: &Registry) -> Result<Self> {
        let mut options = RunOptions {
            seeds: vec![recipe.settings.seeds[0]],
            device: if let Device::Cuda(index) = device {
                DeviceChoice::Cuda(index)
            } else {
                DeviceChoice::Cpu
            },
            ..RunOptions::default()
        };
        let key = first_identity(&recipe, &options, registry)?.hash()?;
        options.out = Some(cache::stage_folder(STAGE, &key)?);
        let model = options.folder(&recipe, options.tasks(&recipe)?[0], options.seeds[0]).model();
        Ok(Self { key, model, training: Some((recipe, options)) })
    }

    /// Trains the model, unless that has been done.
    pub fn provide(&self, registry: &Registry) -> Result<()> {
        let Some((recipe, options)) = &self.training else { return Ok(()) };
        let entry = cache::stage_folder(STAGE, &self.key)?;
        let train = |_: &dyn Fn() -> Result<()>| {
            // An unfinished run continues. A finished one that has lost its model is replaced.
            let options = RunOptions { force: !ranks::exists(&self.model)?, ..options.clone() };
            super::run(recipe, &options, registry, |_| Ok(()))
        };
        let is_new = cache::provide(&entry, &self.model, Some(&recipe.name), train)?;
        let verb = if is_new { "trained in" } else { "reusing" };
        note(format!("{}: {verb} {}", recipe.name, self.model.display()));
        interrupt::check()
    }
}

/// The recipe that `source` names, with the checks that need no download.
pub(super) fn recipe_of(source: &AuxiliarySource, registry: &Registry) -> Result<Recipe> {
    let file =
        source.recipe.as_deref().ok_or_else(|| bad_input!("give it a `recipe` or a `model`"))?;
    let overrides = Overrides { profiles: source.profiles.clone(), sets: source.set.clone() };
    let recipe = Recipe::load(Path::new(file), &overrides, registry)?;
    let task = recipe.settings.tasks.keys().exactly_one();
    let task = task.map_err(|_| bad_input!("{file} must have exactly one task"))?;
    check(&recipe.model_spec(Some(task), registry)?, source, registry).blame(file)?;
    Ok(recipe)
}

fn check(spec: &ModelSpec, source: &AuxiliarySource, registry: &Registry) -> Result<()> {
    require!(spec.heads.contains_key(&source.output), "it has no head `{}`", source.output);
    require!(
        spec.auxiliaries(registry)?.is_empty() && spec.select.is_none(),
        "it needs a further model itself"
    );
    Ok(())
}

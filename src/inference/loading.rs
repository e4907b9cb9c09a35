//! The models behind a predictor, from a saved folder or from a recipe that needs no training.

use std::sync::Arc;

use super::untrained;
use super::worker::Worker;
use crate::data::dataset::EVIDENCE;
use crate::data::input::InputBuilder;
use crate::model::{Blueprint, Purpose, SELECTOR, SavedModel, SelectSpec};
use crate::recipe::SelectorSource;
use crate::support::error::{Blame, require};
use crate::{DeviceChoice, Recipe, Registry, Result, Seed};

/// A model on its own thread, with its tokenizer.
pub(super) struct LoadedModel {
    pub worker: Worker,
    pub inputs: Arc<InputBuilder>,
    /// Whether evidence is its only output.
    pub only_ranks: bool,
}

pub(super) struct Models {
    /// The model that is given the document: the selector, or else the only model.
    pub first: LoadedModel,
    /// The model that reads the nodes that `first` selects.
    pub reader: Option<(LoadedModel, SelectSpec)>,
}

pub(super) struct Loader<'a> {
    pub device: DeviceChoice,
    pub registry: &'a Registry,
    /// Whether nodes of types that a model does not know are read as paragraphs.
    pub reads_every_type: bool,
}

impl Loader<'_> {
    pub fn saved(&self, saved: SavedModel) -> Result<Models> {
        let Some(select) = saved.spec.select else {
            return Ok(Models { first: self.one_saved(saved)?, reader: None });
        };
        let selector = SavedModel::read(&saved.spec.auxiliary_folders[SELECTOR], self.registry)?;
        let first = self.one_saved(selector)?;
        Ok(Models { first, reader: Some((self.one_saved(saved)?, select)) })
    }

    pub fn recipe(&self, recipe: &Recipe, task: &str) -> Result<Models> {
        let select = recipe.model_spec(Some(task), self.registry)?.select;
        let Some((select, source)) = select.zip(recipe.selector(task, self.registry)?) else {
            return Ok(Models { first: self.one_untrained(recipe, task)?, reader: None });
        };
        let first = match source {
            SelectorSource::Model(location) => {
                let saved = SavedModel::read(&location.fetch()?, self.registry)?;
                saved.spec.check_as_selector().blame(format_args!("the selector {location}"))?;
                self.one_saved(saved)?
            }
            SelectorSource::Recipe(selector) => {
                untrained::task(&selector, Some(task))
                    .blame(format_args!("the selector of `{}`", recipe.name))?;
                self.one_untrained(&selector, task)?
            }
        };
        Ok(Models { first, reader: Some((self.one_untrained(recipe, task)?, select)) })
    }

    fn one_saved(&self, mut saved: SavedModel) -> Result<LoadedModel> {
        if self.reads_every_type {
            saved.spec.input.read_every_type();
        }
        let only_ranks = saved.spec.heads.keys().eq([EVIDENCE]);
        let (device, registry) = (self.device, self.registry.clone());
        let (worker, inputs) = Worker::start(move || {
            saved.blueprint(&registry)?.build(Purpose::Saved, device.resolve()?, &registry)
        })?;
        Ok(LoadedModel { worker, inputs, only_ranks })
    }

    fn one_untrained(&self, recipe: &Recipe, task: &str) -> Result<LoadedModel> {
        let mut spec = recipe.model_spec(Some(task), self.registry)?;
        require!(
            spec.auxiliaries(self.registry)?.is_empty(),
            "`{}` needs a second model; `docstruct run` gives a `model` folder with both",
            recipe.name
        );
        if self.reads_every_type {
            spec.input.read_every_type();
        }
        let only_ranks = spec.heads.keys().eq([EVIDENCE]);
        let (name, device, registry) = (recipe.name.clone(), self.device, self.registry.clone());
        let (worker, inputs) = Worker::start(move || {
            let blueprint = Blueprint::open(spec, None, &registry)?;
            let model = blueprint.build(Purpose::Task(Seed(0)), device.resolve()?, &registry)?;
            untrained::check_weights(&model, &name).map(|()| model)
        })?;
        Ok(LoadedModel { worker, inputs, only_ranks })
    }
}

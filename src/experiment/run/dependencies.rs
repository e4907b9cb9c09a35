//! What a run depends on besides its recipe, so that a sweep can tell when a finished run is stale.

use std::path::Path;

use super::RunOptions;
use super::folder::{MANIFEST_FILE, RunFolder};
use super::identity::{Components, Identity, RunKind};
use super::manifest::Manifest;
use super::setup::with_setups;
use crate::support::{hash, progress};
use crate::{DeviceChoice, Recipe, Registry, Result};

/// The present state of a run's data, checkpoint and auxiliary models, and of the code.
#[derive(Clone)]
pub(crate) struct Dependencies {
    identity: Identity,
    /// Whether the test split has copies of training examples, which no run may be scored on.
    has_test_copies: bool,
}

impl Dependencies {
    /// Equal for runs that can share one [`Self::read`]: they read the same files in the same way,
    /// and last found the same data there.
    pub fn key(
        recipe: &Recipe,
        task: &str,
        folder: &RunFolder,
        registry: &Registry,
    ) -> Result<String> {
        let settings = &recipe.task(task)?.shared;
        let kind = RunKind::of(settings);
        let spec = kind.has_model().then(|| recipe.model_spec(Some(task), registry)).transpose()?;
        let model = spec.map(|spec| (spec.encoder, spec.graph));
        let model = (model, recipe.settings.select_for(settings)?);
        let auxiliaries: Vec<_> = recipe.auxiliaries.values().map(|own| &own.settings).collect();
        let components = Components::of_run(recipe, task, registry)?;
        let stored = Manifest::read(&folder.manifest())?.map(|it| it.identity.data().clone());
        let components = (&components, components.reads_meta);
        hash::of_value(&(task, &settings.data, kind, model, auxiliaries, components, stored))
    }

    /// Reads the files as the run in `folder` would now. The recipe has one task and one seed.
    pub fn read(recipe: &Recipe, folder: &RunFolder, registry: &Registry) -> Result<Self> {
        let out = folder.path().ancestors().nth(2).map(Path::to_owned);
        let options = RunOptions { device: DeviceChoice::Cpu, out, ..RunOptions::default() };
        progress::quietly(|| {
            with_setups(recipe, &options, registry, |setups| {
                Ok(Self {
                    identity: setups[0].identity(recipe.settings.seeds[0])?,
                    has_test_copies: setups[0].context().has_test_copies(),
                })
            })
        })
    }

    /// The keys of the identity that have changed since the run in `folder` was scored.
    pub fn changed_keys(&self, folder: &RunFolder) -> Result<Vec<String>> {
        let Some(manifest) = Manifest::read(&folder.manifest())? else {
            return Ok(vec![MANIFEST_FILE.to_owned()]);
        };
        let mut keys = self.identity.differences_outside_recipe(&manifest.identity);
        if keys.is_empty() && self.has_test_copies && !manifest.left_out_test_copies() {
            keys.push("data.test".to_owned());
        }
        Ok(keys)
    }

    pub fn hash(&self) -> Result<String> {
        self.identity.hash_outside_recipe()
    }
}

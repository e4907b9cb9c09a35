//! The part of a run's identity that comes from files, and so can change while its recipe stays.

use std::path::Path;

use serde_json::{Value, json};

use super::manifest::{Manifest, differences};
use super::{RunFolder, RunOptions, first_identity};
use crate::support::{hash, progress};
use crate::{DeviceChoice, Recipe, Registry, Result};

/// The hashes of a run's data, its checkpoint, and the models and folders of its graph modules,
/// with the version of the code that works on them.
#[derive(Clone)]
pub(crate) struct Contents(Value);

impl Contents {
    /// Equal for runs that read the same files in the same way, and last found the same data there.
    pub fn key(
        recipe: &Recipe,
        task: &str,
        folder: &RunFolder,
        registry: &Registry,
    ) -> Result<String> {
        let settings = &recipe.task(task)?.shared;
        let model = settings.baselines.is_empty().then(|| recipe.model_spec(Some(task), registry));
        let model = model.transpose()?.map(|spec| (spec.encoder, spec.graph));
        let auxiliaries: Vec<_> = recipe.auxiliaries.values().map(|own| &own.settings).collect();
        let stored = Manifest::read(&folder.manifest())?.map(|it| it.identity()["data"].clone());
        hash::of_value(&(
            task,
            &settings.data,
            settings.heads.is_empty(),
            model,
            auxiliaries,
            stored,
        ))
    }

    /// Reads the files as they are now, as the run in `folder` would. The recipe has one task.
    pub fn read(recipe: &Recipe, folder: &RunFolder, registry: &Registry) -> Result<Self> {
        let out = folder.path().ancestors().nth(2).map(Path::to_owned);
        let options = RunOptions { device: DeviceChoice::Cpu, out, ..RunOptions::default() };
        Ok(Self::of(&progress::quietly(|| first_identity(recipe, &options, registry))?))
    }

    /// The keys in which they differ from those of the run in `folder`.
    pub fn changed_keys(&self, folder: &RunFolder) -> Result<Vec<String>> {
        let stored = Manifest::read(&folder.manifest())?;
        Ok(differences(
            &stored.map_or(Value::Null, |stored| Self::of(stored.identity()).0),
            &self.0,
        ))
    }

    pub fn hash(&self) -> Result<String> {
        hash::of_value(&self.0)
    }

    fn of(identity: &Value) -> Self {
        Self(json!({
            "data": identity["data"],
            "encoder": { "checkpoint": identity["encoder"]["checkpoint"] },
            "graph": identity["graph"],
            "implementation": identity["implementation"],
        }))
    }
}

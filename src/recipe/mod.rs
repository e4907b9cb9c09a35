//! Recipes: from TOML files and overrides to checked settings, or to every mistake at its line.

pub(crate) mod check_model;
mod conflicts;
pub(crate) mod expectation;
pub(crate) mod layers;
pub(crate) mod problem;
#[cfg(test)]
mod reference;
pub(crate) mod schema;
mod selection;
mod settings;
pub(crate) mod sources;
pub(crate) mod starter;
pub(crate) mod tree;
pub(crate) mod validate;

use std::path::Path;
use std::rc::Rc;

use anyhow::Context;
use indexmap::IndexMap;
use serde_json::Value;

pub(crate) use selection::SelectorSource;
pub(crate) use settings::{Pretraining, SelectSettings, Settings, TaskSettings};

use crate::component::{Choice, schema_of};
use crate::model::{Blueprint, HeadSpec, ModelSpec, Purpose, SelectSpec};
use crate::modules::graph;
use crate::support::error::bad_input;
use crate::support::wording::suggest;
use crate::support::{bundled, secrets};
use crate::task::prediction::OutputKind;
use crate::{BadInput, DeviceChoice, Model, Registry, Result, Seed};
use layers::Layers;
use problem::Problem;
use sources::Sources;
use tree::Item;

/// Profiles and `--set` values that override a recipe's files.
#[derive(Debug, Clone, Default, clap::Args)]
#[non_exhaustive]
pub struct Overrides {
    /// Apply the recipe's `[profile.NAME]`; repeat it for several, in order
    #[arg(long = "profile", value_name = "NAME")]
    pub profiles: Vec<String>,
    /// Set a key last of all, such as `optimizer.lr=3e-5`; the value is TOML, or else a string
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub sets: Vec<String>,
}

impl Overrides {
    /// `<file name>[@<profiles>]`
    pub(crate) fn name_of(&self, file: &Path) -> String {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let name = name.trim_start_matches(bundled::SCHEME);
        let name = name
            .rsplit_once('.')
            .filter(|(_, end)| end.eq_ignore_ascii_case("toml"))
            .map_or(name, |(stem, _)| stem);
        match &self.profiles[..] {
            [] => name.to_owned(),
            profiles => format!("{name}@{}", profiles.join("+")),
        }
    }
}

/// A resolved and checked recipe.
#[derive(Debug, Clone)]
pub struct Recipe {
    /// `<file name>[@<profiles>]`, which names its runs' folder.
    pub(crate) name: String,
    pub(crate) settings: Settings,
    /// The profiles that the recipe defines but that were not applied.
    pub(crate) other_profiles: Vec<String>,
    /// The recipes of the models that graph modules need, by module, and of the selector, where a sweep has read them
    /// ahead. The others are read from their files when they are needed.
    pub(crate) auxiliaries: IndexMap<String, Recipe>,
}

impl Recipe {
    /// Loads a file, or a shipped recipe by name. The error shows every mistake at its line.
    pub fn load(file: &Path, overrides: &Overrides, registry: &Registry) -> Result<Self> {
        let mut sources = Sources::default();
        let (layers, mut problems) = Layers::read(file, overrides, &mut sources)?;
        let recipe = Self::resolve(file, &layers, overrides, &mut problems, &sources, registry)?;
        if !problems.is_empty() {
            return Err(BadInput(problem::render(problems, &sources)).into());
        }
        Ok(recipe)
    }

    /// Merges and checks the layers, adding to `problems`. A recipe with problems must not run.
    pub(crate) fn resolve(
        file: &Path,
        layers: &Layers,
        overrides: &Overrides,
        problems: &mut Vec<Problem>,
        sources: &Sources,
        registry: &Registry,
    ) -> Result<Self> {
        // A file that failed to load may hold the missing keys, so they are not reported.
        let is_whole = problems.is_empty();
        let check = |tree: Item| check(&tree, is_whole, sources, registry);
        let (settings, found) = check(layers.resolve(&overrides.profiles))?;
        problems.extend(found);

        let other_profiles: Vec<_> = layers
            .profile_names()
            .filter(|name| !overrides.profiles.contains(name))
            .cloned()
            .collect();
        for profile in &other_profiles {
            // The file's unused profiles are checked too, so that a typo in one shows at once.
            let (_, found) = check(layers.resolve(std::slice::from_ref(profile)))?;
            problems.extend(
                found
                    .into_iter()
                    .filter(|problem| layers.own_profile_wrote(profile, &problem.place)),
            );
        }
        Ok(Self {
            name: overrides.name_of(file),
            settings,
            other_profiles,
            auxiliaries: IndexMap::new(),
        })
    }

    /// Every setting, in the shape of a recipe. A URL has `***` for its password and tokens.
    pub fn to_json(&self) -> Result<Value> {
        Ok(secrets::redact_json(as_written(serde_json::to_value(&self.settings)?)))
    }

    /// A recipe file that gives this recipe and needs no other, as [`Self::to_json`] has it.
    pub fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(&self.to_json()?)?)
    }

    /// The encoder with its infusion as they are before any training, without heads.
    pub fn untrained_model(&self, device: DeviceChoice, registry: &Registry) -> Result<Model> {
        let (blueprint, purpose) = self.bare_encoder(None, registry)?;
        blueprint.build(purpose, device.resolve()?, registry)
    }

    /// How to build the model without heads, with the input settings of `task` if one is named.
    pub(crate) fn bare_encoder(
        &self,
        task: Option<&str>,
        registry: &Registry,
    ) -> Result<(Rc<Blueprint>, Purpose)> {
        let spec = ModelSpec {
            heads: IndexMap::new(),
            graph: IndexMap::new(),
            select: None,
            ..self.model_spec(task, registry)?
        };
        Ok((Blueprint::open(spec, None, registry)?, Purpose::Task(Seed(self.settings.seeds[0]))))
    }

    /// The recipe with only this task and seed.
    pub(crate) fn of_run(&self, task: &str, seed: u64) -> Self {
        let mut recipe = self.of_task(task);
        recipe.settings.seeds = vec![seed];
        recipe
    }

    pub(crate) fn of_task(&self, task: &str) -> Self {
        let mut recipe = self.clone();
        recipe.settings.tasks.retain(|name, _| name == task);
        recipe
    }

    pub(crate) fn task(&self, name: &str) -> Result<&Choice<TaskSettings>> {
        let tasks = &self.settings.tasks;
        tasks.get(name).ok_or_else(|| {
            bad_input!("the recipe has no task `{name}`; {}", suggest(name, tasks.keys()))
        })
    }

    pub(crate) fn model_spec(&self, task: Option<&str>, registry: &Registry) -> Result<ModelSpec> {
        let (settings, task) = (&self.settings, task.map(|name| self.task(name)).transpose()?);
        let mut spec = ModelSpec {
            encoder: settings
                .encoder
                .clone()
                .ok_or_else(|| bad_input!("the recipe has no `[encoder]`"))?,
            lora: settings.lora.clone(),
            input: settings.input_for(task, registry)?,
            infusion: settings.infusion.clone(),
            precision: settings.runtime.precision,
            graph: IndexMap::new(),
            heads: IndexMap::new(),
            answer_markers: false,
            select: None,
            auxiliary_folders: IndexMap::new(),
        };
        if let Some(task) = task {
            for (name, output) in registry.tasks.build(task)?.outputs() {
                spec.heads.extend(
                    task.shared
                        .heads
                        .get(&name)
                        .cloned()
                        .map(|head| (name, HeadSpec { head, output })),
                );
            }
            spec.answer_markers =
                spec.heads.values().any(|head| head.output == OutputKind::Answers);
            let select = settings.select_for(&task.shared)?;
            spec.select = select.map(|it| SelectSpec {
                top: it.top,
                shortlist: it.shortlist,
                threshold: None,
            });
            spec.graph =
                graph::in_order(&settings.graph, task.shared.reads(registry)?, registry)?.0;
        }
        Ok(spec)
    }
}

/// The settings that are valid, with defaults for the others, and all that is wrong.
fn check(
    tree: &Item,
    is_whole: bool,
    sources: &Sources,
    registry: &Registry,
) -> Result<(Settings, Vec<Problem>)> {
    let mut outcome =
        validate::validate(tree, &schema_of::<Settings>(), is_whole, sources, registry);
    let settings: Settings = serde_json::from_value(outcome.value.take())
        .context("the recipe's schema and its reader disagree")?;
    if is_whole {
        for conflict in conflicts::find(&settings, registry)? {
            if !conflict.relies_on.iter().any(|path| outcome.has_dropped(path)) {
                outcome.problems.push(Problem::new(
                    conflict.message,
                    tree.place_of(&conflict.at),
                    conflict.help,
                ));
            }
        }
    }
    Ok((settings.normalized(registry)?, outcome.problems))
}

/// Leaves out unset keys, and shortens listed components without settings to their names.
fn as_written(value: Value) -> Value {
    match value {
        Value::Object(table) => table
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, as_written(value)))
            .collect(),
        Value::Array(items) => {
            let shorten = |item: Value| match item.as_object() {
                Some(table) if table.keys().eq([tree::TYPE_KEY]) => item[tree::TYPE_KEY].clone(),
                _ => item,
            };
            items.into_iter().map(as_written).map(shorten).collect()
        }
        other => other,
    }
}

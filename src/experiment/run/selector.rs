//! The stage that provides a task's selector: a given folder, or a recipe that is trained on the
//! task's training split and cached like any auxiliary model.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::auxiliary::STAGE;
use super::base_model::BaseModel;
use super::context::{Method, TaskContext};
use super::finetuning::Finetuning;
use super::folder::RunFolder;
use super::identity::{Identity, MethodIdentity};
use crate::data::dataset::{EVIDENCE, Split};
use crate::model::{Blueprint, SavedModel, SelectSpec, Selector};
use crate::recipe::{SelectSettings, SelectorSource};
use crate::support::error::{Blame, require};
use crate::support::progress::{self, note};
use crate::support::{cache, hash, interrupt, ranks};
use crate::{Recipe, Registry, Result, task};

pub(super) struct SelectorStage {
    pub settings: SelectSettings,
    source: Source,
}

enum Source {
    Folder(PathBuf),
    Recipe(Box<Recipe>, Rc<Blueprint>),
}

impl SelectorStage {
    /// The stage of `task`, if it has a selector. Downloads the selector's checkpoint.
    pub fn of(recipe: &Recipe, task: &str, registry: &Registry) -> Result<Option<Self>> {
        let settings = recipe.settings.select_for(&recipe.task(task)?.shared)?;
        let Some((settings, source)) = settings.zip(recipe.selector(task, registry)?) else {
            return Ok(None);
        };
        let source = match source {
            SelectorSource::Model(location) => {
                let folder = location.fetch()?;
                let spec = SavedModel::read(&folder, registry)?.spec;
                spec.check_as_selector().blame(format_args!("the selector {location}"))?;
                Source::Folder(folder)
            }
            SelectorSource::Recipe(recipe) => {
                let spec = recipe.model_spec(Some(task), registry)?;
                Source::Recipe(recipe, Blueprint::open(spec, None, registry)?)
            }
        };
        Ok(Some(Self { settings, source }))
    }

    /// The folder of the weights that the selector has or starts from.
    pub fn origin(&self) -> &Path {
        match &self.source {
            Source::Folder(folder) => folder,
            Source::Recipe(_, blueprint) => blueprint.checkpoint.folder(),
        }
    }

    pub fn learns(&self) -> bool {
        let Source::Recipe(recipe, _) = &self.source else { return false };
        recipe.settings.tasks.values().any(|task| task.shared.trains())
    }

    /// All that decides the selections of the `reader`'s runs, apart from their seeds.
    pub fn identity(&self, reader: &BaseModel) -> Result<Value> {
        let selector = match &self.source {
            Source::Folder(folder) => hash::of_folder(folder)?,
            Source::Recipe(recipe, blueprint) => {
                let context = self.context(recipe, reader)?;
                key(&base_model(&context, blueprint, reader)?, 0)?
            }
        };
        let SelectSettings { top, shortlist, gold, .. } = self.settings;
        let gold = gold && reader.context.settings.shared.train.is_some();
        Ok(json!({ "selector": selector, "top": top, "shortlist": shortlist, "gold": gold }))
    }

    /// Trains the selector of the `reader`'s run unless that has been done, and returns its folder
    /// and itself. A fold's selector serves no other run, so it goes to `scratch`, not to the cache.
    pub fn provide(
        &self,
        reader: &BaseModel,
        spec: SelectSpec,
        seed: u64,
        scratch: &Path,
    ) -> Result<(PathBuf, Selector)> {
        let open = |folder: &Path| Selector::open(folder, spec, reader.device, reader.registry);
        let (recipe, blueprint) = match &self.source {
            Source::Folder(folder) => return Ok((folder.clone(), open(folder)?)),
            Source::Recipe(recipe, blueprint) => (recipe, blueprint),
        };
        let context = self.context(recipe, reader)?;
        let base = base_model(&context, blueprint, reader)?;
        let train = |run: &RunFolder| {
            // Taking the lock deletes what a killed process left half written.
            let _lock = ranks::lock(run.path())?;
            let work = || Finetuning::new(base.on(&context), IndexMap::new())?.run(seed, run);
            if self.learns() {
                note(format!(
                    "{}, seed {seed}: training the selector {}",
                    context.name, recipe.name
                ));
                work()
            } else {
                progress::quietly(work)
            }
        };
        let model = if reader.context.is_fold && self.learns() {
            let run = RunFolder::new(scratch.join("run"));
            if !ranks::lead(|| Ok(run.is_finished()))? {
                train(&run)?;
            }
            run.model()
        } else {
            let entry = cache::stage_folder(STAGE, &key(&base, seed)?)?;
            let run = RunFolder::new(entry.join("run"));
            let make = |_: &dyn Fn() -> Result<()>| train(&run).map(drop);
            if !cache::provide(&entry, &run.model(), Some(&context.title()), make)? {
                note(format!("{}: reusing {}", recipe.name, run.model().display()));
            }
            run.model()
        };
        interrupt::check()?;
        let mut selector = open(&model)?;
        base.share_states(&mut selector.model)?;
        Ok((model, selector))
    }

    /// The selector's task, whose only examples are the `reader`'s training examples.
    fn context<'a>(&self, recipe: &'a Recipe, reader: &'a BaseModel) -> Result<TaskContext<'a>> {
        let (name, mut train) = (reader.context.name, Vec::new());
        if self.learns() {
            train = reader.context.examples(Split::Train).to_vec();
            require!(
                task::targets_given(&*reader.context.task, &train)?.contains(EVIDENCE),
                "no training example of task `{name}` has evidence to train the selector `{}` on; add some, or choose one that needs no training, such as `select.recipe = \"minilm-text-path\"`",
                recipe.name
            );
        }
        TaskContext::of_training(recipe, name, train, self.origin(), reader.registry)
    }
}

fn base_model<'a>(
    context: &'a TaskContext,
    blueprint: &Rc<Blueprint>,
    reader: &'a BaseModel,
) -> Result<BaseModel<'a>> {
    BaseModel::new(context, blueprint.clone(), reader.device, reader.registry)
}

/// A hash of all that decides the selector that starts from `base`.
fn key(base: &BaseModel, seed: u64) -> Result<String> {
    let (context, spec) = (base.context, &base.blueprint.spec);
    let method = MethodIdentity::finetuning(
        base.identity.clone(),
        context.recipe,
        &context.settings.shared,
        spec,
        &IndexMap::new(),
        base.registry,
    )?;
    let (data, components) = (context.data_identity.clone(), context.components.clone());
    // The identity has only the input settings that matter to the training data, and the selector
    // also reads other documents.
    let identity = Identity::new(context.settings, method, data, components, seed);
    hash::of_value(&(identity.hash()?, &spec.input))
}

//! The `[select]` table, and the selector's recipe for one task.

use std::path::Path;

use super::{Overrides, Recipe, TaskSettings};
use crate::component::Choice;
use crate::data::dataset::{EVIDENCE, Location};
use crate::model::SELECTOR;
use crate::support::error::{Blame, bad_input, require};
use crate::{Registry, Result};

/// Where the selector of a task comes from.
pub(crate) enum SelectorSource {
    Model(Location),
    /// A recipe whose only task is the one that it selects for, with only the head `evidence`.
    Recipe(Box<Recipe>),
}

impl Recipe {
    /// The selector of `task`, if it has one.
    pub(crate) fn selector(
        &self,
        task: &str,
        registry: &Registry,
    ) -> Result<Option<SelectorSource>> {
        let own = self.task(task)?;
        let Some(select) = self.settings.select_for(&own.shared)? else { return Ok(None) };
        if let Some(model) = select.model {
            return Ok(Some(SelectorSource::Model(model)));
        }
        if let Some(recipe) = self.auxiliaries.get(SELECTOR) {
            return Ok(Some(SelectorSource::Recipe(Box::new(recipe.clone()))));
        }
        let file = select.recipe.ok_or_else(|| bad_input!("`select` has no `recipe`"))?;
        let overrides = Overrides { profiles: select.profiles, sets: select.set };
        let recipe = Self::load(Path::new(&file), &overrides, registry)?;
        let culprit = format!("the selector `{}`", recipe.name);
        let recipe = recipe.selecting_for(task, own, select.task.as_deref(), registry);
        Ok(Some(SelectorSource::Recipe(Box::new(recipe.blame(culprit)?))))
    }

    /// This recipe on the type and the data of the task `owner`, with the evidence head, the input
    /// and the training of one of its own tasks.
    fn selecting_for(
        mut self,
        name: &str,
        owner: &Choice<TaskSettings>,
        template: Option<&str>,
        registry: &Registry,
    ) -> Result<Self> {
        let tasks = &self.settings.tasks;
        let template = match template {
            Some(template) => Some(self.task(template)?),
            None => tasks.get(name).or(tasks.values().next()),
        };
        let mut shared = template.ok_or_else(|| bad_input!("it has no task"))?.shared.clone();
        shared.heads.retain(|head, _| head == EVIDENCE);
        shared.data = owner.shared.data.clone();
        self.settings.tasks = [(name.to_owned(), Choice { shared, ..owner.clone() })].into();
        let spec = self.model_spec(Some(name), registry)?;
        spec.check_as_selector()?;
        require!(spec.auxiliaries(registry)?.is_empty(), "it needs a further model itself");
        Ok(self)
    }
}

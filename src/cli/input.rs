//! The arguments that `inspect` and `encode` share.

use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;

use itertools::Itertools;
use tch::Device;

use crate::document::Document;
use crate::model::{Blueprint, Purpose, Selector, is_model_folder};
use crate::support::error::require;
use crate::support::progress;
use crate::{ModelInput, Overrides, Recipe, Registry, Result};

#[derive(clap::Args)]
pub(super) struct InputArgs {
    /// A recipe file, the name of a shipped recipe, or the `model` folder of a run
    #[arg(value_name = "RECIPE|MODEL")]
    model: PathBuf,
    /// A question to put before the document
    #[arg(long)]
    question: Option<String>,
    /// Use this task's input settings
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
}

/// Makes a model's input for any number of documents.
pub(super) struct Reader<'a> {
    pub blueprint: Rc<Blueprint>,
    pub purpose: Purpose,
    selector: Option<Selector>,
    question: Option<&'a str>,
}

impl Reader<'_> {
    /// `place` names the document in warnings.
    pub fn input(&self, document: &Document, place: impl Display) -> Result<ModelInput> {
        let unread = self.blueprint.spec.input.unread(document);
        if !unread.is_empty() {
            let counts = unread.iter().map(|(kind, count)| format!("{count} `{kind}`")).join(", ");
            progress::note(format!(
                "nodes left out by type: {counts}; `input.as_paragraphs` includes them, as `predict` does"
            ));
        }
        let (inputs, question) = (&self.blueprint.inputs, self.question);
        let input = match &self.selector {
            Some(selector) => {
                inputs.build_selected(document, selector.select(document, question)?, question)?
            }
            None => inputs.build(document, question)?,
        };
        input.unknown.warn(place);
        Ok(input)
    }
}

impl InputArgs {
    pub fn reader(&self, registry: &Registry) -> Result<Reader<'_>> {
        let (blueprint, purpose) = self.blueprint(registry)?;
        let selector = Selector::of_saved(&blueprint.spec, Device::Cpu, registry)?;
        Ok(Reader { blueprint, purpose, selector, question: self.question.as_deref() })
    }

    fn blueprint(&self, registry: &Registry) -> Result<(Rc<Blueprint>, Purpose)> {
        // A bare name is a shipped recipe even where some folder has that name too.
        if is_model_folder(&self.model)
            || (self.model.is_dir() && self.model.components().count() > 1)
        {
            let Overrides { profiles, sets } = &self.overrides;
            require!(
                profiles.is_empty() && sets.is_empty() && self.task.is_none(),
                "`--profile`, `--set` and `--task` apply to recipes, not to a trained model"
            );
            return Ok((Blueprint::of_folder(&self.model, registry)?, Purpose::Saved));
        }
        let recipe = Recipe::load(&self.model, &self.overrides, registry)?;
        let task = self.task.as_deref().map(|name| recipe.task(name)).transpose()?;
        if recipe.settings.select.is_some() || task.is_some_and(|it| !it.shared.select.is_empty()) {
            progress::note(
                "this is the whole document; a run's `model` folder shows the selected nodes",
            );
        }
        recipe.bare_encoder(self.task.as_deref(), registry)
    }
}

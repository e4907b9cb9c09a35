//! The check that plugins call in their tests, on the model and examples of a recipe.

use anyhow::Context;
use tch::Device;

use super::Recipe;
use crate::data::dataset::Split;
use crate::model::check::check;
use crate::model::{Blueprint, Purpose, Sample};
use crate::support::error::require;
use crate::{Registry, Result, Seed};

/// Builds the untrained model of a recipe's `task` on the CPU, and tries it on the task's first and
/// last training example. The error names the first of these that does not hold:
///
/// - A gradient reaches every parameter before the decoder's logits, and activation checkpointing
///   does not change it.
/// - Saved and opened again, the model gives the same outputs.
/// - An input gets the same states beside another, and the same loss after another.
///
/// Use a tiny checkpoint, fp32, and no graph module that needs a trained parser.
///
/// ```no_run
/// use docstruct::{Overrides, Recipe, Registry};
///
/// let registry = Registry::builtin(); // and your components
/// let recipe = Recipe::load("tests/tiny.toml".as_ref(), &Overrides::default(), &registry)?;
/// docstruct::plugin::check_model(&recipe, "qasper", &registry)?;
/// # anyhow::Ok(())
/// ```
pub fn check_model(recipe: &Recipe, task: &str, registry: &Registry) -> Result<()> {
    let (settings, spec) = (recipe.task(task)?, recipe.model_spec(Some(task), registry)?);
    require!(
        spec.auxiliaries(registry)?.is_empty(),
        "the check trains no second model; set `graph.discourse.parser = \"rules\"`"
    );
    let blueprint = Blueprint::open(spec, None, registry)?;
    let model = blueprint.build(Purpose::Task(Seed(0)), Device::Cpu, registry)?;

    let (source, targets_of) = (&settings.shared.data, registry.tasks.build(settings)?);
    let dataset = registry.datasets.build(source)?;
    let data = source.shared.load(&*dataset, targets_of.needs(), &registry.formats)?;
    let training = data.splits.get(&Split::Train).into_iter().flatten();
    let mut annotated = training.filter(|example| !example.references.is_empty());
    let [sample, other] = [annotated.next(), annotated.next_back()].map(|example| -> Result<_> {
        let example = example.context("the check needs two annotated training examples")?;
        Ok(Sample {
            document: &example.document,
            input: model.input(&example.document, example.question.as_deref())?,
            targets: targets_of.targets(&example.references[0])?,
        })
    });
    let (sample, other) = (sample?, other?);

    check(&model, &sample, &other, registry)
}

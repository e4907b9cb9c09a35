//! A recipe in place of a trained model, which works if its checkpoint has all of its weights.

use std::path::Path;

use crate::model::{Model, is_model_folder};
use crate::recipe::TaskSettings;
use crate::support::error::{bad_input, require};
use crate::support::progress::note;
use crate::support::wording::{quoted, suggest};
use crate::support::{bundled, files};
use crate::{Recipe, Result};

const REMEDY: &str = "train it with `docstruct run`, and give the run's `model` folder";

/// Whether `path` names a recipe, and not a model's folder. A bare name that is neither is an error.
pub(crate) fn names_recipe(path: &Path) -> Result<bool> {
    if is_model_folder(path) {
        return Ok(false);
    }
    let (name, shipped) = (path.to_string_lossy(), bundled::recipe_names());
    let is_recipe = files::has_ending(path, &[".toml"])
        || Path::new(&format!("{name}.toml")).is_file()
        || shipped.contains(&name.trim_start_matches(bundled::SCHEME));
    require!(
        is_recipe || path.exists() || path.components().count() > 1,
        "{name}: not the `model` folder of a run, and not a recipe; {}",
        suggest(&name, shipped)
    );
    Ok(is_recipe)
}

/// The task to predict for: the `named` one, or else the recipe's first that needs no training.
pub(super) fn task<'a>(recipe: &'a Recipe, named: Option<&'a str>) -> Result<&'a str> {
    let trains = |task: &TaskSettings| task.train.is_some() || task.pretrain.is_some();
    let tasks = recipe.settings.tasks.iter().filter(|(_, task)| !task.shared.heads.is_empty());
    let (usable, others): (Vec<_>, Vec<_>) = tasks.partition(|(_, task)| !trains(&task.shared));
    let first = usable.iter().chain(&others).map(|(name, _)| name.as_str()).next();
    let Some(name) = named.or(first) else {
        return Err(bad_input!(
            "the recipe `{}` has no task with heads, so it cannot predict",
            recipe.name
        ));
    };
    let settings = &recipe.task(name)?.shared;
    require!(!settings.heads.is_empty(), "task `{name}` has no heads, so it cannot predict");
    require!(!trains(settings), "task `{name}` of `{}` needs training; {REMEDY}", recipe.name);
    if named.is_none() && usable.len() > 1 {
        let others = quoted(usable[1..].iter().map(|(name, _)| name));
        note(format!("using the task `{name}` of `{}`, which also has {others}", recipe.name));
    }
    Ok(name)
}

/// Refuses a model that would predict with random weights.
pub(super) fn check_weights(model: &Model, recipe: &str) -> Result<()> {
    require!(
        model.untrained.is_empty(),
        "the checkpoint of `{recipe}` has no weights for {}; give the task a `train` table, {REMEDY}",
        quoted(&model.untrained)
    );
    Ok(())
}

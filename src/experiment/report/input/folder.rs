//! Reads a run folder.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{details, read_stored};
use crate::component::Choice;
use crate::data::dataset::Split;
use crate::experiment::report::name::RecipeName;
use crate::experiment::report::run::{Run, Settings};
use crate::experiment::run::folder::{MANIFEST_FILE, METRICS_FILE, RECIPE_FILE, RunFolder};
use crate::support::error::Blame;
use crate::{Metrics, Result};

#[derive(Default, Deserialize)]
struct Manifest {
    recipe: Option<String>,
    identity: Option<Value>,
    #[serde(default)]
    protocol: Value,
}

#[derive(Deserialize)]
struct Scores {
    task: String,
    seed: u64,
    #[serde(default)]
    dev: Metrics,
    #[serde(default)]
    test: Metrics,
}

/// Other tools write a `metrics.json` too, so a folder needs a run's name or both of its files.
pub(super) fn is_run(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let has_run_name = name.strip_prefix("seed-").is_some_and(|seed| seed.parse::<u64>().is_ok());
    let has = |file| folder.join(file).exists();
    // `--out seed-1` gives a folder of that name with tasks in it.
    let has_subfolders =
        || folder.read_dir().into_iter().flatten().flatten().any(|entry| entry.path().is_dir());
    if has_run_name {
        has(MANIFEST_FILE) || has(METRICS_FILE) || !has_subfolders()
    } else {
        has(MANIFEST_FILE) && (has(METRICS_FILE) || has(RECIPE_FILE))
    }
}

/// `None`, with a warning, for a run that has no scores.
pub(super) fn read(folder: &Path, warnings: &mut Vec<String>) -> Result<Option<Run>> {
    let Some(Scores { task, seed, dev, test }) = read_stored(&folder.join(METRICS_FILE))? else {
        warnings.push(format!("Unfinished, and so left out: {}.", folder.display()));
        return Ok(None);
    };
    let mut scores = BTreeMap::from([(Split::Dev, dev), (Split::Test, test)]);
    scores.retain(|_, metrics| !metrics.is_empty());
    if scores.is_empty() {
        warnings
            .push(format!("Without dev or test scores, and so left out: {}.", folder.display()));
        return Ok(None);
    }
    if RunFolder::new(folder.to_owned()).replacement().path().exists() {
        warnings.push(format!(
            "Its replacement is unfinished, so the earlier run is shown: {}.",
            folder.display()
        ));
    }
    let Manifest { recipe, identity, protocol } =
        read_stored(&folder.join(MANIFEST_FILE))?.unwrap_or_default();
    let model = identity.as_ref().and_then(|identity| identity["encoder"]["type"].as_str());
    let recipe = recipe.map_or_else(|| name_from_place(folder), Ok)?;
    Ok(Some(Run {
        recipe: RecipeName::new(recipe, model.map(str::to_owned)),
        task,
        seed: Some(seed),
        path: folder.to_owned(),
        sheet: None,
        settings: identity.as_ref().map(|identity| Settings::of(identity, &protocol)),
        task_settings: identity.as_ref().and_then(|identity| task_settings(&identity["task"])),
        is_baseline: identity.as_ref().is_some_and(|identity| identity["baselines"].is_object()),
        details: details::read(folder, &scores, warnings),
        scores,
    }))
}

fn task_settings(task: &Value) -> Option<Choice<()>> {
    let (name, own) = (task["type"].as_str()?.to_owned(), task["settings"].as_object()?.clone());
    Some(Choice { name, shared: (), own })
}

/// Where no manifest names the recipe, the folder above `<task>/seed-<N>` does.
fn name_from_place(folder: &Path) -> Result<String> {
    let folder = folder.canonicalize().blame(folder.display())?;
    let name = folder.ancestors().nth(2).and_then(Path::file_name);
    Ok(name.unwrap_or(folder.as_os_str()).to_string_lossy().into_owned())
}

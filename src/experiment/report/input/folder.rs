//! Reads a run folder.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{details, read_stored};
use crate::data::dataset::Split;
use crate::experiment::report::name::RecipeName;
use crate::experiment::report::run::{FinishedRun, Settings};
use crate::experiment::run::StoredIdentity;
use crate::experiment::run::folder::{MANIFEST_FILE, METRICS_FILE, RECIPE_FILE, RunFolder};
use crate::{Metrics, Result};

/// The part of a manifest that a report needs.
#[derive(Deserialize)]
struct Manifest {
    recipe: String,
    identity: StoredIdentity,
    #[serde(default)]
    protocol: Value,
    #[serde(default)]
    fits_threshold: Value,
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

/// `None`, with a warning, for a run without scores or without a manifest.
pub(super) fn read(folder: &Path, warnings: &mut Vec<String>) -> Result<Option<FinishedRun>> {
    let Some(Scores { task, seed, dev, test }) = read_stored(&folder.join(METRICS_FILE))? else {
        warnings.push(format!("Unfinished, and so left out: {}.", folder.display()));
        return Ok(None);
    };
    let Some(Manifest { recipe, identity, protocol, fits_threshold }) =
        read_stored(&folder.join(MANIFEST_FILE))?
    else {
        warnings.push(format!("Without a manifest, and so left out: {}.", folder.display()));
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
    let model = identity.encoder_type().map(str::to_owned);
    let (mut recipe, settings) =
        (RecipeName::new(recipe, model), Settings::of(&identity, &protocol, &fits_threshold));
    // A control that `--set` made has the name of the recipe that it is a control for.
    if settings.is_shuffled() && !recipe.full.contains("shuffled") {
        recipe.full.insert_str(recipe.stem().len(), "-shuffled");
    }
    Ok(Some(FinishedRun {
        recipe,
        task,
        seed: Some(seed),
        path: folder.to_owned(),
        csv_file: None,
        settings: Some(settings),
        details: details::read(folder, &scores, warnings),
        scores,
    }))
}

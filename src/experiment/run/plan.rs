//! `run --dry-run`: what would be done. It downloads nothing and loads no weights.

use std::fmt::Write;
use std::path::Path;

use itertools::Itertools;
use serde_json::json;

use super::auxiliary::recipe_of;
use super::context::{Job, hashes_of};
use super::manifest::Manifest;
use super::{RunFolder, RunOptions};
use crate::model::SavedModel;
use crate::modules::backbone::Checkpoint;
use crate::support::{progress, secrets, wording};
use crate::{Recipe, Registry, Result};

pub(crate) fn plan(recipe: &Recipe, options: &RunOptions, registry: &Registry) -> Result<String> {
    options.device.resolve()?;
    let mut text = format!("recipe {}\n", recipe.name);
    let mut checkpoint = None;
    if let Some(choice) = &recipe.settings.encoder {
        let encoder = registry.encoders.build(choice)?;
        checkpoint = encoder.checkpoint().folder().map(Path::to_owned);
        if checkpoint.is_some() {
            encoder.open(&Checkpoint::open(encoder.checkpoint(), None)?)?;
        }
        writeln!(
            text,
            "encoder {}: {}, up to {} tokens",
            choice.name,
            encoder.checkpoint(),
            encoder.max_tokens()
        )?;
    }
    for name in options.tasks(recipe)? {
        let task = &recipe.task(name)?.shared;
        writeln!(text, "task {name}")?;
        let mut is_at_hand = true;
        for location in task.data.shared.path.as_slice() {
            let needs_download = location.needs_download()?;
            writeln!(
                text,
                "  convert   {location}{}",
                if needs_download { " (to download)" } else { "" }
            )?;
            is_at_hand &= !needs_download;
        }
        let job = is_at_hand
            .then(|| Job::load(recipe, name, checkpoint.as_deref(), registry))
            .transpose()?;
        if task.baselines.is_empty() {
            for (module, source) in
                recipe.model_spec(Some(name), registry)?.auxiliaries(registry)?
            {
                let origin = match &source.model {
                    Some(folder) => {
                        if !folder.needs_download()? {
                            SavedModel::read(&folder.fetch()?, registry)?;
                        }
                        folder.to_string()
                    }
                    None => {
                        format!("{}, trained once for all runs", recipe_of(&source, registry)?.name)
                    }
                };
                writeln!(text, "  model     {origin}, for graph.{module}")?;
            }
        }
        if let Some(stage) = &task.pretrain {
            writeln!(text, "  pretrain  {}, once for all seeds", stage.schedule)?;
        }
        if let Some(schedule) = &task.train {
            writeln!(text, "  train     {schedule}, for {}", task.heads.keys().join(" and "))?;
        }
        if !task.probes.is_empty() {
            if task.trains_tables() {
                writeln!(text, "  encode    in every step, as each probe trains the `emb` tables")?;
            } else {
                writeln!(text, "  encode    each document once, for all probes and seeds")?;
            }
            writeln!(
                text,
                "  probe     {}",
                task.probes.iter().map(|probe| &probe.name).join(", ")
            )?;
        }
        for (output, baseline) in &task.baselines {
            writeln!(text, "  baseline  {}, for {output}", baseline.name)?;
        }
        writeln!(text, "  evaluate  dev and test")?;
        for seed in options.seeds(recipe) {
            let folder = options.folder(recipe, name, seed);
            let state = occupant(&folder, &recipe.of_run(name, seed), job.as_ref(), registry);
            writeln!(text, "  seed {seed} -> {}{state}", folder.path().display())?;
        }
    }
    Ok(secrets::redact(&text))
}

/// Compares recipes and the data at hand, since the rest of what tells runs apart needs the weights.
fn occupant(folder: &RunFolder, recipe: &Recipe, job: Option<&Job>, registry: &Registry) -> String {
    if !folder.path().exists() {
        return String::new();
    }
    let run = if folder.is_finished() { "a finished run" } else { "an unfinished run" };
    match folder.changed_keys(recipe)[..] {
        [] if job.is_some_and(|job| has_other_data(folder, job, registry)) => {
            format!(" (holds {run} on other data)")
        }
        [] => format!(" (holds {run})"),
        ref keys => format!(" (holds {run} with other {})", wording::quoted(keys)),
    }
}

/// A run that version 0.1.0 began keeps the examples that it chose, so those count as the same data.
fn has_other_data(folder: &RunFolder, job: &Job, registry: &Registry) -> bool {
    let Ok(Some(manifest)) = Manifest::read(&folder.manifest()) else { return false };
    let (stored, source) = (&manifest.identity()["data"], &job.settings.shared.data);
    let as_released = || {
        let dataset = registry.datasets.build(source)?;
        hashes_of(&source.shared.load_as_released(&*dataset, &registry.formats)?)
    };
    *stored != json!(job.data_hashes)
        && !progress::quietly(as_released).is_ok_and(|hashes| *stored == json!(hashes))
}

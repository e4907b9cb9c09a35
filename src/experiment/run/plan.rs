//! `run --dry-run`: what would be done. It downloads nothing and loads no weights.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::auxiliary::recipe_of;
use super::context::TaskContext;
use super::identity::RunKind;
use super::manifest::Manifest;
use super::{RunFolder, RunOptions, released};
use crate::model::SavedModel;
use crate::modules::backbone::Checkpoint;
use crate::recipe::SelectorSource;
use crate::support::error::Blame;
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
        let (kind, mut checkpoints) = (RunKind::of(task), Vec::from_iter(checkpoint.clone()));
        let selector = match recipe.selector(name, registry)? {
            Some(SelectorSource::Model(folder)) => {
                if folder.needs_download()? {
                    is_at_hand = false;
                } else {
                    let saved = SavedModel::read(&folder.fetch()?, registry)?;
                    saved.spec.check_as_selector().blame(format_args!("the selector {folder}"))?;
                    checkpoints.push(saved.folder);
                }
                Some(folder.to_string())
            }
            Some(SelectorSource::Recipe(own)) if own.task(name)?.shared.trains() => {
                Some(format!("{}, trained on this task's training split", own.name))
            }
            Some(SelectorSource::Recipe(own)) => Some(own.name),
            None => None,
        };
        let checkpoints = checkpoints.iter().map(PathBuf::as_path).collect_vec();
        let mut context = is_at_hand
            .then(|| TaskContext::load(recipe, name, &checkpoints, registry))
            .transpose()?;
        if let Some(context) = &mut context {
            let folders = options.folders(recipe, name);
            progress::quietly(|| released::follow(context, &folders, false, registry))?;
        }
        if kind.has_model() {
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
        if let Some(folds) = task.data.shared.folds {
            writeln!(
                text,
                "  folds     {folds}, by document; what is trained, is trained for each"
            )?;
        }
        if let Some((selector, select)) = selector.zip(recipe.settings.select_for(task)?) {
            writeln!(text, "  select    {}, by {selector}", wording::count(select.top, "node"))?;
        }
        if let Some(stage) = &task.pretrain {
            writeln!(text, "  pretrain  {}, once for all seeds", stage.schedule)?;
        }
        if kind == RunKind::Finetuning && recipe.model_spec(Some(name), registry)?.is_frozen() {
            writeln!(text, "  encode    each input once, for all seeds")?;
        }
        if let Some(schedule) = &task.train {
            writeln!(text, "  train     {schedule}, for {}", task.heads.keys().join(" and "))?;
        }
        if kind == RunKind::Probing {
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
            let state = describe_folder(&folder, &recipe.of_run(name, seed), context.as_ref());
            writeln!(text, "  seed {seed} -> {}{state}", folder.path().display())?;
        }
    }
    Ok(secrets::redact(&text))
}

/// What the folder holds, as a remark in brackets. It compares only recipes and the data at hand,
/// since the rest of an identity needs the weights.
fn describe_folder(folder: &RunFolder, recipe: &Recipe, context: Option<&TaskContext>) -> String {
    if !folder.path().exists() {
        return String::new();
    }
    let run = if folder.is_finished() { "a finished run" } else { "an unfinished run" };
    let manifest = Manifest::read(&folder.manifest()).ok().flatten();
    let has_other_data =
        context.zip(manifest).is_some_and(|(own, run)| !own.data_identity.matches(&run.identity));
    match folder.changed_keys(recipe)[..] {
        [] if has_other_data => format!(" (holds {run} on other data)"),
        [] => format!(" (holds {run})"),
        ref keys => format!(" (holds {run} with other {})", wording::quoted(keys)),
    }
}

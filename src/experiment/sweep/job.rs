//! One process of a sweep, which does a run or a shared stage, and the files that track it.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::file::Run;
use super::spec::{ATTEMPT_MARK, FORMAT, FrozenRecipe, JOB_COMMAND, Order, Receipt, Work};
use crate::data::dataset::Location;
use crate::experiment::run::RunFolder;
use crate::experiment::run::dependencies::Contents;
use crate::experiment::run::stages::Shared;
use crate::support::{cache, files, hash};
use crate::{Recipe, Result, RunOptions};

/// The folder, within a sweep's, for all that is not a run.
pub(super) const RECORDS: &str = ".sweep";
const LOG_FILE: &str = "output.log";
/// File systems take 255.
const MAX_NAME_BYTES: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum State {
    /// Done, or a stage that no unfinished run needs.
    Finished,
    Missing,
    /// Waiting or running on Slurm, with this id.
    Queued(String),
    /// With the cause.
    Failed(String),
    /// Not started, because the job with this index failed.
    Blocked(usize),
}

pub(super) struct Job {
    pub order: Order,
    /// The indices of the jobs that it waits for, which are all before it in the plan.
    pub after: Vec<usize>,
    /// What a stage does, in words.
    pub summary: Option<String>,
    /// `None` for a stage.
    pub folder: Option<RunFolder>,
    /// [`Run::grid`].
    pub grid: Option<String>,
    /// What the files of a run that looked finished hold now, or why they cannot be read.
    pub contents: Option<std::result::Result<Contents, String>>,
    pub log: PathBuf,
    /// Holds the id that Slurm last gave it. Runs with one folder share it, whatever their settings.
    pub slurm_id_file: PathBuf,
    records: PathBuf,
}

impl Job {
    /// Equal for stages that are one job.
    pub fn stage_id(shared: &Shared) -> Result<String> {
        let key = hash::of_value(&(&shared.key, cache::root()?))?;
        Ok(format!("{}-{}", shared.stage.name(), hash::short(&key)))
    }

    pub fn of_stage(shared: &Shared, out: &Path, after: Vec<usize>) -> Result<Self> {
        let (id, records) = (Self::stage_id(shared)?, out.join(RECORDS));
        let (stage, name) = (shared.stage, folder_name(&shared.recipe.name));
        let title = format!("{} for {name}/{}", stage.name(), shared.task);
        Ok(Self {
            order: order(&shared.recipe, &shared.task, title, Work::Stage(stage), &records, &id)?,
            after,
            summary: Some(shared.summary.clone()),
            folder: None,
            grid: None,
            contents: None,
            log: records.join(format!("{id}.log")),
            slurm_id_file: records.join("slurm").join(id),
            records,
        })
    }

    pub fn of_run(run: &Run, out: &Path, replace_changed: bool) -> Result<Self> {
        let (own, records) = (out.join(folder_name(&run.recipe.name)), out.join(RECORDS));
        let work = Work::Run { out: std::path::absolute(&own)?, replace_changed };
        let options = RunOptions { out: Some(own), ..RunOptions::default() };
        let folder = options.folder(&run.recipe, &run.task, run.seed);
        let title = folder.path().strip_prefix(out)?.display().to_string();
        let id = |key: String| format!("run-{}", hash::short(&key));
        let receipt = id(hash::of_value(&(&title, FrozenRecipe::of(&run.recipe)))?);
        Ok(Self {
            slurm_id_file: records.join("slurm").join(id(hash::of_bytes(&title))),
            order: order(&run.recipe, &run.task, title, work, &records, &receipt)?,
            after: Vec::new(),
            summary: None,
            log: folder.path().join(LOG_FILE),
            folder: Some(folder),
            grid: run.grid.clone(),
            contents: None,
            records,
        })
    }

    pub fn title(&self) -> &str {
        &self.order.title
    }

    /// A folder that was finished with another recipe or other files is not: its job accepts,
    /// refuses or replaces it.
    pub fn is_finished(&self) -> Result<bool> {
        let receipt = Receipt::read(&self.order.receipt)?;
        match &self.folder {
            None => Ok(receipt.is_some_and(|receipt| receipt.folder.exists())),
            Some(folder) if folder.is_finished() => {
                let (recipe, manifest) =
                    (&self.order.recipe, hash::of_file(&folder.manifest()).ok());
                let is_confirmed =
                    manifest.is_some() && receipt.and_then(|own| own.manifest) == manifest;
                // A run's `recipe.toml` only names its auxiliary models' recipes, which may have changed.
                let is_same = recipe.auxiliaries.is_empty()
                    && files::read_text(&folder.recipe()).ok() == Some(recipe.thaw().to_toml()?);
                let is_readable = !matches!(self.contents, Some(Err(_)));
                Ok((is_confirmed || is_same) && is_readable && self.changed_contents()?.is_empty())
            }
            Some(_) => Ok(false),
        }
    }

    /// The keys of the identity that have changed with the files since the run was done.
    pub fn changed_contents(&self) -> Result<Vec<String>> {
        match (&self.contents, &self.folder) {
            (Some(Ok(contents)), Some(folder)) => contents.changed_keys(folder),
            _ => Ok(Vec::new()),
        }
    }

    /// Stores the order, and returns the arguments with which docstruct carries it out.
    pub fn issue(&self, device: &str) -> Result<Vec<String>> {
        // Named after its contents, so that it never replaces the order of a queued job.
        let name = format!("{}.json", hash::short(&hash::of_value(&self.order)?));
        let path = self.records.join("orders").join(name);
        let mut order = serde_json::to_value(&self.order)?;
        Location::download_those_with_secrets(&mut order["recipe"])?;
        files::write_json(&path, &order)?;
        files::create_folder(self.log.parent().context("not a file name")?)?;
        Ok(vec![JOB_COMMAND.into(), absolute_text(&path)?, format!("--device={device}")])
    }

    /// The error with which its last attempt ended, if it logged one.
    pub fn last_error(&self) -> Option<String> {
        let log = std::fs::read(&self.log).ok()?;
        let log = String::from_utf8_lossy(&log);
        let mut attempt = log.lines().rev().take_while(|line| !line.starts_with(ATTEMPT_MARK));
        attempt.find_map(|line| line.strip_prefix("error: ")).map(String::from)
    }
}

fn order(
    recipe: &Recipe,
    task: &str,
    title: String,
    work: Work,
    records: &Path,
    id: &str,
) -> Result<Order> {
    Ok(Order {
        format: FORMAT,
        title,
        recipe: FrozenRecipe::of(recipe),
        task: task.to_owned(),
        work,
        receipt: std::path::absolute(records.join("receipts").join(format!("{id}.json")))?,
    })
}

pub(super) fn absolute_text(path: &Path) -> Result<String> {
    let path = std::path::absolute(path)?;
    Ok(path.to_str().with_context(|| format!("{} is not UTF-8", path.display()))?.to_owned())
}

/// A run's name as one part of a path. Different names stay different.
fn folder_name(name: &str) -> String {
    let mut folder = String::new();
    for character in name.chars() {
        if folder.len() >= MAX_NAME_BYTES {
            return format!("{folder}~{}", hash::short(&hash::of_bytes(name)));
        }
        let hides = character == '.' && folder.is_empty();
        if matches!(character, '/' | '%') || character.is_ascii_control() || hides {
            folder += &format!("%{:02X}", u32::from(character));
        } else {
            folder.push(character);
        }
    }
    folder
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded_cases;

    proptest! {
        #![proptest_config(seeded_cases(200))]

        #[test]
        fn names_give_distinct_folders_right_in_the_sweeps(
            start in "[./é\n%]{0,150}",
            [left, right] in [r"[./%2F]{1,3}", r"[./%2F]{1,3}"],
        ) {
            let [one, other] = [&left, &right].map(|end| folder_name(&format!("{start}{end}")));
            prop_assert_eq!(one == other, left == right);
            prop_assert!(one.len() <= 255 && !one.contains(['/', '\n']) && !one.starts_with('.'));
        }
    }
}

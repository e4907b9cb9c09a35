//! One process of a sweep, which does a run or a shared stage, and the files that track it.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::file::SweepRun;
use super::process::JOB_COMMAND;
use super::spec::{ATTEMPT_MARK, Completion, FORMAT, JobKind, JobSpec, ResolvedRecipe};
use crate::data::dataset::Location;
use crate::experiment::run::RunFolder;
use crate::experiment::run::dependencies::Dependencies;
use crate::experiment::run::stages::SharedStage;
use crate::support::{files, hash};
use crate::{Recipe, Result, RunOptions};

/// The folder, within a sweep's, for job specifications, completion records and stage logs.
pub(super) const SWEEP_FOLDER: &str = ".sweep";
const LOG_FILE: &str = "output.log";
/// The longest folder name before a hash stands for the rest. File systems allow 255 bytes.
const MAX_NAME_BYTES: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum State {
    /// Done, or a stage that no unfinished run needs.
    Finished,
    Missing,
    /// Waiting or running on Slurm, with this id.
    Queued(String),
    /// Failed, with this cause.
    Failed(String),
    /// Not started, because the job with this index failed.
    Blocked(usize),
}

pub(super) struct Job {
    pub spec: JobSpec,
    /// The indices of the jobs that this job waits for, which all come before it in the plan.
    pub after: Vec<usize>,
    /// What a stage does, in words.
    pub summary: Option<String>,
    /// A run's folder, or `None` for a stage.
    pub folder: Option<RunFolder>,
    /// The name of the grid that a run is a point of.
    pub grid: Option<String>,
    /// For a run that looked finished: its dependencies as they are now, or why reading them
    /// failed.
    pub dependencies: Option<std::result::Result<Dependencies, String>>,
    pub log: PathBuf,
    /// The file with this job's latest Slurm job id. Runs with the same folder share the file.
    pub slurm_id_file: PathBuf,
    records: PathBuf,
}

impl Job {
    /// An id that is equal for the stages that one job does.
    pub fn stage_id(shared: &SharedStage) -> Result<String> {
        let key = hash::of_value(&(&shared.key, files::cache_root()?))?;
        Ok(format!("{}-{}", shared.kind.name(), hash::short(&key)))
    }

    pub fn of_stage(shared: &SharedStage, out: &Path, after: Vec<usize>) -> Result<Self> {
        let (id, records) = (Self::stage_id(shared)?, out.join(SWEEP_FOLDER));
        let (stage, name) = (shared.kind, folder_name(&shared.recipe.name));
        let title = format!("{} for {name}/{}", stage.name(), shared.task);
        Ok(Self {
            spec: spec(&shared.recipe, &shared.task, title, JobKind::Stage(stage), &records, &id)?,
            after,
            summary: Some(shared.summary.clone()),
            folder: None,
            grid: None,
            dependencies: None,
            log: records.join(format!("{id}.log")),
            slurm_id_file: records.join("slurm").join(id),
            records,
        })
    }

    pub fn of_run(run: &SweepRun, out: &Path, replace_changed: bool) -> Result<Self> {
        let (own, records) = (out.join(folder_name(&run.recipe.name)), out.join(SWEEP_FOLDER));
        let kind = JobKind::Run { out: std::path::absolute(&own)?, replace_changed };
        let options = RunOptions { out: Some(own), ..RunOptions::default() };
        let folder = options.folder(&run.recipe, &run.task, run.seed);
        let title = folder.path().strip_prefix(out)?.display().to_string();
        let id = |key: String| format!("run-{}", hash::short(&key));
        let job_id = id(hash::of_value(&(&title, ResolvedRecipe::of(&run.recipe)))?);
        Ok(Self {
            slurm_id_file: records.join("slurm").join(id(hash::of_bytes(&title))),
            spec: spec(&run.recipe, &run.task, title, kind, &records, &job_id)?,
            after: Vec::new(),
            summary: None,
            log: folder.path().join(LOG_FILE),
            folder: Some(folder),
            grid: run.grid.clone(),
            dependencies: None,
            records,
        })
    }

    pub fn title(&self) -> &str {
        &self.spec.title
    }

    /// A run that finished with another recipe or other files counts as unfinished. Its job then
    /// accepts, refuses or replaces it.
    pub fn is_finished(&self) -> Result<bool> {
        let completion = Completion::read(&self.spec.completion)?;
        match &self.folder {
            None => Ok(completion.is_some_and(|own| own.folder.exists())),
            Some(folder) if folder.is_finished() => {
                let (recipe, manifest) =
                    (&self.spec.recipe, hash::of_file(&folder.manifest()).ok());
                let is_confirmed =
                    manifest.is_some() && completion.and_then(|own| own.manifest) == manifest;
                // A run's `recipe.toml` only names its auxiliary models' recipes, which may have
                // changed.
                let is_same = recipe.auxiliaries.is_empty()
                    && files::read_text(&folder.recipe()).ok()
                        == Some(recipe.to_recipe().to_toml()?);
                let is_readable = !matches!(self.dependencies, Some(Err(_)));
                Ok((is_confirmed || is_same)
                    && is_readable
                    && self.changed_dependencies()?.is_empty())
            }
            Some(_) => Ok(false),
        }
    }

    /// The keys of the identity that have changed with the files since the run was done.
    pub fn changed_dependencies(&self) -> Result<Vec<String>> {
        match (&self.dependencies, &self.folder) {
            (Some(Ok(dependencies)), Some(folder)) => dependencies.changed_keys(folder),
            _ => Ok(Vec::new()),
        }
    }

    /// Stores the specification, and returns the arguments with which docstruct executes it.
    pub fn write_spec(&self, device: &str, ranks: usize) -> Result<Vec<String>> {
        // Named after its contents, so that it never replaces the file of a queued job.
        let name = format!("{}.json", hash::short(&hash::of_value(&self.spec)?));
        let path = self.records.join("orders").join(name);
        let mut spec = serde_json::to_value(&self.spec)?;
        Location::download_those_with_secrets(&mut spec["recipe"])?;
        files::write_json(&path, &spec)?;
        files::create_folder(self.log.parent().context("not a file name")?)?;
        let mut arguments =
            vec![JOB_COMMAND.into(), absolute_text(&path)?, format!("--device={device}")];
        arguments.extend((ranks > 1).then(|| format!("--ranks={ranks}")));
        Ok(arguments)
    }

    /// The error with which the job's last attempt ended, if its log has one.
    pub fn last_error(&self) -> Option<String> {
        let log = std::fs::read(&self.log).ok()?;
        let log = String::from_utf8_lossy(&log);
        let attempt = log.lines().rev().take_while(|line| !line.starts_with(ATTEMPT_MARK));
        // The first is the cause. A launcher's own comes after those of its ranks.
        attempt.filter_map(|line| line.strip_prefix("error: ")).last().map(String::from)
    }
}

fn spec(
    recipe: &Recipe,
    task: &str,
    title: String,
    kind: JobKind,
    records: &Path,
    id: &str,
) -> Result<JobSpec> {
    Ok(JobSpec {
        format: FORMAT,
        title,
        recipe: ResolvedRecipe::of(recipe),
        task: task.to_owned(),
        kind,
        completion: std::path::absolute(records.join("receipts").join(format!("{id}.json")))?,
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

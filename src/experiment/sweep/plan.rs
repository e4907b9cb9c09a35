//! A sweep's jobs, with each shared stage once, and what has become of them.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use itertools::Itertools;

use super::Sweep;
use super::job::{Job, State};
use crate::experiment::run::dependencies::Dependencies;
use crate::experiment::run::stages::{self, StageKind};
use crate::experiment::run::{RunFolder, RunKind};
use crate::support::hash;
use crate::support::wording::{self, count};
use crate::{Registry, Result, RunOptions};

pub(crate) struct Plan {
    pub(super) out: PathBuf,
    pub(super) jobs: Vec<Job>,
}

impl Plan {
    pub fn new(
        sweep: &Sweep,
        out: &Path,
        replace_changed: bool,
        registry: &Registry,
    ) -> Result<Self> {
        let (mut jobs, mut stage_jobs, mut known) = (Vec::new(), HashMap::new(), HashMap::new());
        for run in &sweep.runs {
            let mut job = Job::of_run(run, out, replace_changed)?;
            if let (true, Some(folder)) = (job.is_finished()?, &job.folder) {
                let read = || {
                    Dependencies::read(&run.recipe, folder, registry)
                        .map_err(|it| format!("{it:#}"))
                };
                let key = Dependencies::key(&run.recipe, &run.task, folder, registry)?;
                job.dependencies = Some(known.entry(key).or_insert_with(read).clone());
            }
            let is_stale = !job.changed_dependencies()?.is_empty();
            let mut needed: Vec<(StageKind, usize)> = Vec::new();
            for mut shared in stages::of_task(&run.recipe, &run.task, registry)? {
                // The stage's completion record is for the old files, so the stage needs a new id.
                if let (Some(Ok(dependencies)), true) = (&job.dependencies, is_stale) {
                    shared.key += &dependencies.hash()?;
                }
                let index = *stage_jobs.entry(Job::stage_id(&shared)?).or_insert(jobs.len());
                if index == jobs.len() {
                    let earlier = needed.iter().filter(|(other, _)| shared.kind.needs(*other));
                    let after = earlier.map(|&(_, index)| index).collect();
                    jobs.push(Job::of_stage(&shared, out, after)?);
                }
                needed.push((shared.kind, index));
            }
            // A finished run is only checked against its recipe and files, which needs no stage.
            if replace_changed || !job.folder.as_ref().is_some_and(RunFolder::is_finished) {
                job.after = needed.iter().map(|&(_, index)| index).collect();
            }
            jobs.push(job);
        }
        Ok(Self { out: out.to_owned(), jobs })
    }

    /// Reads the checkpoints and data that are at hand, each once, as `run --dry-run` does.
    pub fn check_sources(&self, states: &[State], registry: &Registry) -> Result<()> {
        for job in self.with_new_sources(states)? {
            crate::experiment::run::plan(
                &job.spec.recipe.to_recipe(),
                &RunOptions::default(),
                registry,
            )
            .with_context(|| job.title().to_owned())?;
        }
        Ok(())
    }

    /// Downloads what the missing runs need, since compute nodes often have no network.
    pub fn download(&self, states: &[State], registry: &Registry) -> Result<()> {
        for job in self.with_new_sources(states)? {
            stages::download(&job.spec.recipe.to_recipe(), &job.spec.task, registry)?;
        }
        Ok(())
    }

    /// The missing jobs that are the first to use their checkpoint or their data.
    fn with_new_sources(&self, states: &[State]) -> Result<Vec<&Job>> {
        let (mut seen, mut jobs) = (HashSet::new(), Vec::new());
        for (job, _) in self.jobs.iter().zip(states).filter(|(_, state)| **state == State::Missing)
        {
            let settings = &job.spec.recipe.settings;
            let task = &settings.tasks[&job.spec.task];
            let uses = (task.shared.train.is_some(), task.shared.pretrain.is_some());
            let is_new_encoder = seen.insert(hash::of_value(&(
                &settings.encoder,
                &settings.graph,
                RunKind::of(&task.shared).has_model(),
            ))?);
            let is_new_data = seen.insert(hash::of_value(&(&task.name, &task.shared.data, uses))?);
            jobs.extend((is_new_encoder || is_new_data).then_some(job));
        }
        Ok(jobs)
    }

    /// Whether each job is finished or missing.
    pub fn states(&self) -> Result<Vec<State>> {
        let mut states = vec![State::Finished; self.jobs.len()];
        let mut is_needed = self.jobs.iter().map(|job| job.folder.is_some()).collect_vec();
        for (index, job) in self.jobs.iter().enumerate().rev() {
            if is_needed[index] && !job.is_finished()? {
                states[index] = State::Missing;
                job.after.iter().for_each(|&stage| is_needed[stage] = true);
            }
        }
        Ok(states)
    }

    /// A line for each job, each stage before the first run that needs it.
    pub fn describe(&self, states: &[State], registry: &Registry) -> Result<String> {
        let mut text = String::new();
        for (index, (job, state)) in self.jobs.iter().zip(states).enumerate() {
            let label = match state {
                State::Finished => "finished",
                State::Missing => "to do",
                State::Queued(_) => "queued",
                State::Failed(_) => "failed",
                State::Blocked(_) => "skipped",
            };
            let mut details = Vec::new();
            if let Some(summary) = &job.summary {
                let runs = self.jobs.iter().filter(|run| run.folder.is_some());
                match runs.filter(|run| run.after.contains(&index)).count() {
                    0 => continue,
                    runs => details.push(format!("{summary}, for {}", count(runs, "run"))),
                }
            }
            let mut error = None;
            match state {
                State::Finished => {
                    details.extend(scores(job)?);
                    details.extend(earlier_scoring(job, registry)?);
                }
                State::Missing => {
                    let mut changed = job.changed_dependencies()?;
                    if let Some(folder) = &job.folder {
                        changed.extend(folder.changed_keys(&job.spec.recipe.to_recipe()));
                    }
                    if !changed.is_empty() {
                        let keys = wording::quoted(changed);
                        details.push(format!("its folder holds a run with other {keys}"));
                    }
                    if let Some(Err(cause)) = &job.dependencies {
                        details.push(format!("its run cannot be checked: {cause}"));
                    }
                    error = job.last_error().map(|last| format!("last time: {last}"));
                }
                State::Queued(id) => details.push(format!("job {id}")),
                State::Failed(cause) => error = Some(cause.clone()),
                State::Blocked(stage) => {
                    details.push(format!("needs {}", self.jobs[*stage].title()))
                }
            }
            write!(text, "{label:<9} {}", job.title())?;
            writeln!(text, "{}", details.iter().map(|detail| format!("  {detail}")).join(""))?;
            if let Some(error) = error {
                writeln!(text, "{:<11} {error}\n{:<11} see {}", "", "", job.log.display())?;
            }
        }
        Ok(text)
    }

    /// How many runs are finished, and where.
    pub fn progress(&self, states: &[State]) -> String {
        let (all, finished) = (
            self.runs(states).count(),
            self.runs(states).filter(|state| **state == State::Finished).count(),
        );
        format!("{finished} of {} finished, in {}", count(all, "run"), self.out.display())
    }

    /// The folders of the finished runs of each grid that has no run left to do.
    pub fn finished_grids(&self, states: &[State]) -> Vec<PathBuf> {
        let runs = || self.jobs.iter().zip(states).filter(|(job, _)| job.grid.is_some());
        let open = runs().filter(|(_, state)| matches!(state, State::Missing | State::Queued(_)));
        let open: HashSet<_> = open.map(|(job, _)| (&job.grid, &job.spec.task)).collect();
        runs()
            .filter(|(job, state)| {
                **state == State::Finished && !open.contains(&(&job.grid, &job.spec.task))
            })
            .filter_map(|(job, _)| Some(job.folder.as_ref()?.path().to_owned()))
            .collect()
    }

    /// The `states` of the runs, without those of the stages.
    pub fn runs<'a>(&'a self, states: &'a [State]) -> impl Iterator<Item = &'a State> {
        self.jobs.iter().zip(states).filter(|(job, _)| job.folder.is_some()).map(|(_, state)| state)
    }
}

/// A finished run's metrics on test, or else on dev. The points of a grid prefer dev.
fn scores(job: &Job) -> Result<Option<String>> {
    let Some(folder) = &job.folder else { return Ok(None) };
    Ok(folder.scores()?.and_then(|scores| {
        let mut splits = [("test", &scores.test), ("dev", &scores.dev)];
        if job.grid.is_some() {
            splits.reverse();
        }
        let (split, metrics) = splits.into_iter().find(|(_, metrics)| !metrics.is_empty())?;
        Some(format!("{split} {}", wording::metrics(metrics)))
    }))
}

/// A remark, if the run's scores were computed in another way than this release would.
fn earlier_scoring(job: &Job, registry: &Registry) -> Result<Option<String>> {
    let Some(folder) = &job.folder else { return Ok(None) };
    let task = registry.tasks.build(&job.spec.recipe.settings.tasks[&job.spec.task])?;
    let earlier = folder.protocol()?.filter(|protocol| *protocol != task.protocol());
    Ok(earlier.map(|protocol| format!("(scored by an earlier release: {protocol})")))
}

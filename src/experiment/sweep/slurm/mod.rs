//! Submitting a sweep's jobs to Slurm, as arrays that wait for their shared stages.

mod array;
mod options;
mod requests;

use std::collections::HashSet;
use std::env;

use anyhow::Context;
use itertools::Itertools;
use regex::Regex;

use super::Plan;
use super::job::{SWEEP_FOLDER, State};
use super::settings::Slurm;
use super::slurm_tools::call;
use super::torchrun;
use crate::nn::device;
use crate::support::error::{bad_input, require};
use crate::support::wording::count;
use crate::support::{files, hash, interrupt, lock};
use crate::{Registry, Result};
use array::Array;

/// The most jobs in one array, from `scontrol show config`. Zero where arrays are switched off.
fn array_limit(config: &str) -> Result<usize> {
    let number = |name: &str| -> Option<usize> {
        let pattern = Regex::new(&format!(r"(?i)\b{name}\s*=\s*(\d+)")).expect("a valid pattern");
        pattern.captures(config)?[1].parse().ok()
    };
    let size = number("MaxArraySize").context("`scontrol show config` shows no MaxArraySize")?;
    Ok(number("max_array_tasks").map_or(size, |tasks| tasks.min(size)))
}

/// The name of all jobs that write to the plan's folder.
pub(crate) fn job_name(plan: &Plan) -> Result<String> {
    let folder = plan.out.canonicalize().with_context(|| plan.out.display().to_string())?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let plain: String = name.chars().filter(char::is_ascii_alphanumeric).take(24).collect();
    Ok(format!("{plain}-{}", &hash::of_bytes(folder.as_os_str().as_encoded_bytes())[..8]))
}

/// Whether each job is finished, queued or missing.
pub(crate) fn states(plan: &Plan) -> Result<Vec<State>> {
    if !plan.jobs.iter().any(|job| job.slurm_id_file.exists()) {
        return plan.states();
    }
    // The queue is read before the folders, so a job that ends in between is queued or finished.
    let name = format!("--name={}", job_name(plan)?);
    let queue = call("squeue", ["--noheader", "--all", "--array", "--format=%i", &name])?;
    let queue: HashSet<_> = queue.split_whitespace().collect();
    let mut states = plan.states()?;
    for (job, state) in plan.jobs.iter().zip(&mut states) {
        if *state == State::Missing && job.slurm_id_file.exists() {
            let id = files::read_text(&job.slurm_id_file)?;
            if queue.contains(id.as_str()) {
                *state = State::Queued(id);
            }
        }
    }
    Ok(states)
}

/// Fails if jobs would wait for a GPU that this build cannot use. The login node needs none.
pub(crate) fn check_build(slurm: &Slurm) -> Result<()> {
    match (slurm.gpus > 0).then(device::cuda_libraries) {
        Some(Err(error)) => Err(bad_input!(
            "the jobs ask for a GPU, but {error:#}; with `slurm.gpus = 0` they run on CPUs"
        )),
        _ => Ok(()),
    }
}

/// Submits the missing jobs. Returns the state of each, and how many were submitted.
pub(crate) fn submit(
    plan: &Plan,
    slurm: &Slurm,
    ranks: u8,
    registry: &Registry,
) -> Result<(Vec<State>, usize)> {
    require!(
        env::var_os("SBATCH_CLUSTERS").is_none(),
        "SBATCH_CLUSTERS sends jobs where `squeue` does not look; set SLURM_CLUSTERS in its place"
    );
    let limit = array_limit(&call("scontrol", ["show", "config"])?)?;
    if states(plan)?.contains(&State::Missing) {
        check_build(slurm)?;
        (ranks > 1).then(torchrun::find).transpose()?;
    }
    let _lock = lock::exclusive(&plan.out.join(SWEEP_FOLDER).join("slurm"))?;
    plan.download(&states(plan)?, registry)?;
    // Downloads take long enough for jobs to end.
    let (mut states, mut submitted) = (states(plan)?, 0);
    while let Some((jobs, after)) = next_array(plan, &states, limit.max(1)) {
        let members = jobs.iter().map(|&index| &plan.jobs[index]).collect_vec();
        let array = Array { plan, slurm, ranks, jobs: &members, is_array: limit > 0 };
        let ids = interrupt::check().and_then(|()| interrupt::deferred(|| array.submit(&after)));
        let ids = ids.with_context(|| {
            format!("stopped after {}; the same command submits the rest", count(submitted, "job"))
        })?;
        submitted += ids.len();
        jobs.iter().zip(ids).for_each(|(&index, id)| states[index] = State::Queued(id));
    }
    Ok((states, submitted))
}

/// Up to `limit` missing jobs with the same queued dependencies, and those dependencies' ids.
fn next_array(plan: &Plan, states: &[State], limit: usize) -> Option<(Vec<usize>, Vec<String>)> {
    let waits_for = |index: usize| -> Option<Vec<String>> {
        let mut ids = Vec::new();
        for &stage in &plan.jobs[index].after {
            match &states[stage] {
                State::Finished => {}
                State::Queued(id) => ids.push(id.clone()),
                _ => return None,
            }
        }
        Some(ids)
    };
    let missing = || states.iter().positions(|state| *state == State::Missing);
    let after = missing().find_map(waits_for)?;
    let alike = missing().filter(|&index| waits_for(index).as_ref() == Some(&after));
    Some((alike.take(limit).collect(), after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_of_the_two_array_limits_holds() {
        let config =
            |rest| format!("MaxArraySize            = 1001\nSchedulerParameters     = {rest}");
        assert_eq!(array_limit(&config("(null)")).unwrap(), 1001);
        assert_eq!(array_limit(&config("defer,max_array_tasks=40")).unwrap(), 40);
        assert!(array_limit("").is_err());
    }
}

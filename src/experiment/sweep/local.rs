//! Running a sweep's jobs on this machine: one at a time on each GPU, or in turn on the CPU.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{env, thread};

use anyhow::Context;
use itertools::Itertools;

use super::Plan;
use super::job::{Job, State};
use super::process::{self, POLL};
use super::torchrun;
use crate::Result;
use crate::nn::device;
use crate::support::interrupt;
use crate::support::progress::note;
use crate::support::wording::count;

const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";

/// Runs the missing jobs, and returns each job's state. Ctrl-C leaves the rest missing.
/// Each job takes `gpus` GPUs, or all if there are fewer. Without any, it has as many ranks on the CPU.
pub(crate) fn execute(plan: &Plan, gpus: u8) -> Result<Vec<State>> {
    // Read once: after a rebuild, the path of the running binary no longer names a file.
    let program = env::current_exe()?;
    let found = device::gpus_if_any();
    let ranks = if found == 0 { gpus.into() } else { found.min(gpus.into()) }.max(1);
    if ranks > 1 {
        torchrun::find()?;
    }
    let slots = slots(found, ranks, env::var(VISIBLE_GPUS).ok().as_deref());
    let mut scheduler = Scheduler {
        after: plan.jobs.iter().map(|job| job.after.clone()).collect(),
        states: plan.states()?,
        running: slots.iter().map(|_| None).collect(),
    };
    let total = scheduler.states.iter().filter(|state| **state == State::Missing).count();
    let mut numbers = 1..;
    let mut start = |index: usize, slot: usize| {
        let (job, gpu) = (&plan.jobs[index], slots[slot].as_deref());
        let device = gpu.map_or("the CPU".to_owned(), |gpu| format!("GPU {gpu}"));
        let number = numbers.next().unwrap_or_default();
        note(format!("[{number}/{total}] {} on {device}; log: {}", job.title(), job.log.display()));
        Ok(process::spawn(&mut command(job, &program, gpu, ranks)?)?)
    };
    let failed = |index: usize, cause: String| {
        let job = &plan.jobs[index];
        let cause = job.last_error().unwrap_or(cause);
        note(format!("{} failed: {cause}", job.title()));
        cause
    };
    interrupt::deferred(|| scheduler.run(&mut start, &failed))?;
    Ok(scheduler.states)
}

/// What `CUDA_VISIBLE_DEVICES` is for each job that may run at once; `None` is the CPU.
fn slots(gpus: usize, per_job: usize, visible: Option<&str>) -> Vec<Option<String>> {
    let names: Vec<_> = match visible {
        _ if gpus == 0 => return vec![None],
        // CUDA takes the entries up to the first that names no GPU, and has counted those.
        Some(list) => list.split(',').take(gpus).map(|gpu| gpu.trim().to_owned()).collect(),
        None => (0..gpus).map(|index| index.to_string()).collect(),
    };
    names.chunks_exact(per_job).map(|own| Some(own.join(","))).collect()
}

fn command(job: &Job, program: &Path, gpu: Option<&str>, ranks: usize) -> Result<Command> {
    let mut command = Command::new(program);
    command.args(job.write_spec(if gpu.is_some() { "cuda" } else { "cpu" }, ranks)?);
    command.envs(gpu.map(|gpu| (VISIBLE_GPUS, gpu)));
    let log = File::options().append(true).create(true).open(&job.log);
    let log = log.with_context(|| format!("cannot open {}", job.log.display()))?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    Ok(command)
}

fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(libc::SIGKILL) => format!("{status}, which the kernel sends when memory runs out"),
        _ => status.to_string(),
    }
}

struct Scheduler {
    /// For each job, the earlier ones that it waits for.
    after: Vec<Vec<usize>>,
    states: Vec<State>,
    /// For each slot, its job and process.
    running: Vec<Option<(usize, Child)>>,
}

impl Scheduler {
    /// `start` spawns a job in a slot. `failed` turns a job and its exit status into the cause.
    fn run(
        &mut self,
        start: &mut dyn FnMut(usize, usize) -> Result<Child>,
        failed: &dyn Fn(usize, String) -> String,
    ) -> Result<()> {
        while interrupt::check().is_ok() {
            for slot in 0..self.running.len() {
                if let Some((job, child)) = &mut self.running[slot]
                    && let Some(status) = child.try_wait()?
                {
                    let (job, cause) = (*job, (!status.success()).then(|| describe(status)));
                    self.running[slot] = None;
                    self.end(job, cause.map(|cause| failed(job, cause)));
                }
                while self.running[slot].is_none()
                    && let Some(job) = self.next()
                {
                    match start(job, slot) {
                        Ok(child) => self.running[slot] = Some((job, child)),
                        Err(error) => self.end(job, Some(format!("cannot start: {error:#}"))),
                    }
                }
            }
            if self.running.iter().all(Option::is_none) {
                return Ok(());
            }
            thread::sleep(POLL);
        }
        self.stop()
    }

    /// The first job that can start.
    fn next(&self) -> Option<usize> {
        (0..self.states.len()).find(|&job| {
            self.states[job] == State::Missing
                && self.after[job].iter().all(|&stage| self.states[stage] == State::Finished)
                && self.running.iter().flatten().all(|(other, _)| *other != job)
        })
    }

    fn end(&mut self, job: usize, failure: Option<String>) {
        self.states[job] = failure.map_or(State::Finished, State::Failed);
        for later in job + 1..self.states.len() {
            let cause = self.after[later].iter().find_map(|&stage| match self.states[stage] {
                State::Failed(_) => Some(stage),
                State::Blocked(cause) => Some(cause),
                _ => None,
            });
            if let Some(cause) = cause.filter(|_| self.states[later] == State::Missing) {
                self.states[later] = State::Blocked(cause);
            }
        }
    }

    /// Tells the running jobs to save and exit, and waits for them.
    fn stop(&mut self) -> Result<()> {
        let running = self.running.iter_mut().filter_map(Option::take).collect_vec();
        note(format!("stopping {}; a second Ctrl-C does not wait", count(running.len(), "job")));
        running.iter().for_each(|(_, child)| process::terminate(child));
        for (job, mut child) in running {
            if child.wait()?.success() {
                self.end(job, None);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_visible_gpu_is_a_slot_by_the_name_that_it_was_given() {
        let names = |gpus, visible| slots(gpus, 1, visible).into_iter().flatten().join(" ");
        assert_eq!(names(3, None), "0 1 2");
        assert_eq!(names(2, Some("5, GPU-8932f937")), "5 GPU-8932f937");
        assert_eq!(names(2, Some("0,2,-1,1")), "0 2");
        assert_eq!(slots(0, 2, Some("")), [None]);
        assert_eq!(slots(5, 2, None).into_iter().flatten().join(" "), "0,1 2,3");
    }

    /// Runs shell scripts as jobs. Each fails if its slot is taken, and leaves `done-<job>`.
    fn run(slots: usize, jobs: &[(&[usize], &str)], finished: &[usize]) -> Vec<State> {
        let folder = tempfile::tempdir().unwrap();
        let state = |job| if finished.contains(&job) { State::Finished } else { State::Missing };
        let mut scheduler = Scheduler {
            after: jobs.iter().map(|(after, _)| after.to_vec()).collect(),
            states: (0..jobs.len()).map(state).collect(),
            running: (0..slots).map(|_| None).collect(),
        };
        let mut start = |job: usize, slot: usize| {
            let script = format!(
                "meet() {{ touch at-{job}; for _ in $(seq 999); do [ -e at-$1 ] && return; sleep 0.02; done; false; }}
                 mkdir slot-{slot} || exit 9
                 {}; status=$?; rmdir slot-{slot}; touch done-{job}; exit $status",
                jobs[job].1
            );
            Ok(Command::new("sh").args(["-c", &script]).current_dir(folder.path()).spawn()?)
        };
        scheduler.run(&mut start, &|_, cause| cause).unwrap();
        scheduler.states
    }

    #[test]
    fn free_slots_take_jobs_whose_stages_are_done_and_pass_over_those_that_wait() {
        // A job that `meet`s another ends well only if both run at once.
        let jobs: [(&[usize], _); 5] = [
            (&[], "meet 3"),
            (&[0], "[ -e done-0 ] && meet 2"),
            (&[0], "[ -e done-0 ] && meet 1"),
            (&[], "meet 0"),
            (&[], "true"),
        ];
        assert_eq!(run(2, &jobs, &[]), vec![State::Finished; 5]);
    }

    #[test]
    fn a_failure_stops_only_what_needs_it_and_finished_jobs_do_not_run() {
        let jobs: [(&[usize], _); 5] =
            [(&[], "false"), (&[0], "true"), (&[1], "true"), (&[], "false"), (&[3], "true")];
        let failed = State::Failed("exit status: 1".into());
        assert_eq!(
            run(3, &jobs, &[3]),
            [failed, State::Blocked(0), State::Blocked(0), State::Finished, State::Finished]
        );
    }
}

//! Inside a Slurm job: when Slurm warns of the time limit, the job saves and requeues itself.
//!
//! Pre-emption needs nothing here. Slurm requeues the job itself, and its SIGTERM makes it save.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, ensure};
use signal_hook::consts::SIGUSR1;
use signal_hook::iterator::Signals;

use super::slurm_tools::call;
use crate::Result;
use crate::support::{interrupt, progress};

/// This process's Slurm job id. A task of an array gets `<array>_<index>`, because the plain id of
/// the array's last task also names the whole array.
pub(super) fn own_job() -> Option<String> {
    match (env::var("SLURM_ARRAY_JOB_ID"), env::var("SLURM_ARRAY_TASK_ID")) {
        (Ok(array), Ok(index)) => Some(format!("{array}_{index}")),
        _ => env::var("SLURM_JOB_ID").ok(),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Requeue {
    /// The time from Slurm's SIGUSR1 to the job's time limit.
    pub notice: Duration,
    /// The most restarts after which the job is still requeued.
    pub max_requeues: u32,
}

impl Requeue {
    /// Does `work`, and requeues the job if the warning keeps it from finishing.
    pub fn around(self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (mut signals, is_warned) = (Signals::new([SIGUSR1])?, Arc::new(AtomicBool::new(false)));
        let flag = is_warned.clone();
        thread::spawn(move || {
            signals.forever().next();
            flag.store(true, SeqCst);
            interrupt::request();
            progress::note("the time limit is near; stopping");
            // Loading data, encoding and waiting for a lock ignore the request, but have nothing to
            // save. So the job is requeued from here if it is still running.
            thread::sleep(self.notice.mul_f64(0.75));
            if let Err(error) = self.requeue() {
                progress::note(format!("error: {error:#}"));
            }
        });
        match work() {
            Err(error) if is_warned.load(SeqCst) => {
                progress::note(format!("{error:#}"));
                self.requeue()?;
                // Exit code 0 would start the jobs that depend on this one.
                Err(error.context("requeued"))
            }
            result => result,
        }
    }

    fn requeue(self) -> Result<()> {
        let job = own_job().context("cannot requeue: this is no Slurm job")?;
        let restarts = env::var("SLURM_RESTART_COUNT").map_or(Ok(0), |count| count.parse())?;
        ensure!(
            restarts < self.max_requeues,
            "out of time, and `slurm.max_requeues` is {}; raise it or `slurm.time`, and submit again",
            self.max_requeues
        );
        progress::note(format!("requeueing job {job}"));
        call("scontrol", ["requeue", &job]).map(drop)
    }
}

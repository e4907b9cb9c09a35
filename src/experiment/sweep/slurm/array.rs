//! One call of `sbatch`: the script for an array of jobs, and the ids that they get.

use std::env;
use std::fmt::Write;

use anyhow::Context;

use super::job_name;
use crate::Result;
use crate::experiment::sweep::Plan;
use crate::experiment::sweep::job::{Job, SWEEP_FOLDER, absolute_text};
use crate::experiment::sweep::settings::Slurm;
use crate::experiment::sweep::slurm_tools::call;
use crate::support::{files, hash};

const THREAD_VARIABLES: [&str; 4] =
    ["OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"];

pub(super) struct Array<'a> {
    pub plan: &'a Plan,
    pub slurm: &'a Slurm,
    pub ranks: u8,
    pub jobs: &'a [&'a Job],
    /// False on a cluster without job arrays, where `jobs` has one job.
    pub is_array: bool,
}

impl Array<'_> {
    /// Submits the jobs to start `after` those with these ids. Records and returns each job's id.
    pub fn submit(&self, after: &[String]) -> Result<Vec<String>> {
        let script = self.script()?;
        let name = hash::short(&hash::of_bytes(&script)).to_owned();
        let path = self.plan.out.join(SWEEP_FOLDER).join("slurm").join(name).with_extension("sh");
        files::write_text(&path, &script)?;

        let mut arguments = vec![
            format!("--output={}", output_pattern(&absolute_text(&path.with_extension("log"))?)),
            format!("--job-name={}", job_name(self.plan)?),
        ];
        let fixed = ["--parsable", "--requeue", "--open-mode=append", "--export=ALL", "--nodes=1"];
        arguments.extend(fixed.map(String::from));
        arguments.extend(self.is_array.then(|| format!("--array=0-{}", self.jobs.len() - 1)));
        if !after.is_empty() {
            arguments.push(format!("--dependency=afterok:{}", after.join(":")));
            arguments.push("--kill-on-invalid-dep=yes".into());
        }
        arguments.extend(self.slurm.requests());
        arguments.push(absolute_text(&path)?);
        let reply = call("sbatch", &arguments)?;
        // `<id>[;<cluster>]`, after whatever a site's wrapper prints.
        let id = reply.trim().lines().last().and_then(|line| line.split(';').next()?.parse().ok());
        let id: u64 =
            id.with_context(|| format!("`sbatch` gave no job id, but `{}`", reply.trim()))?;
        let record = |(index, job): (usize, &&Job)| {
            let id = if self.is_array { format!("{id}_{index}") } else { id.to_string() };
            files::write_text(&job.slurm_id_file, &id).map(|()| id)
        };
        self.jobs.iter().enumerate().map(record).collect()
    }

    fn script(&self) -> Result<String> {
        let Slurm { gpus, cpus, save_seconds, max_requeues, .. } = *self.slurm;
        let program = absolute_text(&env::current_exe()?)?;
        let mut script = "#!/bin/sh\n".to_owned();
        // Jobs inherit the login shell's limits on threads, which are meant for the login node.
        let threads = cpus.map_or("\"$SLURM_CPUS_PER_TASK\"".to_owned(), |cpus| cpus.to_string());
        let limits = THREAD_VARIABLES.map(|name| format!("{name}={threads}")).join(" ");
        let condition =
            if cpus.is_some() { String::new() } else { format!("[ -z {threads} ] || ") };
        writeln!(script, "{condition}export {limits}")?;
        script += "# `exec`, because Slurm warns only this process of the time limit.\n";
        script += "case \"${SLURM_ARRAY_TASK_ID:-0}\" in\n";
        for (index, job) in self.jobs.iter().enumerate() {
            let mut words = vec![program.clone()];
            words.extend(job.write_spec(if gpus > 0 { "cuda" } else { "cpu" }, self.ranks.into())?);
            words.push(format!("--save-seconds={save_seconds}"));
            words.push(format!("--max-requeues={max_requeues}"));
            let command = shlex::try_join(words.iter().map(String::as_str))?;
            let log = absolute_text(&job.log)?;
            writeln!(script, "{index}) exec {command} >>{} 2>&1 ;;", shlex::try_quote(&log)?)?;
        }
        Ok(script + "esac\nexit 1\n")
    }
}

/// Escapes a path for `sbatch --output`, which expands `%` unless the path has a backslash.
fn output_pattern(path: &str) -> String {
    if path.contains('\\') { path.replace('\\', r"\\") } else { path.replace('%', "%%") }
}

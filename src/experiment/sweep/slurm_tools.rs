//! Calling `sbatch`, `squeue` and `scontrol`.

use std::env;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::ensure;

use crate::Result;
use crate::support::error::bad_input;
use crate::support::progress::note;

/// Runs one of Slurm's programs, and returns what it prints.
pub(super) fn call(
    program: &str,
    arguments: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Result<String> {
    let mut command = Command::new(program);
    // These variables would filter the output of `squeue`, pass an outer array's index on to our
    // jobs, or make `sbatch` wait for a job to end.
    let removed = ["SQUEUE_", "SLURM_ARRAY_", "SBATCH_ARRAY_INX", "SBATCH_WAIT"];
    for (name, _) in env::vars_os() {
        if removed.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    // Its own process group keeps Ctrl-C from stopping `sbatch` before it prints the job's id.
    let output =
        command.args(arguments).process_group(0).output().map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                bad_input!("`{program}` is not on PATH; use `--slurm` on a cluster's login node")
            }
            _ => anyhow::Error::new(error).context(format!("cannot run `{program}`")),
        })?;
    let message = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{program}` failed: {}", message.trim());
    if !message.trim().is_empty() {
        note(message.trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

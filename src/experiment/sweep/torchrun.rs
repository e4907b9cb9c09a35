//! A job on several GPUs, whose ranks PyTorch's launcher starts.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use anyhow::{Context, ensure};

use super::process::{self, JOB_COMMAND, POLL};
use crate::support::error::bad_input;
use crate::support::interrupt;
use crate::{DeviceChoice, Result};

const LAUNCHER: &str = "torchrun";

/// The launcher of the environment that this program is installed in, or else the one on PATH.
pub(super) fn find() -> Result<PathBuf> {
    let (own, path) = (env::current_exe()?, env::var_os("PATH").unwrap_or_default());
    let on_path = env::split_paths(&path).map(|folder| folder.join(LAUNCHER));
    [own.with_file_name(LAUNCHER)].into_iter().chain(on_path).find(|it| it.is_file()).ok_or_else(|| {
        bad_input!("`gpus` above 1 needs `{LAUNCHER}` and docstruct's Python package; install docstruct with pip")
    })
}

/// Does the job of `spec` on so many ranks. A request to stop reaches them as SIGTERM.
pub(super) fn execute(spec: &Path, device: DeviceChoice, ranks: u8) -> Result<()> {
    let mut command = Command::new(find()?);
    command.args([
        "--standalone",
        &format!("--nproc-per-node={ranks}"),
        "-m",
        "docstruct",
        JOB_COMMAND,
    ]);
    command.arg(spec).arg(if device == DeviceChoice::Cpu {
        "--device=cpu"
    } else {
        "--device=cuda"
    });
    let threads = (tch::get_num_threads() / i32::from(ranks)).max(1).to_string();
    command.envs(["OMP_NUM_THREADS", "MKL_NUM_THREADS"].map(|name| (name, &threads)));
    let mut child = process::spawn(&mut command).context("cannot start torchrun")?;
    let status = interrupt::deferred(|| {
        while child.try_wait()?.is_none() {
            if interrupt::check().is_err() {
                process::terminate(&child);
                break;
            }
            thread::sleep(POLL);
        }
        child.wait()
    })?;
    ensure!(status.success(), "{LAUNCHER} ended with {status}");
    Ok(())
}

//! What `sweep --slurm` hands to `sbatch`, with scripts in place of Slurm's programs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::downloads::{serve, whole};
use crate::sandbox::{Sandbox, assert_says};
use crate::secrets::assert_nowhere;
use crate::urgency::notes;

const SWEEP: &str = "recipes = ['baseline-random']\nprofile = 'quick'\ntasks = ['qasper']";

/// A sandbox with mock Slurm programs, whose `sbatch` leaves the last script in `submitted.sh`.
fn login_node() -> Sandbox {
    let mut sandbox = Sandbox::new();
    for (name, script) in [
        ("scontrol", "echo MaxArraySize = 100"),
        ("squeue", "true"),
        ("sbatch", "for last; do :; done; cp \"$last\" submitted.sh; echo 7"),
    ] {
        let name = format!("bin/{name}");
        sandbox.write(&name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(sandbox.path(&name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
    sandbox.variables.push(("PATH".into(), path));
    sandbox
}

/// Runs `script` as a compute node would, and returns what it prints.
fn on_a_node(sandbox: &Sandbox, script: &str, variables: &[(&str, &str)]) -> String {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).current_dir(sandbox.path("")).env_clear();
    shell.envs(sandbox.variables.clone()).envs(variables.iter().copied());
    let output = sandbox.output(shell);
    assert_eq!(output.code, Some(0), "{}", output.stderr);
    output.stdout
}

pub fn has_cuda_libraries(sandbox: &Sandbox) -> bool {
    let stderr = sandbox.call("run baseline-random --profile quick --device cuda --dry-run").stderr;
    !stderr.contains("CUDA libraries do not load")
}

#[test]
fn the_cores_of_a_job_override_the_threads_of_the_login_shell() {
    let sandbox = login_node();
    let login = [("OMP_NUM_THREADS", "1"), ("MKL_NUM_THREADS", "1")];
    for (key, given, threads) in [
        ("slurm.cpus = 4", "", "4 4\n"),
        ("slurm.options = ['-c8']", "8", "8 8\n"),
        ("", "", "1 1\n"),
    ] {
        sandbox.write("s.toml", format!("{SWEEP}\nslurm.gpus = 0\n{key}"));
        sandbox.succeeds("sweep s.toml --slurm");
        let script = sandbox.read("submitted.sh");
        let (start, _) = script.split_once("\ncase ").unwrap();
        let script = format!("{start}\nsh -c 'echo $OMP_NUM_THREADS $MKL_NUM_THREADS'");
        let variables = [&login[..], &[("SLURM_CPUS_PER_TASK", given)]].concat();
        assert_eq!(on_a_node(&sandbox, &script, &variables), threads);
    }
}

#[test]
fn gpu_jobs_are_submitted_only_by_a_build_with_cuda_libraries() {
    let sandbox = login_node();
    sandbox.write("s.toml", SWEEP);
    if has_cuda_libraries(&sandbox) {
        assert_says(&sandbox.succeeds("sweep s.toml --slurm").stdout, "submitted 1 job");
        return;
    }
    assert_says(&sandbox.fails(2, "sweep s.toml --slurm"), "the jobs ask for a GPU, but");
    assert!(!sandbox.path("submitted.sh").exists() && !sandbox.path("runs").exists());
    assert_says(&sandbox.succeeds("sweep s.toml --slurm --dry-run").stderr, "slurm.gpus = 0");
    // A finished sweep has nothing to submit.
    sandbox.succeeds("sweep s.toml");
    assert_says(&sandbox.succeeds("sweep s.toml --slurm").stdout, "submitted 0 jobs");
}

#[test]
fn settings_that_slurm_would_take_and_misuse_are_refused() {
    let sandbox = login_node();
    let slurm = "[slurm]\ngpus = 0\npartition = ''\noptions = ['--no-requeue']";
    sandbox.write("s.toml", format!("{SWEEP}\n{slurm}"));
    let error = sandbox.fails(2, "sweep s.toml --slurm");
    assert_says(&error, "`slurm.partition` is not a name");
    assert_says(&error, "`slurm.options` cannot have `--no-requeue`");
}

#[test]
fn a_job_finds_its_download_although_no_file_has_the_urls_secrets() {
    let (server, requests) = serve(|_, earlier| whole(notes(0..20 + earlier).into()));
    let url = server.replace("//", "//me:SECRET@") + "/all.jsonl?token=SECRET";
    let sandbox = login_node();
    let task = "type = 'classification'\nlabels = ['a', 'b']\nbaselines.label = 'majority'";
    let data = "data = { type = 'jsonl', path = 'unset', resplit = {} }";
    sandbox.write("own.toml", format!("[tasks.own]\n{task}\n{data}"));
    let grid = format!("grid.tasks.own.data.path = ['{url}1', '{url}2']");
    sandbox.write("s.toml", format!("recipes = ['own']\nslurm.gpus = 0\n{grid}"));
    let submitted = sandbox.succeeds("sweep s.toml --slurm");
    for index in ["0", "1"] {
        on_a_node(&sandbox, &sandbox.read("submitted.sh"), &[("SLURM_ARRAY_TASK_ID", index)]);
    }
    let status = sandbox.succeeds("sweep s.toml --slurm --dry-run");
    assert_says(&status.stdout, "2 of 2 runs finished");
    assert_eq!(requests.lock().unwrap().len(), 2);
    for output in [submitted, status, sandbox.succeeds("report runs --out runs/report")] {
        assert!(!(output.stdout + &output.stderr).contains("SECRET"));
    }
    assert_nowhere(&sandbox, "runs", "SECRET");
}

//! Sweeps on the one-node cluster of `scripts/with-slurm`, whose arrays hold two jobs.

use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, fs, thread};

use itertools::Itertools;

use crate::sandbox::{Sandbox, assert_says, project};
use crate::slurm_scripts::has_cuda_libraries;
use crate::sweeps::{LONG_ENOUGH_TO_STOP, TINY, result, wait_until};

/// A sandbox that has the cluster to itself.
struct Cluster {
    sandbox: Sandbox,
    _turn: MutexGuard<'static, ()>,
}

impl Cluster {
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let config = env::var("DOCSTRUCT_TEST_SLURM_CONF").expect("run `make test-slurm`");
        let mut sandbox = Sandbox::new();
        sandbox.variables.push(("SLURM_CONF".into(), config));
        sandbox.variables.push(("PATH".into(), env::var("PATH").unwrap()));
        let cluster = Self { sandbox, _turn: turn };
        cluster.call("scancel --me");
        cluster.call("scontrol update PartitionName=main State=UP");
        cluster.wait_for_all();
        cluster
    }

    fn call(&self, command: &str) -> String {
        let words = command.split(' ').collect_vec();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).env_clear().envs(self.sandbox.variables.clone());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn queued(&self) -> usize {
        self.call("squeue --noheader --array").lines().count()
    }

    fn wait_for_all(&self) {
        wait_until("the queue is empty", || {
            thread::sleep(Duration::from_millis(200));
            self.queued() == 0
        });
    }

    /// The log under `out/` of the job with this title; empty before it starts.
    fn log(&self, title: &str) -> String {
        let stages = fs::read_dir(self.sandbox.path("out/.sweep")).unwrap();
        let run = self.sandbox.path(&format!("out/{title}/output.log"));
        let logs =
            stages.map(|file| file.unwrap().path()).chain([run]).flat_map(fs::read_to_string);
        logs.filter(|log| log.starts_with(&format!("=== {title},"))).collect()
    }

    /// Pauses a job in mid-training, and returns its id. Slurm sends SIGCONT with each signal.
    fn pause(&self, title: &str) -> String {
        wait_until(title, || self.log(title).contains("train step 7: dev"));
        let log = self.log(title);
        let ids = log.lines().next().unwrap().split(", process ").nth(1).unwrap();
        let (process, job) = ids.split_once(", Slurm job ").unwrap();
        // SAFETY: the process is a job of this test, in the cluster's own namespace of process ids.
        assert_eq!(unsafe { libc::kill(process.parse().unwrap(), libc::SIGSTOP) }, 0);
        job.to_owned()
    }
}

#[test]
#[ignore = "needs Slurm: make test-slurm"]
fn out_of_time_or_pre_empted_jobs_are_requeued_and_end_as_they_do_locally() {
    let cluster = Cluster::new();
    let (sandbox, local) = (&cluster.sandbox, Sandbox::new());
    let recipes = ["led-vanilla", "led-emb-depth-tok-type", "led-tok-sep"];
    let slurm = "[slurm]\npartition = 'main'\ngpus = 0\ncpus = 1\nmemory = '1G'\ntime = '1:00:00'\nsave_seconds = 600";
    let sweep = format!("recipes = {recipes:?}\nseeds = [1, 2]{TINY}{LONG_ENOUGH_TO_STOP}{slurm}");
    sandbox.write("s.toml", &sweep);
    local.write("s.toml", &sweep);

    let submitted = sandbox.succeeds("sweep s.toml --out out --slurm").stdout;
    assert_says(&submitted, "submitted 9 jobs");
    // This job is the last of its array, so its plain id would requeue the first job as well.
    let stage = "pretrain for led-emb-depth-tok-type@quick/qasper";
    let job = cluster.pause(stage);
    assert!(job.ends_with("_1"));
    let settings = cluster.call(&format!("scontrol show job {job}"));
    for setting in ["Partition=main", "TimeLimit=01:00:00", "MinMemoryNode=1G", "CPUs/Task=1"] {
        assert_says(&settings, setting);
    }
    cluster.call(&format!("scontrol update JobId={job} TimeLimit=10"));
    // Slurm checks time limits only every half minute, which leaves time for the local sweep.
    let mut command = local.command("sweep s.toml --out out");
    let mut locally = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("it is requeued", || cluster.log(stage).contains(&format!("requeueing job {job}")));
    cluster.call(&format!("scontrol update JobId={job} TimeLimit=60"));

    let run = "led-emb-depth-tok-type@quick/qasper/seed-1";
    cluster.pause(run);
    cluster.call("sbatch --partition=urgent --exclusive --output=/dev/null --wrap=true");
    cluster.wait_for_all();

    assert!(locally.wait().unwrap().success());
    assert_says(&cluster.log(stage), "pretrain: continuing from step");
    assert_says(&cluster.log(run), "interrupted after train step");
    assert_says(&cluster.log(run), "train: continuing from step");
    assert_eq!(cluster.log("pretrain for led-vanilla@quick/qasper").matches("===").count(), 1);
    for (recipe, seed) in recipes.iter().cartesian_product([1, 2]) {
        let run = format!("{recipe}@quick/qasper/seed-{seed}");
        assert_says(&cluster.log(&run), "pretrain: reusing");
        let folder = format!("out/{run}");
        assert!(result(sandbox, &folder) == result(&local, &folder), "{run} differs");
    }
    assert_says(&sandbox.succeeds("sweep s.toml --out out --slurm").stdout, "submitted 0 jobs");
}

#[test]
#[ignore = "needs Slurm: make test-slurm"]
fn a_failed_stage_cancels_its_runs_and_only_what_is_missing_is_submitted_again() {
    let cluster = Cluster::new();
    let sandbox = &cluster.sandbox;
    let recipe = |path, steps| {
        let keys = format!("data.path = '{path}/qasper'\ntrain.steps = {steps}");
        format!("extends = 'led-vanilla'\n[profile.quick.tasks.qasper]\n{keys}")
    };
    sandbox.write("good.toml", recipe("sample", 2));
    sandbox.write("bad.toml", recipe("later", 2));
    sandbox
        .write("s.toml", format!("recipes = ['good', 'bad']\nseeds = [1]\nslurm.gpus = 0{TINY}"));
    let submit =
        |flags| sandbox.succeeds(&format!("sweep s.toml --out out --slurm {flags}")).stdout;

    cluster.call("scontrol update PartitionName=main State=DOWN");
    assert_says(&submit(""), "submitted 4 jobs");
    assert_says(&submit(""), "submitted 0 jobs");
    // Three new runs wait for the stage that is queued already, in two arrays.
    let more = "--set seeds=[1,2,3,4]";
    assert_says(&submit(more), "submitted 6 jobs");
    assert_eq!(cluster.queued(), 10);
    sandbox.write("good.toml", recipe("sample", 5));
    cluster.call("scontrol update PartitionName=main State=UP");
    cluster.wait_for_all();
    assert_says(&cluster.log("good@quick/qasper/seed-4"), "train: 2 steps");
    assert_eq!(cluster.log("bad@quick/qasper/seed-1"), "");

    sandbox.write("good.toml", recipe("sample", 2));
    let status = sandbox.call(&format!("sweep s.toml --out out --slurm --dry-run {more}")).stdout;
    assert_says(&status, "last time: <sandbox>/later/qasper: No such file");
    assert_says(&status, "4 of 8 runs finished");
    fs::create_dir(sandbox.path("later")).unwrap();
    symlink(project("recipes/sample/qasper"), sandbox.path("later/qasper")).unwrap();
    assert_says(&submit(""), "submitted 2 jobs");
    cluster.wait_for_all();
    assert_says(&submit(""), "2 of 2 runs finished");
}

#[test]
#[ignore = "needs Slurm: make test-slurm"]
fn odd_characters_in_paths_and_overrides_stay_text() {
    let cluster = Cluster::new();
    let sandbox = &cluster.sandbox;
    let odd = "it's \"$(touch x)\" `touch x`; 5%j é\n#SBATCH --hold";
    symlink(project("recipes/sample/qasper"), sandbox.path(odd)).unwrap();
    let head =
        "recipes = ['baseline-random']\nprofile = 'quick'\ntasks = ['qasper']\nslurm.gpus = 0";
    sandbox.write("s.toml", format!("{head}\ngrid.tasks.qasper.data.path = [{odd:?}]"));
    for out in [format!("{odd} out"), format!("{odd}\\out")] {
        let mut command = sandbox.command("sweep s.toml --slurm --out");
        assert!(command.arg(&out).output().unwrap().status.success());
        cluster.wait_for_all();
        let name = odd.replace('%', "%25").replace('\n', "%0A");
        let run =
            format!("{out}/baseline-random@quick,tasks.qasper.data.path={name}/qasper/seed-42");
        let manifest = sandbox.json(&format!("{run}/manifest.json"));
        assert!(manifest["data"]["path"].as_str().unwrap().ends_with(odd));
        assert!(sandbox.path(&format!("{run}/metrics.json")).exists());
    }
    assert!(!sandbox.path("x").exists());
}

#[test]
#[ignore = "needs Slurm: make test-slurm"]
fn a_job_that_asks_for_a_gpu_gets_one_from_slurm_and_never_falls_back_to_the_cpu() {
    let cluster = Cluster::new();
    let sandbox = &cluster.sandbox;
    let head = "recipes = ['baseline-random']\nprofile = 'quick'\ntasks = ['qasper']";
    sandbox.write("absent.toml", format!("{head}\nslurm.gpu_type = 'a100'"));
    if !has_cuda_libraries(sandbox) {
        assert_says(&sandbox.fails(2, "sweep absent.toml --out out --slurm"), "ask for a GPU");
        assert_eq!(cluster.queued(), 0);
        return;
    }
    assert_says(&sandbox.fails(1, "sweep absent.toml --out out --slurm"), "`sbatch` failed");

    sandbox.write("s.toml", format!("{head}\nslurm.gpu_type = 'pretend'"));
    sandbox.succeeds("sweep s.toml --out out --slurm");
    assert_says(&cluster.call("squeue --states=all --format=%b"), "gpu:pretend:1");
    cluster.wait_for_all();
    let log = cluster.log("baseline-random@quick/qasper/seed-42");
    let has_real_gpu = sandbox.call("run baseline-random --device cuda --dry-run").code == Some(0);
    assert_says(&log, if has_real_gpu { "finished" } else { "cannot use cuda:0" });
}

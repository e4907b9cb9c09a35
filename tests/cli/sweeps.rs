//! Sweeps on this machine.

use std::os::unix::fs::symlink;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use itertools::Itertools;
use serde_json::Value;

use crate::sandbox::{Sandbox, assert_says, project};

/// A sweep file whose last table is `[set]`. Dropout is on, so a run that is continued wrongly ends
/// differently.
pub const TINY: &str = r#"
profile = "quick"
tasks = ["qasper"]
[set]
encoder = { checkpoint = "checkpoints/led", max_tokens = 256 }
tasks.qasper.data.limit = { train = 7, dev = 2, test = 2 }
"#;
pub const LONG_ENOUGH_TO_STOP: &str = "
tasks.qasper.pretrain = { steps = 30, batch = 2, validate_every = 7 }
tasks.qasper.train = { steps = 30, batch = 2, validate_every = 7 }
";

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(180), "waited in vain until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// The metrics and the weights.
pub fn result(sandbox: &Sandbox, run: &str) -> (Value, Vec<u8>) {
    let weights = fs::read(sandbox.path(&format!("{run}/model/model.safetensors"))).unwrap();
    (sandbox.json(&format!("{run}/metrics.json")), weights)
}

/// The titles of the jobs that a local sweep started.
fn started(stderr: &str) -> Vec<&str> {
    let lines = stderr.lines().filter_map(|line| line.strip_prefix('[')?.split_once("] "));
    lines.map(|(_, rest)| rest.split(" on the CPU").next().unwrap()).collect()
}

fn planned(plan: &str, phrase: &str) -> usize {
    plan.lines().filter(|line| line.starts_with("to do") && line.contains(phrase)).count()
}

#[test]
fn the_schema_file_is_current() {
    let generated = Sandbox::new().succeeds("schema --sweep").stdout;
    let stored = fs::read_to_string(project("schemas/sweep.json")).unwrap();
    assert!(stored == generated, "stale; run `make schema`");
}

#[test]
fn the_structure_sweep_has_the_papers_runs_and_each_stage_once() {
    let sandbox = Sandbox::new();
    let plan = sandbox.succeeds("sweep structure --dry-run").stdout;
    // 2 models, with 10 infusions on 2 data sets and 3 seeds; probes of those 20 and of 6 controls.
    assert_eq!(
        ["/qasper/", "/evidence-inference/", "/probing/"].map(|task| planned(&plan, task)),
        [60, 60, 26]
    );
    assert_eq!(["pretrain for", "encode for"].map(|stage| planned(&plan, stage)), [60, 26]);
    assert_says(&plan, "0 of 146 runs finished, in runs/sweeps/structure");

    // A path for one task leaves alone the controls, which do not have it.
    let quick =
        "sweep structure --dry-run --profile quick --set tasks.qasper.data.path=sample/qasper";
    assert_says(&sandbox.succeeds(quick).stdout, "led-control-atomic@quick/probing/seed-42");
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn the_plan_of_a_grid_shares_the_stages_that_its_values_leave_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("lab/mine.toml", "extends = 'led-tok-depth'\nseeds = [7]");
    sandbox
        .write("lab/base.toml", "[slurm]\npartition = 'gpu'\ntime = 04:00:00\ngpu_type = 'a100'");
    let sweep = r#"
        extends = "base"
        recipes = ["led-vanilla"]
        tasks = ["qasper"]
        [group.rates]
        seeds = [1, 2]
        grid."tasks.qasper.train.optimizer.lr" = [1e-5, 3e-5]
        [group.shapes]
        recipes = ["mine"]
        tasks = ["probing"]
        grid.infusion.emb = [[], ["depth", "type"]]
        grid.encoder.checkpoint = ["facebook/bart-base"]
        [group.again]
        seeds = [2]
        grid.tasks.qasper.train.optimizer.lr = [1e-5]
        [slurm]
        options = ["--comment=two words"]
    "#;
    sandbox.write("lab/grid.toml", sweep.replace('\n', "\r\n"));
    insta::assert_snapshot!(sandbox.succeeds("sweep lab/grid.toml --dry-run --slurm").stdout);
}

#[test]
fn a_grid_that_leaves_one_of_its_tasks_alone_is_refused() {
    let sandbox = Sandbox::new();
    let grid = "recipes = ['led-vanilla']\ngrid.tasks.qasper.train.steps = [10, 20]";
    for (tasks, help) in [
        ("['qasper', 'probing']", "list in `tasks` only those that the grid changes"),
        ("['probing']", "changes no task that runs"),
    ] {
        sandbox.write("s.toml", format!("{grid}\ntasks = {tasks}"));
        let error = sandbox.fails(2, "sweep s.toml --dry-run");
        assert_says(&error, "have the same settings for `probing`");
        assert_says(&error, help);
    }
}

#[test]
fn every_mistake_is_shown_once_at_its_line() {
    let sandbox = Sandbox::new();
    let sweep = r#"recipes = ["led-vanilla", "led-tok-sep", "led-tok-dept"]
sedes = [1]
[group.keys]
grid.optimiser.lr = [1e-5, 3e-5]
grid.encoder.max_tokens = 512
[group.values]
profile = "quik"
[group.ranges]
set.encoder.max_tokens = "many"
[group.tasks]
recipes = ["led-vanilla"]
tasks = ["quasper"]
[group.idle]
recipes = ["led-vanilla", "led-control-atomic"]
tasks = ["qasper"]
[group.clash]
recipes = ["led-vanilla"]
set.optimizer.lr = 0.5
[group.twice]
recipes = ["led-emb-type"]
grid.optimizer.lr = [1e-5, 0.00001]
[slurm]
gpus = 400
memory = "32 GiB"
time = "2:00"
options = ["--job-name=mine", "--qos", "long"]
"#;
    sandbox.write("sweep.toml", sweep);
    insta::assert_snapshot!(sandbox.fails(2, "sweep sweep.toml"));

    sandbox.write("empty.toml", "");
    sandbox
        .write("unused.toml", "recipes = ['led-vanilla']\ngroup.other.recipes = ['led-tok-sep']");
    sandbox.write("recipe.toml", "extends = 'led-vanilla'\ninfusion.tok = ['sep']");
    sandbox.write("data.toml", "recipes = ['led-vanilla']\nset.tasks.qasper.data.path = 'gone'");
    for (arguments, phrase) in [
        ("structur", "did you mean `structure`?"),
        ("empty.toml", "needs `recipes`"),
        ("unused.toml", "these recipes would not run"),
        ("recipe.toml", "is a recipe"),
        ("data.toml --dry-run", "/gone: No such file"),
        ("data.toml --slurm", "`scontrol` is not on PATH"),
    ] {
        let mut command = sandbox.command(&format!("sweep {arguments}"));
        let output = command.env("PATH", sandbox.path("nothing")).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_says(&String::from_utf8_lossy(&output.stderr), phrase);
    }
    let mut elsewhere = sandbox.command("sweep data.toml --slurm");
    elsewhere.env("PATH", sandbox.path("nothing")).env("SBATCH_CLUSTERS", "other");
    assert_says(&sandbox.output(elsewhere).stderr, "set SLURM_CLUSTERS");
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn a_failure_stops_no_other_run_and_the_same_command_does_only_what_is_missing() {
    let sandbox = Sandbox::new();
    let grid = "tasks.qasper.train.steps = 2\n[grid]\ntasks.qasper.data.path = ['later/qasper', 'sample/qasper']";
    sandbox.write("s.toml", format!("recipes = ['led-tok-sep']\nseeds = [1, 2]{TINY}{grid}"));
    let [later, sample] = ["later", "sample"]
        .map(|folder| format!("led-tok-sep@quick,tasks.qasper.data.path={folder}%2Fqasper/qasper"));

    let first = sandbox.call("sweep s.toml --out out");
    assert_eq!(first.code, Some(1));
    assert_says(&first.stdout, &format!("failed    pretrain for {later}"));
    assert_says(&first.stdout, "<sandbox>/later/qasper: No such file");
    assert_says(&first.stdout, &format!("skipped   {later}/seed-2"));
    assert_says(&first.stdout, &format!("finished  {sample}/seed-2  dev answer_f1"));
    let manifest = sandbox.json(&format!("out/{sample}/seed-2/manifest.json"));
    assert_eq!(manifest["recipe"], "led-tok-sep@quick,tasks.qasper.data.path=sample/qasper");

    fs::create_dir(sandbox.path("later")).unwrap();
    symlink(project("recipes/sample/qasper"), sandbox.path("later/qasper")).unwrap();
    let expected =
        [format!("pretrain for {later}"), format!("{later}/seed-1"), format!("{later}/seed-2")];
    assert_eq!(started(&sandbox.succeeds("sweep s.toml --out out").stderr), expected);
    assert_eq!(sandbox.succeeds("sweep s.toml --out out").stderr, "");

    // Finished runs stay so after a change that does not decide their result, and only then.
    let harmless = "sweep s.toml --out out --set runtime.activation_checkpointing=true";
    assert_eq!(started(&sandbox.succeeds(harmless).stderr).len(), 4);
    assert_eq!(sandbox.succeeds(harmless).stderr, "");
    let other = sandbox.call("sweep s.toml --out out --set optimizer.lr=0.1");
    assert_eq!((other.code, started(&other.stderr).len()), (Some(1), 4));
    assert_says(&other.stdout, "holds a run that differs in");
}

#[test]
fn two_sweeps_at_once_compute_each_stage_once() {
    let sandbox = Sandbox::new();
    let sweep = TINY
        .replace(r#"["qasper"]"#, "['probing']")
        .replace(r#"led", max_tokens = 256"#, r#"bart", max_tokens = 2000"#)
        + "tasks.probing = { fit.epochs = 1, data.limit = 1, pretrain.steps = 1 }";
    sandbox.write("s.toml", format!("recipes = ['led-emb-depth']{sweep}"));
    thread::scope(|scope| {
        for out in ["a", "b"] {
            let sandbox = &sandbox;
            scope.spawn(move || sandbox.succeeds(&format!("sweep s.toml --out {out}")));
        }
    });
    let files = ["a/.sweep", "b/.sweep"].map(|name| fs::read_dir(sandbox.path(name)).unwrap());
    let logs =
        files.into_iter().flatten().flat_map(|file| fs::read_to_string(file.unwrap().path()));
    assert_eq!(logs.collect::<String>().matches("pretrain step 1: dev").count(), 1);
    let [one, other] = ["a", "b"].map(|out| format!("{out}/led-emb-depth@quick/probing/seed-42"));
    assert!(result(&sandbox, &one) == result(&sandbox, &other));
    assert_says(&sandbox.read(&format!("{one}/output.log")), "encode: 0 of 3 documents");
}

#[test]
fn stopped_by_ctrl_c_and_continued_a_sweep_gives_what_run_gives() {
    let sandbox = Sandbox::new();
    let sweep = format!("recipes = ['led-tok-sep']\nseeds = [1, 2]{TINY}{LONG_ENOUGH_TO_STOP}");
    sandbox.write("s.toml", sweep);
    let run = "out/led-tok-sep@quick/qasper/seed-1";
    let mut command = sandbox.command("sweep s.toml --out out");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let log = || fs::read_to_string(sandbox.path(&format!("{run}/output.log"))).unwrap_or_default();
    wait_until("it trains", || log().contains("train step 7"));
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_says(&String::from_utf8_lossy(&output.stdout), "interrupted after train step");
    assert!(!sandbox.path("out/led-tok-sep@quick/qasper/seed-2").exists());

    sandbox.succeeds("sweep s.toml --out out --set seeds=[1]");
    assert_says(&log(), "train: continuing from step");
    fs::remove_dir_all(sandbox.path("cache")).unwrap();
    sandbox.succeeds(&format!("run {run}/recipe.toml --out alone"));
    assert!(result(&sandbox, run) == result(&sandbox, "alone/qasper/seed-1"));
    let seeds = fs::read_dir(sandbox.path("out/led-tok-sep@quick/qasper")).unwrap();
    assert_eq!(seeds.map(|seed| seed.unwrap().file_name()).collect_vec(), ["seed-1"]);
}

#[test]
fn the_sdhg_sweep_trains_one_parser_for_all_that_read_discourse() {
    let sandbox = Sandbox::new();
    for flags in ["", "--profile quick --set graph.discourse.parser.set=['seeds=[1]']"] {
        let plan = sandbox.succeeds(&format!("sweep sdhg --dry-run {flags}")).stdout;
        assert_eq!(["/conditionalqa/", "rst-parser"].map(|part| planned(&plan, part)), [21, 1]);
        // All but `fid` and `sdhg-no-discourse`.
        assert_says(&plan, "for 15 runs");
    }
}

#[test]
fn runs_wait_for_their_parser_and_keep_its_recipe_as_it_was_at_the_start() {
    let sandbox = Sandbox::new();
    let parser = |steps| {
        let keys =
            format!("encoder.checkpoint = 'checkpoints/t5'\ntasks.rst.train.steps = {steps}");
        format!("extends = 'rst-parser'\n[profile.quick]\n{keys}")
    };
    let sweep = "
        recipes = ['sdhg', 'sdhg-flat']
        profile = 'quick'
        [set]
        encoder.checkpoint = 'checkpoints/t5'
        graph.discourse.parser.recipe = 'parser'
        tasks.conditionalqa = { data.limit = 1, train.steps = 1, heads.answer.max_tokens = 4 }";
    sandbox.write("s.toml", sweep);
    sandbox.write("parser.toml", parser(1));
    let output = thread::scope(|scope| {
        let sweep = scope.spawn(|| sandbox.succeeds("sweep s.toml --out out"));
        wait_until("it starts", || sandbox.path("out").exists() || sweep.is_finished());
        sandbox.write("parser.toml", parser(2));
        sweep.join().unwrap()
    });
    let runs = ["sdhg@quick/conditionalqa/seed-42", "sdhg-flat@quick/conditionalqa/seed-42"];
    assert_eq!(started(&output.stderr), ["train for parser@quick/rst", runs[0], runs[1]]);
    assert_says(&sandbox.read(&format!("out/{}/output.log", runs[1])), "parser@quick: reusing");

    let edited = sandbox.call("sweep s.toml --out out");
    assert_says(&edited.stdout, "differs in `graph.discourse`");
    sandbox.write("parser.toml", parser(1));
    assert_eq!(sandbox.succeeds("sweep s.toml --out out").stderr, "");
}

#[test]
fn a_corrected_setting_replaces_only_its_runs_and_the_report_reads_them() {
    let sandbox = Sandbox::new();
    let write = |steps: usize| {
        let groups = format!(
            "[group.a]\nrecipes = ['led-vanilla']\n[group.b]\nrecipes = ['led-tok-sep']\nset.tasks.qasper.train.steps = {steps}"
        );
        sandbox.write(
            "s.toml",
            format!("{TINY}tasks.qasper.pretrain = false\ntasks.qasper.train.steps = 1\n{groups}"),
        );
    };
    write(1);
    sandbox.succeeds("sweep s.toml --out out");
    write(2);
    assert_says(
        &sandbox.succeeds("sweep s.toml --out out --dry-run").stdout,
        "holds a run with other `tasks.qasper.train.steps`",
    );
    assert_says(&sandbox.call("sweep s.toml --out out").stdout, "sweep --replace-changed");
    let log = sandbox.succeeds("sweep s.toml --out out --replace-changed").stderr;
    assert_eq!(started(&log), ["led-tok-sep@quick/qasper/seed-42"]);
    assert_eq!(
        sandbox.json("out/led-tok-sep@quick/qasper/seed-42/manifest.json")["identity"]["train"]["steps"],
        2
    );

    sandbox.succeeds("report out");
    let comparisons = sandbox.read("report/comparisons.csv");
    assert!(comparisons.lines().skip(1).any(|line| line.contains("led-tok-sep@quick")
        && line.contains("led-vanilla@quick")
        && line.contains("one seed")));
}

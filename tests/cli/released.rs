//! What each release stored still opens, and what a later one stores is refused by name.

use std::fs;

use itertools::Itertools;
use serde_json::Value;
use walkdir::WalkDir;

use crate::sandbox::{Sandbox, assert_says, project};

const FINISHED: &str = "runs/recipe/questions/seed-1";
const INTERRUPTED: &str = "runs/recipe/questions/seed-2";
/// Kernels may change the order of sums.
const TOLERANCE: f64 = 1e-4;

/// A sandbox for each release, oldest first, with a copy of its folder in
/// `tests/fixtures/released`.
fn releases() -> Vec<Sandbox> {
    let folders = fs::read_dir(project("tests/fixtures/released")).unwrap();
    let folders = folders.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).sorted();
    let copy = |folder| {
        let sandbox = Sandbox::new();
        let all = WalkDir::new(&folder).into_iter().map(Result::unwrap);
        for file in all.filter(|entry| entry.file_type().is_file()) {
            let name = file.path().strip_prefix(&folder).unwrap().to_str().unwrap();
            sandbox.write(name, fs::read(file.path()).unwrap());
        }
        sandbox
    };
    let sandboxes: Vec<_> = folders.map(copy).collect();
    assert!(!sandboxes.is_empty());
    sandboxes
}

/// Checks that `actual` has all of `stored`. It may have further keys.
#[track_caller]
fn assert_holds(actual: &Value, stored: &Value) {
    match (actual, stored) {
        (_, Value::Object(table)) => {
            table.iter().for_each(|(key, inner)| assert_holds(&actual[key], inner))
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            left.iter().zip(right).for_each(|(left, right)| assert_holds(left, right))
        }
        (Value::Number(left), Value::Number(right)) => {
            assert!(
                (left.as_f64().unwrap() - right.as_f64().unwrap()).abs() < TOLERANCE,
                "{left} {right}"
            )
        }
        _ => assert_eq!(actual, stored),
    }
}

#[test]
fn a_released_model_predicts_what_it_did_and_its_run_stays_finished() {
    for sandbox in releases() {
        let command = format!(
            "evaluate {FINISHED}/model --data data --split test --predictions now --device cpu"
        );
        let scores = sandbox.succeeds(&command).json();
        assert_holds(&scores["test"], &sandbox.json(&format!("{FINISHED}/metrics.json"))["test"]);
        let stored = sandbox.json_lines(&format!("{FINISHED}/predictions-test.jsonl"));
        assert_holds(&sandbox.json_lines("now").into(), &stored.into());

        let command =
            format!("predict {FINISHED}/model data/lamp.md --question Why? --json --device cpu");
        assert_holds(&sandbox.succeeds(&command).json(), &sandbox.json("predicted.json"));
        assert_says(
            &sandbox.succeeds("run recipe.toml --seed 1 --device cpu").stderr,
            "already finished",
        );
        sandbox.succeeds("report runs");
        assert_says(&sandbox.read("report/results.csv"), "evidence_f1");
    }
}

#[test]
fn a_released_state_continues_and_a_released_stage_is_reused() {
    for sandbox in releases() {
        let log = format!("{INTERRUPTED}/log.jsonl");
        let before = sandbox.read(&log);
        let stderr = sandbox.succeeds("run recipe.toml --seed 2 --seed 3 --device cpu").stderr;
        assert_says(&stderr, "\ntrain: continuing from step 3\n");
        assert_says(&stderr, "pretrain: reusing");
        assert!(sandbox.read(&log).starts_with(&before));
        let lines = sandbox.json_lines(&log);
        let taken = lines.iter().filter(|line| line["stage"] == "train" && line["loss"].is_f64());
        assert!(taken.map(|line| line["step"].as_u64().unwrap()).eq(1..=6));
        assert!(sandbox.path(&format!("{INTERRUPTED}/metrics.json")).exists());
    }
}

/// The first release's folder, with a document that is read differently today. Version 0.1.0
/// dropped `<first name>` as a tag, so it would have stored exactly these runs.
fn read_differently() -> Sandbox {
    let sandbox = releases().remove(0);
    let document = sandbox.read("data/lamp.md").replace("years.", "years. <first name>");
    sandbox.write("data/lamp.md", document);
    assert_says(&sandbox.succeeds("convert data/lamp.md --to outline").stdout, "<first name>");
    [FINISHED, INTERRUPTED].iter().for_each(|run| touch_manifest(&sandbox, run));
    sandbox
}

fn touch_manifest(sandbox: &Sandbox, run: &str) {
    let name = format!("{run}/manifest.json");
    sandbox.write(&name, sandbox.read(&name));
    // File times advance in ticks of some milliseconds.
    std::thread::sleep(std::time::Duration::from_millis(30));
}

#[test]
fn released_runs_stay_finished_and_continue_although_their_text_is_now_read_differently() {
    let sandbox = read_differently();
    let stored = |run: &str| sandbox.json(&format!("{run}/manifest.json"));
    let scores = || sandbox.read(&format!("{FINISHED}/metrics.json"));
    let (old_scores, old_data) = (scores(), stored(INTERRUPTED)["identity"]["data"].take());

    let log = sandbox.succeeds("run recipe.toml --device cpu").stderr;
    assert_says(&log, "seed 1: already finished");
    assert_says(&log, "\ntrain: continuing from step 3\n");
    let continued = stored(INTERRUPTED);
    assert_eq!(continued["began_on_data"], old_data);
    assert_ne!(continued["identity"]["data"], old_data);

    let log = sandbox.succeeds("run recipe.toml --device cpu --replace-changed").stderr;
    assert_eq!(log.matches("already finished").count(), 2, "{log}");
    sandbox.write("s.toml", "recipes = ['recipe']");
    assert_says(&sandbox.succeeds("sweep s.toml --out runs").stdout, "2 of 2 runs finished");
    assert_eq!(sandbox.succeeds("sweep s.toml --out runs").stderr, "");
    assert_eq!((scores(), &stored(FINISHED)["identity"]["data"]), (old_scores, &old_data));
    // The two seeds were scored on different text.
    assert_says(&sandbox.succeeds("report runs").stderr, "Not pooled as recipe on questions");
}

#[test]
fn a_released_model_knows_its_training_examples_although_their_text_is_now_read_differently() {
    let (sandbox, settings) = (read_differently(), format!("{FINISHED}/model/docstruct.json"));
    let here = sandbox.path("data").display().to_string();
    sandbox.write(&settings, sandbox.read(&settings).replace("/tmp/released/data", &here));
    let output = sandbox.succeeds(&format!("evaluate {FINISHED}/model --device cpu"));
    assert!(!output.stderr.contains("does not record"), "{}", output.stderr);
}

#[test]
fn predictions_on_the_old_text_are_not_kept_when_a_released_run_continues() {
    let sandbox = read_differently();
    // As if the run had been stopped at the end of its final evaluation.
    let predictions = format!("{FINISHED}/predictions-test.jsonl");
    let stale = sandbox.read(&predictions).replace("lamp_", "stale_");
    sandbox.write(&format!("{FINISHED}/predicting/test.jsonl"), stale);
    fs::remove_file(sandbox.path(&format!("{FINISHED}/metrics.json"))).unwrap();
    let log = sandbox.succeeds("run recipe.toml --seed 1 --device cpu").stderr;
    assert!(!log.contains("train step") && !sandbox.read(&predictions).contains("stale_"), "{log}");
}

#[test]
fn a_released_run_is_refused_with_the_cause_if_its_files_may_have_changed() {
    let (sandbox, run) = (read_differently(), "run recipe.toml --seed 1 --device cpu");
    let touch_both = || [FINISHED, INTERRUPTED].map(|run| touch_manifest(&sandbox, run));
    // An older file that is moved into place is a change too.
    sandbox.write("older.md", sandbox.read("data/lamp.md"));
    touch_both();
    fs::rename(sandbox.path("older.md"), sandbox.path("data/lamp.md")).unwrap();
    let error = sandbox.fails(2, run);
    assert_says(&error, "read some files differently, and <sandbox>/data/lamp.md is newer");
    assert_says(&error, &format!("`touch {FINISHED}/manifest.json` keeps the run"));
    touch_both();
    assert_says(&sandbox.succeeds(run).stderr, "already finished");

    let test = sandbox.read("data/test.jsonl");
    sandbox.write("data/test.jsonl", test.replace("the bulb\"", "a bulb\""));
    assert_says(&sandbox.fails(2, run), "data/test.jsonl is newer than the run");
    sandbox.write("data/test.jsonl", test.lines().next().unwrap());
    touch_both();
    assert_says(&sandbox.fails(2, run), "its test split had 2 examples and now has 1");
    sandbox.write("data/test.jsonl", test);
    touch_both();
    sandbox.fails(2, &format!("{run} --set tasks.questions.data.limit=3"));
}

#[test]
fn a_released_recipe_resolves_as_it_did() {
    for sandbox in releases() {
        let stored = sandbox.read("resolved.json").replace("/tmp/released", "<sandbox>");
        let resolved = sandbox.succeeds("check recipe.toml --json").json();
        assert_holds(&resolved, &serde_json::from_str(&stored).unwrap());
    }
}

/// Runs `command` while `file` claims format 9, and checks that it is refused and left alone.
#[track_caller]
fn assert_newer_is_refused(sandbox: &Sandbox, file: &str, command: &str) {
    let stored = fs::read(sandbox.path(file)).unwrap();
    let version = regex::bytes::Regex::new(r#"(format\\?": ?)\d"#).unwrap();
    let newer = version.replace(&stored, b"${1}9").into_owned();
    sandbox.write(file, &newer);
    assert_says(&sandbox.fails(2, command), &format!("{file}: format 9 needs a newer docstruct"));
    assert!(fs::read(sandbox.path(file)).unwrap() == newer);
    sandbox.write(file, stored);
}

/// The path of the one thing in `folder`.
fn only_entry(sandbox: &Sandbox, folder: &str) -> String {
    let entry = fs::read_dir(sandbox.path(folder)).unwrap().next().unwrap().unwrap();
    format!("{folder}/{}", entry.file_name().display())
}

#[test]
fn every_file_in_a_newer_format_is_refused_by_name() {
    let sandbox = releases().remove(0);
    let run = |seed| format!("run recipe.toml --device cpu --replace-changed --seed {seed}");
    let stage = only_entry(&sandbox, "cache/stages") + "/entry.json";
    let predict = format!("predict {FINISHED}/model data/lamp.md --question Why?");
    sandbox.write(&format!("{FINISHED}/breakdown.json"), r#"{"format": 1, "dev": {}, "test": {}}"#);
    sandbox.write(&format!("{FINISHED}/probes.json"), r#"{"format": 1, "probes": {}}"#);
    for name in ["manifest", "metrics", "breakdown", "probes"] {
        assert_newer_is_refused(&sandbox, &format!("{FINISHED}/{name}.json"), &run(1));
    }
    assert_newer_is_refused(&sandbox, &format!("{FINISHED}/model/docstruct.json"), &predict);
    assert_newer_is_refused(&sandbox, &format!("{INTERRUPTED}/state/last.safetensors"), &run(2));
    assert_newer_is_refused(&sandbox, &stage, &run(3));
    sandbox.write(&stage, r#"{"format": 9}"#);
    assert_says(&sandbox.succeeds("cache clear").stdout, "it is from a newer docstruct");

    sandbox
        .write("s.toml", "recipes = ['baseline-majority']\nprofile = 'quick'\ntasks = ['qasper']");
    let (sweep, report) = ("sweep s.toml --out out", "report out");
    sandbox.succeeds(sweep);
    sandbox.succeeds(report);
    let spec = only_entry(&sandbox, "out/.sweep/orders");
    assert_newer_is_refused(&sandbox, &spec, &format!("sweep-job {spec} --device cpu"));
    assert_newer_is_refused(&sandbox, &only_entry(&sandbox, "out/.sweep/receipts"), sweep);
    assert_newer_is_refused(&sandbox, "report/.report.json", report);
    let data = only_entry(&sandbox, "cache/data") + "/entry.json";
    assert_newer_is_refused(&sandbox, &data, "run baseline-majority --profile quick --task qasper");
}

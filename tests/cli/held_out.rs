//! No example that a model was trained on is scored as dev or test, and no dev example as test.

use std::collections::BTreeSet;
use std::fs;

use crate::sandbox::{Sandbox, assert_says};
use crate::urgency::{MODEL, RUN, notes, project};

/// The ids in files of predictions.
fn ids(sandbox: &Sandbox, files: &[&str]) -> BTreeSet<usize> {
    let lines = files.iter().flat_map(|file| sandbox.json_lines(file));
    lines.map(|line| line["id"].as_str().unwrap().parse().unwrap()).collect()
}

fn held_out_by(sandbox: &Sandbox, run: &str) -> BTreeSet<usize> {
    let [dev, test] = ["dev", "test"].map(|split| format!("{run}/predictions-{split}.jsonl"));
    ids(sandbox, &[&dev, &test])
}

#[test]
fn a_model_and_those_continued_from_it_are_not_scored_on_its_training_examples() {
    let sandbox = project();
    sandbox.succeeds("run own.toml");
    let held_out = held_out_by(&sandbox, RUN);
    assert_eq!(held_out.len(), 8);
    let is_unseen = |id: &usize| *id >= 20 || held_out.contains(id);

    sandbox.write("data/all.jsonl", notes(0..30));
    let reseeded = "--set tasks.own.data.resplit.seed=1";
    sandbox.succeeds(&format!("evaluate {MODEL} --predictions p"));
    assert!(ids(&sandbox, &["p"]).iter().all(is_unseen));
    let all = "--data data/all.jsonl --predictions p";
    let scores = sandbox.succeeds(&format!("evaluate {MODEL} {all}")).json();
    assert_eq!(scores["training_examples_left_out"]["test"], 12);
    let dev = ids(&sandbox, &[&format!("{RUN}/predictions-dev.jsonl")]);
    let is_new = |id: &usize| is_unseen(id) && !dev.contains(id);
    assert!(ids(&sandbox, &["p"]).into_iter().eq((0..30).filter(is_new)));
    assert_dev_is_not_scored_as_test(&sandbox);

    let seen = (0..20).find(|id| !is_unseen(id)).unwrap();
    sandbox.write("seen.jsonl", notes(seen..seen + 1));
    let only_seen = |model: &str| format!("evaluate {model} --data seen.jsonl");
    assert_says(&sandbox.fails(2, &only_seen(MODEL)), "trained on every test example");
    assert!(sandbox.succeeds(&(only_seen(MODEL) + " --split train")).json()["train"].is_object());

    let continued = format!("run own.toml --set encoder.checkpoint={MODEL}");
    let log = sandbox.succeeds(&format!("{continued} {reseeded} --out again")).stderr;
    assert_says(&log, "that the checkpoint was trained on");
    assert!(held_out_by(&sandbox, "again/own/seed-42").iter().all(is_unseen));
    sandbox.write("splits/train.jsonl", notes(30..40));
    sandbox.write("splits/test.jsonl", notes(0..22));
    sandbox.write(
        "splits.toml",
        sandbox.read("own.toml").replace("data/all.jsonl', resplit = {}", "splits'"),
    );
    sandbox.succeeds(&format!("run splits.toml --set encoder.checkpoint={MODEL} --out other"));
    let scored = ids(&sandbox, &["other/own/seed-42/predictions-test.jsonl"]);
    assert!(scored.into_iter().eq((0..22).filter(is_new)));
    sandbox.write("new.jsonl", notes(30..40));
    sandbox.succeeds(&format!("{continued} --set tasks.own.data.path=new.jsonl --out new"));
    assert_says(&sandbox.fails(2, &only_seen("new/own/seed-42/model")), "trained on every test");
    assert_says(&sandbox.fails(2, &format!("{continued} --force")), "is an input of this recipe");

    // A model of the first release has no record, and so relies on its run's manifest.
    fs::remove_file(sandbox.path(&format!("{MODEL}/training-examples.json"))).unwrap();
    assert_says(&sandbox.fails(2, &format!("evaluate {MODEL}")), "does not record its training");
    let output = sandbox.succeeds(&only_seen(MODEL));
    assert_says(&output.stderr, "does not record its training");
    assert_eq!(output.json()["training_examples_known"], false);
    sandbox.write("data/all.jsonl", notes(0..20));
    let output = sandbox.succeeds(&format!("evaluate {MODEL}"));
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    assert_eq!(output.json()["test"], sandbox.json(&format!("{RUN}/metrics.json"))["test"]);
    assert_dev_is_not_scored_as_test(&sandbox);
}

#[test]
fn a_model_without_a_record_recognises_its_data_in_another_place() {
    let sandbox = project();
    for (split, numbers) in [("train", 0..6), ("dev", 6..8), ("test", 8..10)] {
        sandbox.write(&format!("splits/{split}.jsonl"), notes(numbers));
    }
    sandbox.write(
        "own.toml",
        sandbox.read("own.toml").replace("data/all.jsonl', resplit = {}", "splits'"),
    );
    sandbox.succeeds("run own.toml");
    fs::remove_file(sandbox.path(&format!("{MODEL}/training-examples.json"))).unwrap();
    fs::rename(sandbox.path("splits"), sandbox.path("moved")).unwrap();
    sandbox.write("moved/test.jsonl", notes(3..10).replace(r#""id":"#, r#""id":10"#));
    sandbox.succeeds(&format!("evaluate {MODEL} --data moved --split test --predictions p"));
    assert!(ids(&sandbox, &["p"]).into_iter().eq([108, 109]));
}

#[track_caller]
fn assert_dev_is_not_scored_as_test(sandbox: &Sandbox) {
    let of_run = |split| ids(sandbox, &[&format!("{RUN}/predictions-{split}.jsonl")]);
    sandbox.write("more.jsonl", notes(0..22));
    let output = sandbox.succeeds(&format!("evaluate {MODEL} --data more.jsonl --predictions p"));
    assert_says(&output.stderr, "test: left out 4 examples that the model was validated on");
    assert_eq!(output.json()["validation_examples_left_out"]["test"], 4);
    assert!(ids(sandbox, &["p"]).into_iter().eq(of_run("test").into_iter().chain(20..22)));

    let dev = of_run("dev").pop_first().unwrap();
    sandbox.write("one.jsonl", notes(dev..dev + 1));
    let command = format!("evaluate {MODEL} --data one.jsonl");
    assert_says(&sandbox.fails(2, &command), "validated on every test example");
    assert!(sandbox.succeeds(&(command + " --split dev")).json()["dev"]["accuracy"].is_number());
}

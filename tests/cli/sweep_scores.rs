//! Which scores a sweep shows: none that is stale, and test only for the point that dev chooses.

use std::fs;

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, project};

/// A question about `lamp.md`, whose evidence is the first `paragraphs` of its two.
fn question(text: &str, paragraphs: usize) -> String {
    let evidence = &["Press the switch.", "Unplug it first."][..paragraphs];
    json!({ "document": "../lamp.md", "question": text, "evidence": evidence }).to_string()
}

/// BM25 picks the right paragraph on dev, and one of two on test.
fn lamp(recipe: &str, sweep: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("lamp.md", "# Lamp\n\nPress the switch.\n\nUnplug it first.\n");
    sandbox.write("data/train.jsonl", question("Press what?", 1));
    sandbox.write("data/dev.jsonl", question("Press the switch, or unplug?", 1));
    sandbox.write("data/test.jsonl", question("Unplug, or press a switch?", 2));
    let task = "type = 'evidence-selection'\ndata = { type = 'jsonl', path = 'data' }";
    sandbox.write("own.toml", format!("[tasks.own]\n{task}\n{recipe}"));
    sandbox.write("s.toml", format!("recipes = ['own']\nseeds = [1, 2]\n{sweep}"));
    sandbox
}

/// Checks that the sweep's runs are no longer finished, because of `key`, and replaces them.
#[track_caller]
fn replace_stale(sandbox: &Sandbox, key: &str) -> String {
    let plan = sandbox.succeeds("sweep s.toml --dry-run").stdout;
    assert_says(&plan, &format!("its folder holds a run with other `{key}"));
    let refused = sandbox.call("sweep s.toml");
    assert_eq!(refused.code, Some(1));
    assert_says(&refused.stdout, "sweep --replace-changed");
    assert!(!refused.stdout.contains("evidence_f1"), "{}", refused.stdout);
    let replaced = sandbox.succeeds("sweep s.toml --replace-changed");
    assert_eq!(sandbox.succeeds("sweep s.toml").stderr, "");
    replaced.stdout + &replaced.stderr
}

#[test]
fn edited_examples_and_documents_make_finished_runs_stale() {
    let sandbox = lamp("baselines.evidence = 'bm25'", "");
    assert_says(&sandbox.succeeds("sweep s.toml").stdout, "seed-2  test evidence_f1 0.6667");
    let manifest = "runs/sweeps/s/own/own/seed-1/manifest.json";
    sandbox.write(manifest, sandbox.read(manifest).replace("micro F1", "old F1"));
    assert_says(&sandbox.succeeds("sweep s.toml").stdout, "(scored by an earlier release: old F1");
    sandbox.write("data/test.jsonl", question("Unplug, or press a switch?", 1));
    assert_says(&replace_stale(&sandbox, "data.test"), "seed-2  test evidence_f1 1.0000");

    // The document lies outside `data.path`.
    sandbox.write("lamp.md", sandbox.read("lamp.md") + "\nIt is red.\n");
    replace_stale(&sandbox, "data.");
    fs::remove_file(sandbox.path("lamp.md")).unwrap();
    assert_says(&sandbox.call("sweep s.toml --dry-run").stdout, "its run cannot be checked");
}

#[test]
fn examples_added_beyond_a_limit_make_finished_runs_stale() {
    let sandbox = lamp("baselines.evidence = 'bm25'", "set.tasks.own.data.limit = 1");
    sandbox.succeeds("sweep s.toml");
    // The first example stays the same, and version 0.1.0 would have kept just that one.
    let more = (0..50).map(|number| format!("\n{}", question(&format!("What is {number}?"), 1)));
    sandbox.write("data/test.jsonl", sandbox.read("data/test.jsonl") + &more.collect::<String>());
    replace_stale(&sandbox, "data.test");
}

#[test]
fn a_released_run_that_was_scored_on_training_examples_is_scored_again() {
    let sandbox = lamp("baselines.evidence = 'bm25'", "");
    let copy = question("Press the switch?", 1);
    sandbox.write("data/test.jsonl", sandbox.read("data/test.jsonl") + "\n" + &copy);
    // BM25 finds two of the three paragraphs, and one of two without the copy.
    assert_says(&sandbox.succeeds("sweep s.toml").stdout, "seed-1  test evidence_f1 0.8000");

    // Version 0.1.0 stored the same, but for the training hash, with the copy in train too.
    sandbox.write("data/train.jsonl", copy);
    sandbox.succeeds("sweep s.toml --out new");
    let train =
        sandbox.json("new/own/own/seed-1/manifest.json")["identity"]["data"]["train"].take();
    for seed in [1, 2] {
        let name = format!("runs/sweeps/s/own/own/seed-{seed}/manifest.json");
        let mut manifest = sandbox.json(&name);
        manifest["identity"]["data"]["train"] = train.clone();
        manifest.as_object_mut().unwrap().remove("unread_nodes");
        sandbox.write(&name, manifest.to_string());
    }
    assert!(!sandbox.succeeds("sweep s.toml --dry-run").stdout.contains("0.8000"));
    assert_says(&sandbox.succeeds("sweep s.toml").stdout, "seed-1  test evidence_f1 0.6667");
    assert_eq!(sandbox.succeeds("sweep s.toml").stderr, "");
}

#[test]
fn an_edited_checkpoint_makes_finished_runs_and_their_stage_stale() {
    let recipe = "heads.evidence = 'node-classifier'\npretrain.steps = 1\ntrain.steps = 1
        [encoder]\ntype = 'led'\ncheckpoint = './led'\nmax_tokens = 64";
    let sandbox = lamp(recipe, "");
    sandbox.write("s.toml", "recipes = ['own']");
    for file in fs::read_dir(project("tests/fixtures/checkpoints/led")).unwrap().flatten() {
        sandbox
            .write(&format!("led/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
    sandbox.succeeds("sweep s.toml");
    let mut weights = fs::read(sandbox.path("led/model.safetensors")).unwrap();
    *weights.iter_mut().nth_back(3).unwrap() ^= 1;
    sandbox.write("led/model.safetensors", weights);
    assert_says(&replace_stale(&sandbox, "encoder.checkpoint"), "[1/2] pretrain for own/own");
}

#[test]
fn a_grid_is_shown_on_dev_and_only_its_chosen_point_on_test() {
    let grid = "grid.tasks.own.baselines.evidence.top = [2, 1]";
    let sandbox = lamp("baselines.evidence.type = 'bm25'", grid);
    let name = |top| format!("own,tasks.own.baselines.evidence.top={top}");
    let summary = sandbox.succeeds("sweep s.toml").stdout;
    // Two paragraphs would be perfect on test.
    assert_says(&summary, &format!("{}/own/seed-1  dev evidence_f1 0.6667", name(2)));
    let scores =
        "best of 2 points on dev, over 2 seeds: dev evidence_f1 1.0000; test evidence_f1 0.6667";
    assert_says(&summary, &format!("chosen    {}/own  {scores}\n", name(1)));
    assert_eq!(summary.matches("test ").count(), 1, "{summary}");
    assert_says(&sandbox.succeeds("report runs").stdout, &format!("Chosen on dev: {}.", name(1)));

    fs::remove_dir_all(sandbox.path(&format!("runs/sweeps/s/{}/own/seed-2", name(1)))).unwrap();
    let unfinished = sandbox.succeeds("sweep s.toml --dry-run").stdout;
    assert!(!unfinished.contains("test "), "{unfinished}");
}

//! How recipes resolve.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, project};

fn resolved(files: &[(&str, &str)], arguments: &str) -> Value {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, text)| sandbox.write(name, text));
    sandbox.succeeds(&format!("check --json {arguments}")).json()
}

#[test]
fn shipped_recipes_resolve_as_recorded_and_again_from_that_text() {
    let sandbox = Sandbox::new();
    for entry in fs::read_dir(project("recipes")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        let Some(name) = file.strip_suffix(".toml") else { continue };
        let text = sandbox.succeeds(&format!("check {name}")).stdout;
        insta::assert_snapshot!(name, text);
        sandbox.write(name, &text);
        assert_eq!(sandbox.succeeds(&format!("check {name}")).stdout, text);
    }
}

#[test]
fn the_published_profile_has_the_authors_tree_and_lengths() {
    for (recipe, tokens) in [
        ("led-emb-type-tok-depth", 8192),
        ("led-emb-depth-tok-depth", 8192),
        ("led-tok-depth", 16384),
        ("longt5-vanilla", 8192),
    ] {
        let settings = resolved(&[], &format!("{recipe} --profile published"));
        assert_eq!(settings["encoder"]["max_tokens"], tokens);
        assert_eq!(settings["tasks"]["evidence-inference"]["data"]["tree"], "authors");
    }
}

#[test]
fn the_schema_file_is_current() {
    let generated = Sandbox::new().succeeds("schema").stdout;
    assert!(
        fs::read_to_string(project("schemas/recipe.json")).unwrap() == generated,
        "stale; run `make schema`"
    );
}

#[test]
fn components_and_the_plan_are_as_recorded() {
    let sandbox = Sandbox::new();
    insta::assert_snapshot!("components", sandbox.succeeds("components").stdout);
    insta::assert_snapshot!(
        "plan",
        sandbox.succeeds("run led-emb-depth-tok-type --dry-run --seed 1 --seed 2").stdout
    );
    assert!(!sandbox.path("runs").exists() && !sandbox.path("cache").exists());
}

#[test]
fn later_layers_win() {
    let files = [
        ("left.toml", "seeds = [1, 2]\n[optimizer]\nlr = 1\neps = 1\nclip = 1\nweight_decay = 1"),
        ("right.toml", "seeds = [3]\n[optimizer]\neps = 2\nclip = 2\nweight_decay = 2"),
        (
            "own.toml",
            "extends = ['led-vanilla', 'left.toml', 'right']\noptimizer = { clip = 3, weight_decay = 3 }\n[profile.p]\noptimizer.weight_decay = 4",
        ),
    ];
    let settings = resolved(&files, "own.toml --profile p");
    assert_eq!(
        settings["optimizer"],
        json!({"lr": 1.0, "betas": [0.9, 0.999], "eps": 2.0, "weight_decay": 4.0, "clip": 3.0})
    );
    assert_eq!(settings["seeds"], json!([3]));
    assert_eq!(
        resolved(&files, "own.toml --set optimizer.weight_decay=5 --profile p")["optimizer"]["weight_decay"],
        5.0
    );
}

#[test]
fn another_type_replaces_its_table_and_the_same_keeps_it() {
    let encoder = |sets: &str| {
        resolved(&[], &format!("led-vanilla --set encoder.max_tokens=99 {sets}"))["encoder"].take()
    };
    assert_eq!(encoder("--set encoder=led")["max_tokens"], 99);
    assert_eq!(
        encoder("--set encoder=t5"),
        json!({"type": "t5", "checkpoint": "google-t5/t5-base", "max_tokens": 512})
    );
    assert_eq!(encoder("--set encoder=t5 --set encoder.max_tokens=64")["type"], "t5");
}

#[test]
fn false_removes_a_table_and_only_set_brings_it_back() {
    let files = [(
        "own.toml",
        "extends = 'led-vanilla'\n[tasks]\nevidence-inference = false\nqasper.pretrain = false",
    )];
    let tasks = resolved(&files, "own.toml --profile quick")["tasks"].take();
    assert!(tasks["evidence-inference"].is_null() && tasks["qasper"]["pretrain"].is_null());
    assert_eq!(tasks["qasper"]["data"]["path"], "bundled:sample/qasper");
    assert_eq!(
        resolved(&files, "own.toml --set tasks.qasper.pretrain.steps=7")["tasks"]["qasper"]["pretrain"]
            ["steps"],
        7
    );
}

#[test]
fn a_path_is_relative_to_whoever_wrote_it() {
    let files = [
        (
            "a/base.toml",
            "extends = 'led-vanilla'\nencoder.checkpoint = 'my/model'\ntasks.qasper.data.path = 'data'",
        ),
        ("a/my/model/config.json", ""),
        ("b/own.toml", "extends = '../a/base.toml'"),
    ];
    let settings = resolved(&files, "b/own.toml --set tasks.evidence-inference.data.path=my␣data");
    assert_eq!(settings["encoder"]["checkpoint"], "<sandbox>/a/my/model");
    assert_eq!(settings["tasks"]["qasper"]["data"]["path"], "<sandbox>/a/data");
    assert_eq!(settings["tasks"]["evidence-inference"]["data"]["path"], "<sandbox>/my data");
    assert_eq!(
        resolved(&files, "b/own.toml --set encoder.checkpoint=my/model")["encoder"]["checkpoint"],
        "my/model"
    );
}

#[test]
fn a_recipe_saved_on_windows_reads_the_same() {
    let text = "extends = \"led-vanilla\"\n\n[infusion]\ntok = [\"sep\"]\n";
    let expected = resolved(&[], "led-tok-sep");
    assert_eq!(
        resolved(&[("own.toml", &format!("\u{feff}{}", text.replace('\n', "\r\n")))], "own.toml"),
        expected
    );
}

#[test]
fn doctor_tries_the_cpu_and_a_missing_gpu_is_no_fallback() {
    let sandbox = Sandbox::new();
    let report = sandbox.succeeds("doctor").stdout;
    assert_says(&report, "cpu (1 thread): works");
    assert_says(&report, "<sandbox>/cache");
    assert_says(&sandbox.fails(2, "run led-vanilla --device cuda:99"), "cannot use cuda:99");
}

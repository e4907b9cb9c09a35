//! Which node types a run reads of its data.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says};

const ARTICLE: &str = "<article><body><p>Bats were counted.</p>\
    <list><list-item><p>Wear a helmet.</p></list-item></list>\
    <boxed-text><p>Never touch a bat.</p></boxed-text>\
    <table-wrap><table><tr><td>Barn</td><td>14</td></tr></table></table-wrap></body></article>";
const RECIPE: &str = "
encoder = { type = 'led', checkpoint = 'checkpoints/led', max_tokens = 256 }
[tasks.own]
type = 'question-answering'
data = { type = 'jsonl', path = 'data' }
heads.evidence = 'node-classifier'
train = { steps = 1, batch = 1 }
";

fn types_read(sandbox: &Sandbox, model: &str) -> Value {
    let input = sandbox.succeeds(&format!("inspect {model} data/bats.xml --json")).json();
    input["nodes"].as_array().unwrap().iter().map(|node| node["type"].clone()).collect()
}

#[test]
fn own_data_is_read_whole_unless_its_runs_began_with_fewer_types() {
    let sandbox = Sandbox::new();
    sandbox.write("data/bats.xml", ARTICLE);
    sandbox.write("recipe.toml", RECIPE);
    let line = json!({
        "document": "bats.xml", "question": "What?", "evidence": ["helmet", "Never touch", "Barn | 14"],
    });
    sandbox.write("data/train.jsonl", line.to_string());
    let run =
        |flags: &str| sandbox.succeeds(&format!("run recipe.toml --device cpu {flags}")).stderr;
    let whole = json!(["p", "list", "boxed-text", "table-wrap"]);
    assert_eq!(types_read(&sandbox, "recipe.toml"), whole);
    assert_says(&run("--out whole"), "0 of 3 evidence nodes out of reach");
    assert_eq!(types_read(&sandbox, "whole/own/seed-42/model"), whole);

    // This stores what 0.1.0 stored by default: no `as_paragraphs`.
    let log = run("--out old --set input.as_paragraphs=['li','tr','code','quote']");
    assert_says(&log, "left out by type: 1 `boxed-text`, 1 `list`, 1 `table-wrap`");
    let manifest = sandbox.json("old/own/seed-42/manifest.json");
    assert!(manifest["identity"]["input"].get("as_paragraphs").is_none());
    assert_eq!(manifest["unread_nodes"], json!({"boxed-text": 1, "list": 1, "table-wrap": 1}));
    assert_says(&run("--out old --seed 42 --seed 1"), "already finished");
    assert_eq!(types_read(&sandbox, "old/own/seed-1/model"), json!(["p"]));
    run("--out old --force");
    assert_eq!(types_read(&sandbox, "old/own/seed-42/model"), whole);
    assert_says(&run("--out old"), "already finished");

    let paper = "led-vanilla --task probing --set encoder.checkpoint=checkpoints/bart";
    assert_eq!(types_read(&sandbox, paper), json!(["p"]));
}

//! A run records what its scores depend on, and is another run when any of that changes.

use std::fs;

use docstruct::document::{Document, NodeId};
use docstruct::plugin::{InputSettings, Signal};
use docstruct::{DeviceChoice, Overrides, Recipe, Registry, RunOptions};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::sandbox::{Sandbox, assert_says, small_document, tiny};

const RUN: &str = "evidence-inference/seed-7";

#[test]
fn a_run_records_its_sources_protocol_and_losses_and_repeats_exactly() {
    let sandbox = Sandbox::new();
    let run = |out: &str, flags: &str| {
        let output = sandbox.succeeds(&format!(
            "run {} --task evidence-inference --seed 7 --device cpu --out {out} \
             --set tasks.evidence-inference={{pretrain=false,train.steps=1}} {flags}",
            tiny("led-vanilla")
        ));
        (output, sandbox.json(&format!("{out}/{RUN}/manifest.json")))
    };
    let (output, manifest) = run("first", "");
    let (version, libtorch) = (env!("CARGO_PKG_VERSION"), env!("DOCSTRUCT_LIBTORCH_VERSION"));
    assert_eq!(manifest["versions"], json!({ "docstruct": version, "libtorch": libtorch }));
    assert_eq!(manifest["seed"], 7);
    let weights = fs::read(sandbox.path("checkpoints/led/model.safetensors")).unwrap();
    let hash: String = Sha256::digest(weights).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(manifest["identity"]["encoder"]["checkpoint"]["weights"], hash);

    let protocol = "micro F1 of evidence nodes, against the nearest annotator";
    assert_says(manifest["protocol"].as_str().unwrap(), protocol);
    assert_says(&output.stdout, protocol);
    let test = &manifest["inputs"]["test"];
    let predictions = sandbox.json_lines(&format!("first/{RUN}/predictions-test.jsonl"));
    let cut: u64 = predictions.iter().map(|line| line["cut"]["nodes"].as_u64().unwrap()).sum();
    assert!(cut > 0 && test["truncated_nodes"] == cut, "{test}");
    let lost = test["evidence_out_of_reach"].as_u64().unwrap();
    assert!(lost > 0, "{test}");
    assert_says(
        &output.stderr,
        &format!("{lost} of {} evidence nodes out", test["evidence_nodes"]),
    );

    assert_eq!(run("again", "").1, manifest);
    for file in ["model/model.safetensors", "predictions-test.jsonl", "metrics.json"] {
        let bytes = |out| fs::read(sandbox.path(&format!("{out}/{RUN}/{file}"))).unwrap();
        assert!(bytes("first") == bytes("again"), "{file}");
    }

    let (_, fewer) = run("fewer", "--set tasks.evidence-inference.data.limit.test=1");
    let is_same = |split| fewer["identity"]["data"][split] == manifest["identity"]["data"][split];
    assert_eq!(["train", "dev", "test"].map(is_same), [true, true, false]);
}

/// Whether a node's `meta` has `bold`.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Bold {}

impl Signal for Bold {
    fn labels(&self, _: &InputSettings) -> Vec<String> {
        vec!["plain".to_owned(), "bold".to_owned()]
    }

    fn label_of(&self, _: &InputSettings, document: &Document, node: NodeId) -> usize {
        usize::from(document.node(node).meta("bold").is_some())
    }
}

#[test]
fn meta_and_a_plugins_version_count_only_in_runs_that_they_can_change() {
    let sandbox = Sandbox::new();
    let make_bold = |node: usize| {
        let mut document = small_document();
        document["nodes"][node]["meta"] = json!({ "bold": true });
        sandbox.write("data/d.json", document.to_string());
    };
    sandbox.write("data/train.jsonl", r#"{"document": "d.json", "label": "a"}"#);
    sandbox.write(
        "r.toml",
        "encoder = { type = 'led', checkpoint = 'checkpoints/led', max_tokens = 64 }
         [tasks.t]
         type = 'classification'
         labels = ['a', 'b']
         heads.label = 'classifier'
         train = { steps = 1, batch = 1 }
         data = { type = 'jsonl', path = 'data' }",
    );
    // The error of a run with `signal`, or nothing.
    let refusal = |signal: &str, version: &str| {
        let mut registry = Registry::builtin();
        registry.signals.add_versioned::<Bold>("bold", version).unwrap();
        let (mut overrides, mut options) = (Overrides::default(), RunOptions::default());
        overrides.sets.push(format!("infusion.emb=['{signal}']"));
        (options.out, options.device) = (Some(sandbox.path(signal)), DeviceChoice::Cpu);
        let recipe = Recipe::load(&sandbox.path("r.toml"), &overrides, &registry).unwrap();
        let result = docstruct::run(&recipe, &options, &registry, |_| Ok(()));
        result.err().map(|error| error.to_string()).unwrap_or_default()
    };
    make_bold(2);
    assert_eq!([refusal("bold", "1"), refusal("bold", "1"), refusal("depth", "1")], [""; 3]);
    assert_says(&refusal("bold", "2"), "differs in `plugins.signal.bold`;");
    make_bold(7);
    assert_says(&refusal("bold", "1"), "differs in `meta.train`;");
    assert_eq!(refusal("depth", "2"), "");

    // Version 0.1.0 did not hash `meta`, and its run stays finished while the files are older.
    let mut manifest = sandbox.json("bold/t/seed-42/manifest.json");
    manifest.as_object_mut().unwrap().remove("unread_nodes");
    manifest["identity"].as_object_mut().unwrap().remove("meta");
    sandbox.write("bold/t/seed-42/manifest.json", manifest.to_string());
    assert_eq!(refusal("bold", "1"), "");
    std::thread::sleep(std::time::Duration::from_millis(30));
    make_bold(2);
    assert_says(&refusal("bold", "1"), "d.json is newer than the run");
}

//! The recipes and sweeps for ModernBERT and the Llama family, on tiny checkpoints.

use std::fs;

use serde_json::json;

use crate::fault::{Fault, Moment};
use crate::sandbox::{Sandbox, assert_says};

const SHORT: &str = "--device cpu --set tasks.qasper={pretrain.steps=2,train.steps=4,data.limit=3} \
                     --set tasks.evidence-inference={pretrain.steps=1,train.steps=1,data.limit=2} \
                     --set tasks.probing={pretrain.steps=1,fit.epochs=1}";

fn run(recipe: &str, checkpoint: &str, flags: &str) -> String {
    let encoder = format!("encoder={{checkpoint='checkpoints/{checkpoint}',max_tokens=640}}");
    format!("run {recipe} --profile quick --set {encoder} {SHORT} {flags}")
}

#[test]
fn both_families_pretrain_and_learn_the_papers_tasks_and_are_probed() {
    let sandbox = Sandbox::new();
    let section = "## Data\n\nOne.\n\nTwo.\n\n### Test\n\nThree.\n\nFour.\n\nFive.\n\n".repeat(3);
    (0..10).for_each(|note| {
        sandbox.write(&format!("notes/{note}.md"), format!("# Note {note}\n\n{section}"))
    });
    for (family, checkpoint) in [("modernbert", "modernbert"), ("llama", "qwen2")] {
        let recipe = format!("{family}-emb-depth-tok-type");
        let flags = format!("--out {family} --task qasper --task evidence-inference");
        sandbox.succeeds(&run(&recipe, checkpoint, &flags));
        let log = sandbox.json_lines(&format!("{family}/qasper/seed-42/log.jsonl"));
        let steps =
            |stage| log.iter().filter(|it| it["stage"] == stage && it["loss"].is_f64()).count();
        assert_eq!([steps("pretrain"), steps("train")], [2, 4]);
        let scores = sandbox.json(&format!("{family}/evidence-inference/seed-42/metrics.json"));
        assert!(scores["test"]["classification_f1"].is_f64());

        let flags = format!(
            "--profile control-atomic --set tasks.probing.data.path=notes --out {family}-atomic"
        );
        let encoder = format!("encoder={{checkpoint='checkpoints/{checkpoint}',max_tokens=640}}");
        sandbox.succeeds(&format!("run {family}-vanilla --profile quick --set {encoder} {flags}"));
        let scores = sandbox.json(&format!("{family}-atomic/probing/seed-42/metrics.json"));
        assert_eq!(scores["test"].as_object().unwrap().len(), 7);
    }
}

#[test]
fn a_killed_lora_run_ends_with_the_same_bytes() {
    let flags = "--task qasper --out out --set runtime.save_minutes=0 --set lora.dropout=0.1";
    let command = run("llama-emb-depth-tok-type", "qwen3", flags);
    let [undisturbed, killed] = [None, Some(("train", 3))].map(|moment| {
        let sandbox = Sandbox::new();
        for (stage, step) in moment.into_iter().flat_map(|last| [("pretrain", 2), last]) {
            sandbox.suffers(Fault::Signal(libc::SIGKILL), &Moment::logging(stage, step), &command);
        }
        let stderr = sandbox.succeeds(&command).stderr;
        assert_eq!(stderr.contains("continuing from step 2"), moment.is_some(), "{stderr}");
        ["model/model.safetensors", "predictions-test.jsonl"]
            .map(|file| fs::read(sandbox.path(&format!("out/qasper/seed-42/{file}"))).unwrap())
    });
    assert!(undisturbed == killed);
}

#[test]
fn a_causal_model_reads_what_a_modernbert_reranker_selects() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "pick.toml",
        "extends = 'minilm-tree'
         encoder = { type = 'modernbert', checkpoint = 'checkpoints/modernbert-ranker', max_tokens = 64, learns = 'nothing' }",
    );
    sandbox.write(
        "read.toml",
        "extends = 'select-read'
         select.recipe = 'pick.toml'
         [profile.quick]
         encoder = { type = 'llama', checkpoint = 'checkpoints/qwen3', max_tokens = 640, learns = 'nothing' }",
    );
    sandbox.succeeds("run read.toml --profile quick --device cpu --out out");
    for (task, metric) in [
        ("qasper", "answer_f1"),
        ("evidence-inference", "classification_f1"),
        ("conditionalqa", "answer_f1"),
    ] {
        let scores = &sandbox.json(&format!("out/{task}/seed-42/metrics.json"))["dev"];
        assert!(scores[metric].is_f64() && scores["evidence_f1"].is_f64(), "{scores}");
    }
}

#[test]
fn each_sweep_has_the_ten_rows_and_the_three_controls() {
    let sandbox = Sandbox::new();
    for family in ["modernbert", "llama"] {
        let plan = sandbox.succeeds(&format!("sweep {family} --dry-run")).stdout;
        // With three seeds, the rows have three tasks and the controls one.
        assert_says(&plan, "99 runs");
    }
}

#[test]
fn a_later_layers_steps_or_epochs_replace_the_other() {
    let sandbox = Sandbox::new();
    let length = |flags: &str| {
        let recipe = sandbox.succeeds(&format!("check --json llama-vanilla {flags}")).json();
        let stage = &recipe["tasks"]["qasper"]["train"];
        json!([stage["steps"], stage["epochs"], stage["validate_every"]])
    };
    assert_eq!(length(""), json!([null, 3.0, null]));
    assert_eq!(length("--profile quick"), json!([12, null, 500]));
    assert_eq!(
        length("--profile quick --set tasks.qasper.train.epochs=0.5"),
        json!([null, 0.5, null])
    );
    let both = "check llama-vanilla --set tasks.qasper.train={steps=1,epochs=1}";
    assert_says(&sandbox.fails(2, both), "both `steps` and `epochs`");
}

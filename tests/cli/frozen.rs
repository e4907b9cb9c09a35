//! A frozen encoder, and its cache of states.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use walkdir::WalkDir;

use crate::fault::{Fault, Moment, PARTIAL};
use crate::sandbox::{DAMAGES, Sandbox, assert_says, small_document};
use crate::sweeps::result;

const RECIPE: &str = r#"
encoder = { type = "led", checkpoint = "checkpoints/led", max_tokens = 64, learns = "nothing" }
input.scope = "section"
optimizer.lr = 0.01
graph.sections = {}

[tasks.t]
type = "qasper"
data = { type = "qasper", path = "sample/qasper", limit = 2 }
heads.evidence = { type = "node-classifier", at_least = 3, reads = ["tokens", "sections"] }
train = { steps = 3, batch = 2 }
"#;
const RUN: &str = "run r.toml --device cpu";
const GENERATOR: &str = "--set tasks.t.heads.answer={type='generator',max_tokens=4}";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("r.toml", RECIPE);
    sandbox
}

fn state_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let all = WalkDir::new(sandbox.path("cache")).into_iter().flatten().map(|it| it.into_path());
    all.filter(|path| path.extension().is_some_and(|end| end == "safetensors")).collect()
}

/// How many inputs a run encoded, by its log.
fn encoded(sandbox: &Sandbox, run: &str) -> u64 {
    let log = sandbox.json_lines(&format!("{run}/log.jsonl"));
    log.iter().find(|line| line["stage"] == "encode").unwrap()["inputs"].as_u64().unwrap()
}

#[test]
fn later_seeds_and_recipes_encode_nothing_and_the_cache_changes_no_result() {
    let sandbox = sandbox();
    let run = |out: &str, flags: &str| {
        sandbox.succeeds(&format!("{RUN} --out {out} --seed 1 {flags}"));
        encoded(&sandbox, &format!("{out}/t/seed-1"))
    };
    let inputs = run("first", "--seed 2");
    assert!(inputs > 0 && state_files(&sandbox).len() as u64 == inputs);
    assert_eq!(encoded(&sandbox, "first/t/seed-2"), 0);
    let untrained = "--set encoder.learns=all --set tasks.t.train=false --set graph.sections=false \
                     --set tasks.t.heads.evidence.reads=['tokens']";
    assert_eq!(run("untrained", untrained), 0);
    for (out, other) in [("bf16", "runtime.precision=bf16"), ("random", "encoder.randomize={}")] {
        assert_eq!(run(out, &format!("--set {other}")), inputs);
    }

    assert_says(&sandbox.succeeds("cache list").stdout, "r/t");
    sandbox.succeeds("cache clear states");
    sandbox.succeeds("evaluate first/t/seed-2/model --device cpu --split test --predictions p");
    let evidence = |file: &str| {
        sandbox.json_lines(file).iter().map(|line| line["evidence"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(evidence("p"), evidence("first/t/seed-2/predictions-test.jsonl"));
    sandbox.write("d.json", small_document().to_string());
    sandbox.succeeds("predict first/t/seed-2/model d.json --question Why? --device cpu");
    assert!(state_files(&sandbox).is_empty());

    sandbox.succeeds(&format!("{RUN} --out cold --seed 2"));
    assert!(result(&sandbox, "cold/t/seed-2") == result(&sandbox, "first/t/seed-2"));
    assert!(result(&sandbox, "first/t/seed-1").1 != result(&sandbox, "first/t/seed-2").1);
}

#[test]
fn every_tokens_state_is_kept_only_for_a_head_that_reads_it() {
    let sandbox = sandbox();
    sandbox.succeeds(&format!("{RUN} --out answers {GENERATOR}"));
    let inputs = encoded(&sandbox, "answers/t/seed-42") as usize;
    let sizes = state_files(&sandbox).into_iter().map(|path| {
        (path.to_string_lossy().ends_with(".tokens.safetensors"), path.metadata().unwrap().len())
    });
    let (whole, anchors): (Vec<_>, Vec<_>) = sizes.partition(|(is_whole, _)| *is_whole);
    assert_eq!([whole.len(), anchors.len()], [inputs; 2]);
    let [whole, anchors] = [whole, anchors].map(|all| all.iter().map(|it| it.1).sum::<u64>());
    assert!(whole > 3 * anchors, "{whole} {anchors}");
}

#[test]
fn a_killed_pass_continues_in_two_processes_at_once_and_damage_is_found() {
    let sandbox = sandbox();
    let third_file = Moment::writing(format!("states-*/*/{PARTIAL}"), "checksums").nth(3);
    sandbox.suffers(Fault::Signal(libc::SIGKILL), &third_file, &format!("{RUN} --out a"));
    assert_eq!(state_files(&sandbox).len(), 2);
    let jobs = ["a", "b"].map(|out| {
        let mut command = sandbox.command(&format!("{RUN} --out {out}"));
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    });
    assert!(jobs.map(|mut job| job.wait().unwrap().success()) == [true; 2]);
    let files = state_files(&sandbox);
    let encoded = encoded(&sandbox, "a/t/seed-42") + encoded(&sandbox, "b/t/seed-42");
    assert_eq!(encoded as usize, files.len() - 2);
    assert!(result(&sandbox, "a/t/seed-42") == result(&sandbox, "b/t/seed-42"));
    assert!(sandbox.leftovers().is_empty());

    for (damage, cause) in DAMAGES {
        let wholes: Vec<_> =
            files.iter().map(|it| damage(&sandbox, it.to_str().unwrap())).collect();
        let error = sandbox.fails(1, &format!("{RUN} --out c"));
        assert_says(&error, cause);
        assert_says(&error, "delete it to encode its input again");
        files.iter().zip(wholes).for_each(|(file, whole)| fs::write(file, whole).unwrap());
    }
}

#[test]
fn what_needs_a_gradient_in_the_encoder_is_refused_unless_the_checkpoint_has_learnt_it() {
    let sandbox = sandbox();
    let infusion = "--set infusion={emb=['depth'],tok=['type']}";
    let error = sandbox.fails(
        2,
        &format!("check r.toml {infusion} --set input.markers=true --set tasks.t.pretrain.steps=1"),
    );
    for key in ["infusion.emb", "infusion.tok", "input.markers"] {
        assert_says(&error, &format!("`{key}` adds embeddings that would stay random"));
    }
    assert_says(&error, "cannot change the encoder, and so takes no `pretrain`");
    let bare = "--set graph.sections=false --set tasks.t.heads.evidence=false";
    assert_says(&sandbox.fails(2, &format!("{RUN} {bare} {GENERATOR}")), "has nothing to train");
    let quantised = "check r.toml --set runtime.precision=int8";
    sandbox.succeeds(quantised);
    let error = sandbox.fails(2, &format!("{quantised} --set encoder.learns=all"));
    assert_says(&error, "int8 has no gradients, but task `t` trains the encoder");
    assert!(!sandbox.path("runs").exists());

    sandbox.succeeds(&format!("{RUN} {infusion} --set encoder.learns=all --out base"));
    let further =
        format!("{RUN} {infusion} --set encoder.checkpoint=base/t/seed-42/model --seed 1 --seed 2");
    sandbox.succeeds(&further);
    assert_eq!(encoded(&sandbox, "runs/r/t/seed-2"), 0);
    let error = sandbox.fails(2, &format!("{further} --set infusion.tok=['sep'] --out other"));
    assert_says(&error, "which would stay random");
}

#[test]
fn a_recipe_that_needs_no_training_predicts_as_its_runs_model_does() {
    let sandbox = sandbox();
    sandbox.write("d.json", small_document().to_string());
    let predict =
        |model: &str| format!("predict {model} d.json --question Why? --json --device cpu");
    let untrained = "r.toml --set tasks.t.train=false";
    assert_says(&sandbox.fails(2, &predict("r.toml")), "task `t` of `r` needs training");
    assert_says(&sandbox.fails(2, &predict(untrained)), "has no weights for `graph.sections.");
    assert_says(&sandbox.fails(2, &predict("led-vanila")), "did you mean `led-vanilla`?");

    let reader = format!(
        "{untrained} --set graph.sections=false --set tasks.t.heads.evidence=false {GENERATOR}"
    );
    let answer = sandbox.succeeds(&predict(&reader)).json();
    assert!(state_files(&sandbox).is_empty());
    sandbox.succeeds(&format!("run {reader} --device cpu"));
    assert_eq!(sandbox.succeeds(&predict("runs/r/t/seed-42/model")).json(), answer);
    let tokens = format!("{reader} --set encoder.learns=all --set infusion.tok=['sep']");
    assert_says(&sandbox.fails(2, &predict(&tokens)), "has no weights for `<");
    assert_says(&sandbox.fails(2, &predict("runs/r/t/seed-42/model --task t")), "apply to recipes");
}

//! What users read for each kind of mistake in a recipe.

use insta::assert_snapshot;

use crate::sandbox::Sandbox;

fn errors_in(files: &[(&str, &str)], arguments: &str) -> String {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, text)| sandbox.write(name, text));
    sandbox.fails(2, arguments)
}

/// For a recipe that extends `led-vanilla` by `text`.
fn errors(text: &str) -> String {
    errors_in(&[("own.toml", &format!("extends = \"led-vanilla\"\n{text}"))], "check own.toml")
}

#[test]
fn unknown_keys() {
    assert_snapshot!(errors(
        "[optimiser]\nlr = 1\n[tasks.qasper]\ntrain.batch_size = 4\nheads.answer.beam = 2\ninput.colour = 1"
    ));
}

#[test]
fn unknown_components() {
    assert_snapshot!(errors(
        "encoder = \"gpt\"\ninfusion.emb = [\"dept\"]\n[tasks.qasper]\nheads.answer = { type = \"generater\", weight = -1 }"
    ));
}

#[test]
fn wrong_types() {
    assert_snapshot!(errors(
        "seeds = 42\ninfusion.tok = \"type\"\noptimizer.lr = \"1e-4\"\nruntime.precision = \"fp16\"\ntasks.qasper.train.steps = 1.5\ntasks.qasper.pretrain = true"
    ));
}

#[test]
fn bad_ranges() {
    assert_snapshot!(errors(
        "seeds = [1, 1]\nencoder.window = 7\noptimizer = { lr = 0, eps = nan, betas = [0.9, 1] }\n[tasks.qasper]\ntrain.steps = 0\nheads.evidence.class_weights = [1]"
    ));
}

#[test]
fn missing_keys() {
    assert_snapshot!(errors(
        "[tasks.mine]\ntype = \"qasper\"\ndata = \"qasper\"\n[tasks.qaspr]\ntrain.steps = 1"
    ));
}

#[test]
fn parts_that_cannot_combine() {
    let text = "infusion.tok = [\"sep\", \"sep\"]
input = { evidence = [\"list\"], aliases = { table = \"para\" } }
[tasks.qasper]
data = { type = \"evidence-inference\", path = \"data\" }
heads.answer = \"classifier\"
heads.answers = \"generator\"
train.step = 3
[tasks.evidence-inference]
pretrain = false
train = false
baselines.label = \"bm25\"";
    assert_snapshot!(errors(text));
}

#[test]
fn nothing_to_run() {
    assert_snapshot!(errors(
        "encoder = false\ntasks.qasper.heads = false\ntasks.evidence_inference = false"
    ));
}

#[test]
fn an_inherited_mistake_points_at_the_parent() {
    let files = [
        ("base/parent.toml", "extends = \"led-vanilla\"\n[infusion]\nemb = [\"dept\"]"),
        ("child.toml", "extends = \"base/parent.toml\""),
    ];
    assert_snapshot!(errors_in(&files, "run child.toml"));
}

#[test]
fn a_cycle_and_a_missing_parent_hide_no_other_mistake() {
    let files = [
        ("a.toml", "extends = [\"b.toml\", \"led-vanila\"]\nseed = 1"),
        ("b.toml", "extends = \"./a.toml\""),
    ];
    assert_snapshot!(errors_in(&files, "check a.toml"));
}

#[test]
fn broken_toml() {
    assert_snapshot!(errors("[encoder]\ncheckpoint = facebook/bart-base"));
}

#[test]
fn a_mistake_in_an_unused_profile() {
    assert_snapshot!(errors("[profile.big]\nencoder.max_token = 1024"));
}

#[test]
fn mistakes_in_flags() {
    let flags = "--profile quik --set optimizer.lrr=1 --set seeds --set infusion.emb=[depth] --set runtime.activation_checkpointing=True";
    assert_snapshot!(errors_in(&[], &format!("check led-vanilla {flags}")));
}

#[test]
fn unknown_names_on_the_command_line() {
    let commands = [
        "run led-vanila",
        "run led-vanilla --task qaspar",
        "run led-vanilla --set encoder.checkpoint=./nowhere",
        "score squad --gold a --predictions b",
    ];
    assert_snapshot!(commands.map(|command| errors_in(&[], command)).concat());
}

#[test]
fn probing_mixed_with_other_tasks() {
    let text = "[tasks]\nqasper.probes = [\"sibling\"]\n[tasks.probing]\nprobes = [\"position\", \"position\"]\ninput.scope = \"node\"\ntrain.steps = 5";
    assert_snapshot!(errors(text));
}

#[test]
fn graph_modules_that_cannot_work() {
    let errors = |text: &str| {
        errors_in(&[("own.toml", &format!("extends = \"sdhg\"\n{text}"))], "check own.toml")
    };
    assert_snapshot!(
        [
            "graph.discourse = false",
            "tasks.conditionalqa.heads.answer.reads = [\"tokens\", \"discourse\"]",
            "graph.discourse.reads = [\"sections\"]",
            "graph.discourse.parser.recipe = \"rst-parsers\"\ngraph.section.layers = 1",
            "graph.discourse = { relation = \"elaborate\", parser = \"rule\" }",
        ]
        .map(errors)
        .join("\n")
    );
}

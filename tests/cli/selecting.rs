//! Models that read only the nodes that a selector chose.

use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::fault::{Fault, Moment};
use crate::folds::{ids, predictions};
use crate::sandbox::{Sandbox, assert_says};

const RUN: &str = "runs/read/own/seed-42";
const MODEL: &str = "runs/read/own/seed-42/model";

/// Twelve notes with four paragraphs each. Those in `moved` have other gold evidence.
fn notes(moved: &[usize]) -> String {
    let line = |number: usize| {
        let text = format!(
            "# Note\n\n## Data\n\nIt is {number}.\n\nWe train.\n\n## Test\n\nA list.\n\nThe end."
        );
        let evidence = if moved.contains(&number) { "We train" } else { "The end" };
        let label = ["a", "b"][number % 2];
        json!({ "id": number, "text": text, "question": "Which list?", "label": label, "evidence": evidence })
    };
    (0..12).map(line).join("\n")
}

/// A selector `pick.toml` for another task and other data, and `read.toml`, which uses it.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("all.jsonl", notes(&[]));
    sandbox.write(
        "pick.toml",
        "encoder = { type = 'led', checkpoint = 'checkpoints/led', max_tokens = 64 }
         optimizer.lr = 0.01
         [tasks.other]
         type = 'evidence-selection'
         heads.evidence = { type = 'node-classifier', class_weights = 'balanced' }
         train = { steps = 2, batch = 6 }
         data = { type = 'jsonl', path = 'missing.jsonl' }",
    );
    sandbox.write(
        "read.toml",
        "encoder = { type = 't5', checkpoint = 'checkpoints/t5', max_tokens = 64 }
         select = { recipe = 'pick.toml', top = 1 }
         [tasks.own]
         type = 'classification'
         labels = ['a', 'b']
         select.top = 2
         heads.label = 'classifier'
         train = { steps = 2, batch = 1 }
         data = { type = 'jsonl', path = 'all.jsonl', resplit = {} }",
    );
    sandbox
}

fn texts(record: &Value) -> Vec<&str> {
    record["evidence"].as_array().unwrap().iter().map(|it| it["text"].as_str().unwrap()).collect()
}

#[test]
fn the_model_reads_the_selectors_best_nodes_and_carries_the_selector() {
    let sandbox = project();
    let selecting = Moment::nth_write(2, "selecting/train.jsonl");
    sandbox.suffers(Fault::Signal(libc::SIGKILL), &selecting, "run read.toml");
    let log = sandbox.succeeds("run read.toml").stderr;
    assert!(log.contains("pick: reusing") && log.contains("select train: continuing"), "{log}");
    assert!(!sandbox.path(&format!("{RUN}/selecting")).exists());
    fs::remove_dir_all(sandbox.path("cache")).unwrap();
    fs::remove_file(sandbox.path("pick.toml")).unwrap();

    let stored = predictions(&sandbox, RUN, "test");
    let scores = sandbox.succeeds(&format!("evaluate {MODEL} --split test --predictions p")).json();
    assert_eq!(scores["test"], sandbox.json(&format!("{RUN}/metrics.json"))["test"]);
    assert!(scores["test"]["evidence_f1"].is_number());
    for (run, evaluated) in stored.iter().zip_eq(sandbox.json_lines("p")) {
        assert_eq!(texts(run).len(), 2);
        assert_eq!(
            [&run["evidence"], &run["probabilities"]],
            [&evaluated["evidence"], &evaluated["probabilities"]]
        );
    }

    sandbox.write(
        "note.md",
        "# Note\n\n## Data\n\nIt is.\n\nWe train.\n\n## Test\n\nA list.\n\nThe end.",
    );
    let predict = |model: &str, flags: &str| {
        sandbox.succeeds(&format!("predict {model} note.md --question Why? --json {flags}")).json()
    };
    let (plain, more) = (predict(MODEL, ""), predict(MODEL, "--top 4"));
    assert_eq!(plain["evidence"], predict(&format!("{MODEL}/selector"), "--top 2")["evidence"]);
    assert_eq!((texts(&more).len(), &more["probabilities"]), (4, &plain["probabilities"]));

    let input = sandbox.succeeds(&format!("inspect {MODEL} note.md --question Why? --json")).json();
    let read = input["nodes"].as_array().unwrap().iter().map(|it| &it["node"]).collect_vec();
    let evidence = plain["evidence"].as_array().unwrap();
    let headings = evidence.iter().map(|it| &it["heading_path"]).unique().count();
    assert!(evidence.iter().all(|it| read.contains(&&it["node"])), "{read:?}");
    assert_eq!(read.len(), 1 + headings + 2);

    // The reader is not trained, so only the selector has seen examples.
    let given = format!(
        "run read.toml --out given --set select={{recipe=false,model='{MODEL}/selector',shortlist=2}} \
         --set tasks.own.train=false --set tasks.own.data.resplit={{train=0,dev=0}}"
    );
    assert_says(&sandbox.succeeds(&given).stderr, "left out 7 test examples");
    for record in predictions(&sandbox, "given/own/seed-42", "test") {
        let texts = texts(&record).into_iter().sorted().collect_vec();
        assert!(texts[0] == "A list." && texts[1].starts_with("It is"), "{texts:?}");
    }
    let all = sandbox.succeeds("evaluate given/own/seed-42/model --data all.jsonl").json();
    assert_eq!(all["training_examples_left_out"]["test"], 7);
}

#[test]
fn no_folds_selector_has_seen_its_fold_or_its_dev_part() {
    let sandbox = project();
    let recipe = sandbox.read("read.toml").replace("resplit = {}", "folds = 3");
    sandbox.write("read.toml", recipe.replace("train = { steps = 2, batch = 1 }", ""));
    sandbox.succeeds("run read.toml");
    let of_fold = |run: &str, fold: usize, split| {
        assert!(!sandbox.path(&format!("{run}/folds/fold-{fold}/selecting")).exists());
        predictions(&sandbox, &format!("{run}/folds/fold-{fold}"), split)
    };
    let held_out = [ids(&of_fold(RUN, 1, "test")), ids(&of_fold(RUN, 1, "dev"))].concat();
    assert_eq!(held_out.len(), 6);
    sandbox.write("all.jsonl", notes(&held_out));
    sandbox.succeeds("run read.toml --out moved");
    let selected = |run, fold| {
        of_fold(run, fold, "test").iter().map(|it| it["evidence"].clone()).collect_vec()
    };
    let is_same = |fold| selected(RUN, fold) == selected("moved/own/seed-42", fold);
    assert_eq!([1, 2, 3].map(is_same), [true, false, false]);
    assert_says(&sandbox.fails(2, &format!("evaluate {MODEL}")), "trained on every test example");
}

#[test]
fn sdhg_reads_selected_sections_in_a_sweep() {
    let sandbox = project();
    sandbox.write(
        "sweep.toml",
        "recipes = ['sdhg']
         profile = 'quick'
         [set]
         encoder.checkpoint = 'checkpoints/t5'
         graph.discourse.parser = 'rules'
         select = { recipe = 'pick.toml', top = 2, shortlist = 3, set = ['encoder.max_tokens=512'] }
         tasks.conditionalqa = { train.steps = 1, data.limit = 2, heads.answer.max_tokens = 4 }",
    );
    sandbox.succeeds("sweep sweep.toml --out out");
    let records = predictions(&sandbox, "out/sdhg@quick/conditionalqa/seed-42", "dev");
    assert!(records.iter().all(|it| texts(it).len() == 2 && it["answers"].is_array()));
}

#[test]
fn select_says_what_it_lacks() {
    let sandbox = project();
    for (set, message) in [
        ("select.recipe=false", "has no selector"),
        ("select.shortlist=1", "shorter than `top` = 2"),
        ("tasks.own.heads={label=false,evidence='node-classifier'}", "nothing to predict"),
        ("select.recipe=fid", "the selector `fid`: it has no head `evidence`"),
        ("select.recipe=read.toml", "it has no head `evidence`"),
        ("select.task=typo", "no task `typo`"),
    ] {
        assert_says(&sandbox.fails(2, &format!("run read.toml --dry-run --set {set}")), message);
    }
    sandbox.write("all.jsonl", notes(&[]).replace(r#","evidence":"The end""#, ""));
    assert_says(&sandbox.fails(2, "run read.toml"), "has evidence to train the selector");
}

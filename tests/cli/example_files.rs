//! Examples as people and their tools save them: which files count, and what they score.

use std::os::unix::fs::symlink;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, project};

/// In each project of `examples/`, the majority baseline predicts the one training answer.
fn with_examples() -> Sandbox {
    let sandbox = Sandbox::new();
    symlink(project("tests/fixtures/examples"), sandbox.path("examples")).unwrap();
    sandbox
}

#[test]
fn each_form_of_examples_gives_its_score() {
    let sandbox = with_examples();
    let answers = |em: f64, f1: f64| json!({ "answer_em": em, "answer_f1": f1 });
    let labels = json!({ "classification_f1": 1.0, "accuracy": 1.0 });
    let conditions =
        json!({ "answer_em": 1.0, "answer_f1": 1.0, "conditional_em": 1.0, "conditional_f1": 1.0 });
    for (name, task, split, expected) in [
        ("decimal-point", "t", "test", answers(0.0, 0.5)),
        ("minus-sign", "t", "test", answers(0.0, 0.5)),
        ("unicode-minus", "t", "test", answers(1.0, 1.0)),
        ("chinese-f1", "t", "test", answers(0.0, 0.8)),
        ("squad-json", "t", "test", answers(0.0, 0.0)),
        ("context-column", "t", "test", answers(0.0, 0.0)),
        ("answer-extra-keys", "t", "test", answers(0.0, 0.0)),
        ("float-labels", "t", "test", labels.clone()),
        ("number-labels", "t", "test", labels.clone()),
        ("label-list", "t", "test", labels),
        ("columnwise-conditions", "q", "dev", conditions),
        ("qasper-columns", "q", "dev", json!({ "answer_f1": 1.0 })),
        ("gzip-dev", "q", "dev", answers(1.0, 1.0)),
    ] {
        let log = sandbox.succeeds(&format!("run examples/{name}/recipe.toml --out {name}")).stderr;
        let scores = sandbox.json(&format!("{name}/{task}/seed-42/metrics.json"));
        assert_eq!(scores[split], expected, "{name}");
        if name == "answer-extra-keys" {
            for key in ["answer_id", "answer_end", "answer_category"] {
                assert_says(&log, &format!("an answer's `{key}` is not read"));
            }
        }
    }
    let lone = "run examples/squad-json/recipe.toml --set tasks.t.data.path=examples/squad-json/train.json";
    assert_says(&sandbox.succeeds(lone).stderr, "train 1 example on 1 document");
}

#[test]
fn what_python_left_in_a_file_is_named_at_its_line() {
    let sandbox = with_examples();
    for (name, place, cause) in [
        ("stringified-list", "train.jsonl:1: `answers`", "a list that was turned into a string"),
        ("nan-cell", "train.jsonl:2: ", "JSON has no `NaN`; write `null`"),
    ] {
        let error = sandbox.fails(2, &format!("run examples/{name}/recipe.toml"));
        assert_says(&error, place);
        assert_says(&error, cause);
    }
}

/// A project that sorts texts into `a`, `b` and `c` by the majority label.
fn sorting(data: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let task = "type = 'classification'\nlabels = ['a', 'b', 'c']\nbaselines.label = 'majority'";
    sandbox.write("r.toml", format!("[tasks.t]\n{task}\ndata = {{ type = 'jsonl', {data} }}"));
    sandbox
}

/// A line for each label, with a text of its own.
fn labelled(prefix: &str, labels: &str) -> String {
    let line = |(number, label)| json!({ "text": format!("{prefix} {number}"), "label": label });
    labels.chars().enumerate().map(line).join("\n")
}

fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        builder.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

const RUN: &str = "run r.toml --out out";

fn sizes(sandbox: &Sandbox) -> Value {
    sandbox.json("out/t/seed-42/manifest.json")["data"]["examples"].take()
}

#[test]
fn macro_f1_is_over_the_labels_that_occur_or_are_predicted() {
    let sandbox = sorting("path = '.'");
    sandbox.write("train.jsonl", labelled("train", "aab"));
    sandbox.write("dev.jsonl", labelled("dev", "aac"));
    sandbox.write("test.jsonl", labelled("test", "aa"));
    sandbox.succeeds(RUN);
    // As scikit-learn's `f1_score(average="macro")`: on dev, `a` has 0.8 and `c` has 0.
    let scores = sandbox.json("out/t/seed-42/metrics.json");
    assert_eq!(
        [&scores["dev"]["classification_f1"], &scores["test"]["classification_f1"]],
        [0.4, 1.0]
    );
    let tallies = sandbox.json("out/t/seed-42/tallies.json");
    let by_document = tallies["dev"].as_object().unwrap().values();
    let (hit, miss) = (json!([[2.0, 2.0], [0.0, 0.0]]), json!([[0.0, 1.0], [0.0, 1.0]]));
    assert!(by_document.map(|tally| &tally["classification_f1"]).eq([&hit, &hit, &miss]));
}

#[test]
fn nothing_else_in_the_projects_folder_is_opened_and_an_archive_may_have_a_top_folder() {
    let (train, test) = (labelled("train", "ab"), labelled("test", "a"));
    let sandbox = sorting("path = '.'");
    sandbox.write("train.jsonl", &train);
    sandbox.write("old/test.jsonl", &test);
    sandbox.write("lost+found/dev.jsonl", &test);
    sandbox.write("backup.tar", archive(&[("test.jsonl", &test)]));
    sandbox.write("broken.tgz", "no archive");
    symlink(".", sandbox.path("loop")).unwrap();
    let log = sandbox.succeeds(RUN).stderr;
    assert!(!log.contains("passing over") && !sandbox.path("cache/data").exists(), "{log}");
    assert_eq!(sizes(&sandbox), json!({ "train": 2 }));

    for top in ["", "data/"] {
        let names =
            ["train.jsonl", "test.jsonl", "old/dev.jsonl"].map(|name| format!("{top}{name}"));
        sandbox.write(
            "in/d.tar",
            archive(&[(&names[0], &train), (&names[1], &test), (&names[2], &test)]),
        );
        for path in ["in/d.tar", "in"] {
            sandbox.succeeds(&format!("{RUN} --force --set tasks.t.data.path={path}"));
            assert_eq!(sizes(&sandbox), json!({ "train": 2, "test": 1 }));
        }
    }
}

#[test]
fn a_stray_copy_is_no_split_of_a_published_data_set() {
    let sandbox = Sandbox::new();
    for (split, folder) in [("train", "q"), ("dev", "q"), ("test", "q/old")] {
        let name = format!("qasper-{split}-v0.3.json");
        sandbox.write(&format!("{folder}/{name}"), sandbox.read(&format!("sample/qasper/{name}")));
    }
    symlink(".", sandbox.path("q/loop")).unwrap();
    let command = "run baseline-majority --task qasper --dry-run --set tasks.qasper.data.path=q";
    assert_says(&sandbox.succeeds(command).stderr, "no test split");
}

/// The manifests in `tests/fixtures/begun` are of version 0.1.0, on the files that this writes.
fn released_run(name: &str, data: &str, test: &str) -> Sandbox {
    let sandbox = sorting(data);
    sandbox.write("train.jsonl", labelled("train", &("a".repeat(4) + &"b".repeat(36))));
    sandbox.write("test.jsonl", test);
    let manifest = std::fs::read(project(&format!("tests/fixtures/begun/{name}.json"))).unwrap();
    sandbox.write("out/t/seed-42/manifest.json", manifest);
    sandbox
}

#[test]
fn limit_is_a_sample_but_a_released_run_keeps_its_first_examples() {
    let sandbox = released_run("limit", "path = '.', limit = 4", &labelled("test", "a"));
    let accuracy = |flags: &str, seed: u64| {
        sandbox.succeeds(&format!("{RUN} --seed {seed} {flags}"));
        sandbox.json(&format!("out/t/seed-{seed}/metrics.json"))["test"]["accuracy"].take()
    };
    // The first four training examples are `a`, and nearly all others `b`.
    assert_eq!([accuracy("", 42), accuracy("", 42), accuracy("", 1)], [1.0; 3]);
    assert_says(&sandbox.succeeds(&format!("{RUN} --dry-run")).stdout, "(holds a finished run)");
    assert_eq!(accuracy("--force", 42), 0.0);
}

#[test]
fn a_released_run_continues_without_the_test_examples_that_it_trains_on() {
    let test = labelled("train", "a") + "\n" + &labelled("test", "b");
    let sandbox = released_run("leak", "path = '.'", &test);
    let begun = sandbox.read("out/t/seed-42/manifest.json");
    sandbox.succeeds(RUN);
    assert_eq!(sandbox.json("out/t/seed-42/metrics.json")["test"]["accuracy"], 1.0);
    assert_says(&sandbox.succeeds(RUN).stderr, "already finished");

    // Had it been finished, with the majority label for both, its scores would be wrong.
    let records = [1, 2].map(|line| {
        let mut record = sandbox.json("out/t/seed-42/predictions-test.jsonl");
        record["id"] = format!("test.jsonl:{line}").into();
        record
    });
    let mut scores = sandbox.json("out/t/seed-42/metrics.json");
    scores["test"] = json!({ "classification_f1": 2.0 / 9.0, "accuracy": 0.5 });
    sandbox.write("out/t/seed-42/manifest.json", &begun);
    sandbox.write("out/t/seed-42/metrics.json", scores.to_string());
    sandbox.write("out/t/seed-42/predictions-test.jsonl", records.iter().join("\n"));
    assert_says(&sandbox.succeeds(RUN).stderr, "scored its stored predictions again");
    let scores = sandbox.json("out/t/seed-42/metrics.json");
    assert_eq!(scores["test"], json!({ "classification_f1": 1.0, "accuracy": 1.0 }));
    assert!(!sandbox.succeeds(RUN).stderr.contains("stored predictions"));

    sandbox.write("out/t/seed-42/manifest.json", begun);
    std::fs::remove_file(sandbox.path("out/t/seed-42/predictions-test.jsonl")).unwrap();
    assert_says(&sandbox.fails(2, RUN), "was scored on test examples that are also in train");
}

#[test]
fn a_released_sweep_with_a_limit_stays_finished_and_run_scores_it_again() {
    let sandbox = released_run("limit", "path = '.', limit = 4", &labelled("test", "a"));
    let begun = sandbox.read("out/t/seed-42/manifest.json");
    sandbox.write("swept/r/t/seed-42/manifest.json", &begun);
    sandbox.write("s.toml", "recipes = ['r.toml']");
    let sweep = "sweep s.toml --out swept";
    sandbox.succeeds(sweep);
    let plan = || sandbox.succeeds(&format!("{sweep} --dry-run")).stdout;
    assert_says(&plan(), "finished  r/t/seed-42");

    sandbox.write("swept/r/t/seed-42/manifest.json", begun);
    assert_says(&plan(), "(scored by an earlier release");
    sandbox.succeeds("run r.toml --out swept/r");
    assert!(!plan().contains("earlier release"));
    assert_says(&plan(), "finished  r/t/seed-42  test classification_f1 1.0000");
}

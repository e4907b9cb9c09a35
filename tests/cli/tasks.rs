//! Node labels, summaries, several labels and numbers: from each starter to `predict` and `evaluate`.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, project};

const BERT: &str = "--set encoder.checkpoint=checkpoints/bert --set encoder.max_tokens=60";

/// Runs a starter's recipe with `flags`, and its baseline. Returns the model's test scores.
fn started(starter: &str, task: &str, flags: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    sandbox.succeeds(&format!("init --task {starter}"));
    sandbox.succeeds(&format!("run recipe.toml {flags}"));
    sandbox.succeeds("run recipe.toml --profile baseline");
    let run = format!("runs/recipe/{task}/seed-42");
    let scores = sandbox.json(&format!("{run}/metrics.json"))["test"].take();
    assert_eq!(sandbox.succeeds(&format!("evaluate {run}/model")).json()["test"], scores);
    let compared =
        sandbox.succeeds("compare runs/recipe@baseline runs/recipe --json --html c.html").json();
    for (metric, score) in scores.as_object().unwrap() {
        let own = compared["overall"]["b"][metric].as_f64().unwrap();
        assert!((own - score.as_f64().unwrap()).abs() < 1e-9, "{metric} in {compared}");
    }
    (sandbox, scores)
}

#[test]
fn a_classifier_learns_several_labels() {
    let train = "--set tasks.topics.train={epochs=50,validate_every=999,optimizer.lr=3e-3}";
    let (sandbox, _) = started("multi-label", "topics", &format!("{BERT} {train}"));
    let model = "runs/recipe/topics/seed-42/model";
    let fitted = sandbox.succeeds(&format!("evaluate {model} --split train")).json();
    assert!(fitted["train"]["micro_f1"].as_f64().unwrap() > 0.8, "{fitted}");
    let lines = sandbox.succeeds(&format!("predict {model} --questions test.jsonl")).stdout;
    assert_eq!(lines.matches("\nlabels ").count(), 9);
}

#[test]
fn a_number_is_learnt_in_any_unit_and_the_lowest_error_is_best() {
    let (sandbox, _) =
        started("regression", "urgency", &format!("{BERT} --set tasks.urgency.train.epochs=1"));
    let line = |text: &str, value: f64| format!("{}\n", json!({ "text": text, "value": value }));
    let lines = line("the model", 90_000.0) + &line("we train it on data", 30_000.0);
    sandbox.write("large/train.jsonl", &lines);
    sandbox.write("large/dev.jsonl", &lines);
    let sets =
        "--set tasks.urgency={data.path='large',train={epochs=60,batch=2,optimizer.lr=3e-3}}";
    sandbox.succeeds(&format!("run recipe.toml {BERT} {sets} --out large-run"));
    sandbox.succeeds(&format!(
        "run recipe.toml {sets} --profile baseline --set tasks.urgency.train=false --out mean"
    ));
    let error = |run| {
        sandbox.json(&format!("{run}/urgency/seed-42/metrics.json"))["dev"]["mae"].as_f64().unwrap()
    };
    assert_eq!(error("mean"), 30_000.0);
    assert!(error("large-run") < 3_000.0, "{}", error("large-run"));
    let report = sandbox.succeeds("report large-run mean").stdout;
    assert_says(&report, &format!("**{:.4}**", error("large-run")));
    assert_says(&report, " 30000.0000 ");
}

#[test]
fn every_node_gets_a_label_and_headings_can_be_labelled() {
    let train = "--set tasks.roles.train={epochs=100,validate_every=999}";
    let (sandbox, _) = started("node-classification", "roles", &format!("{BERT} {train}"));
    let model = "runs/recipe/roles/seed-42/model";
    let fitted = sandbox.succeeds(&format!("evaluate {model} --split train")).json();
    assert!(fitted["train"]["accuracy"].as_f64().unwrap() > 0.5, "{fitted}");
    let line = json!({ "text": "# A\n\n## Safety\n\nMind it.", "node_labels": { "Safety": "SAFETY", "document_2": "use" } });
    sandbox.write("new.jsonl", line.to_string());
    sandbox.succeeds(&format!("evaluate {model} --data new.jsonl --predictions p.jsonl"));
    let record = &sandbox.json_lines("p.jsonl")[0];
    assert_eq!(
        record["gold"]["node_labels"],
        json!({ "document_1": "safety", "document_2": "use" })
    );
    let text = sandbox.succeeds(&format!("predict {model} documents/iron.md --html p.html")).stdout;
    assert_says(&text, "Never leave the iron face down.");
}

#[test]
fn a_summary_is_scored_beside_the_first_sentences() {
    let flags = "--set encoder.checkpoint=checkpoints/flan --set tasks.summaries.train.epochs=1 --set tasks.summaries.heads.summary.max_tokens=8";
    let (sandbox, scores) = started("summarization", "summaries", flags);
    assert_eq!(
        scores.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["rouge1", "rouge2", "rougeL"]
    );
    let text = "# Title\n\n## Part\n\nOne, e.g. this. Two!\n\nThree? Four.";
    sandbox.write("test.jsonl", json!({ "text": text, "summary": "one two four" }).to_string());
    sandbox.succeeds("run recipe.toml --profile baseline --force");
    let record =
        &sandbox.json_lines("runs/recipe@baseline/summaries/seed-42/predictions-test.jsonl")[0];
    assert_eq!(record["summary"], "One, e.g. this. Two! Three?");
    // Two of its six words are among the three of the gold.
    assert!((record["scores"]["rouge1"].as_f64().unwrap() - 4.0 / 9.0).abs() < 1e-12);
}

#[test]
fn a_mistyped_best_by_fails_before_training_and_a_right_one_picks_the_checkpoint() {
    let (sandbox, _) = started(
        "classification",
        "topics",
        &format!(
            "{BERT} --set tasks.topics.train={{epochs=6,best_by='accuracy',optimizer.lr=1e-2}}"
        ),
    );
    let log = sandbox.json_lines("runs/recipe/topics/seed-42/log.jsonl");
    let best = log.iter().filter_map(|line| line["dev"]["accuracy"].as_f64()).fold(0.0, f64::max);
    assert_eq!(sandbox.json("runs/recipe/topics/seed-42/metrics.json")["dev"]["accuracy"], best);
    let error = sandbox.fails(
        2,
        &format!("run recipe.toml {BERT} --set tasks.topics.train.best_by=acuracy --out typo"),
    );
    assert_says(&error, "did you mean `accuracy`?");
    assert!(!sandbox.path("typo/topics/seed-42/log.jsonl").exists());
}

#[test]
fn tables_from_pandas_and_datasets_give_the_examples_of_json_lines() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "own.toml",
        "[tasks.own]\ntype = 'classification'\nlabels = ['rent', 'term']\nmulti_label = true
        data = { type = 'jsonl', path = 'data' }\nbaselines.label = 'majority'",
    );
    let read = |file: &str| {
        std::fs::remove_dir_all(sandbox.path("data")).ok();
        let ending = file.rsplit('.').next().unwrap();
        sandbox.write("data/train.jsonl", r#"{"text": "Other.", "label": "rent"}"#);
        sandbox.write(
            &format!("data/test.{ending}"),
            std::fs::read(project("tests/fixtures/tasks").join(file)).unwrap(),
        );
        sandbox.succeeds("run own.toml --out out --force");
        let mut records = sandbox.json_lines("out/own/seed-42/predictions-test.jsonl");
        records.iter_mut().for_each(|record| record["id"] = Value::Null);
        records
    };
    let expected = read("rows.jsonl");
    assert_eq!(expected[0]["meta"], json!({ "year": 2021 }));
    assert_eq!(expected[0]["gold"]["labels"], json!(["rent", "term"]));
    for file in ["pandas.csv", "pandas.parquet", "datasets.csv", "datasets.parquet"] {
        assert_eq!(read(file), expected, "{file}");
    }
    sandbox.cut_off("data/test.parquet");
    assert_says(&sandbox.fails(2, "run own.toml --out out --force"), "test.parquet");
}

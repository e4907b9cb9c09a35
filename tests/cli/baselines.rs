//! Runs without a model, and scoring Evidence Inference.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says};

const SCORE: &str = "score evidence-inference --gold sample/evidence-inference --predictions";

#[test]
fn the_majority_answer_is_the_commonest_in_training() {
    let sandbox = Sandbox::new();
    let question = |(id, answer): (usize, &&str)| {
        let answer = json!({"unanswerable": false, "extractive_spans": [], "yes_no": null, "free_form_answer": answer, "evidence": []});
        json!({"question": "Which owls?", "question_id": id.to_string(), "answers": [{"answer": answer}]})
    };
    for (split, answers) in [("train", ["x", "y", "y"]), ("test", ["x", "x", "y"])] {
        let sections = json!([{"section_name": "Owls", "paragraphs": ["Crows.", "Barn owls."]}]);
        let paper = json!({"title": "", "abstract": "", "full_text": sections, "qas": answers.iter().enumerate().map(question).collect::<Value>()});
        sandbox
            .write(&format!("data/qasper-{split}-v0.3.json"), json!({ split: paper }).to_string());
    }
    sandbox.succeeds("run baseline-majority --task qasper --device cpu --out out --set tasks.qasper.data.path=data");
    assert_eq!(sandbox.json("out/qasper/seed-42/metrics.json")["test"]["answer_f1"], 1.0 / 3.0);
    let evidence =
        sandbox.json_lines("out/qasper/seed-42/predictions-test.jsonl")[0]["evidence"].take();
    assert_eq!(
        [&evidence[0]["text"], &evidence[0]["heading_path"], &evidence[1]],
        [&json!("Barn owls."), &json!(["Owls"]), &Value::Null]
    );
}

#[test]
fn random_baselines_follow_the_seed() {
    let sandbox = Sandbox::new();
    sandbox
        .succeeds("run baseline-random --profile quick --device cpu --seed 1 --seed 2 --out first");
    sandbox.succeeds("run baseline-random --profile quick --device cpu --seed 1 --out second");
    for task in ["qasper", "evidence-inference"] {
        let predictions =
            |out, seed| sandbox.read(&format!("{out}/{task}/seed-{seed}/predictions-test.jsonl"));
        assert_eq!(predictions("first", 1), predictions("second", 1));
        assert_ne!(predictions("first", 1), predictions("first", 2));
    }
}

#[test]
fn score_repeats_a_runs_metrics_whichever_tree_it_used() {
    let sandbox = Sandbox::new();
    for profile in ["", "--profile published"] {
        sandbox.succeeds(&format!("run baseline-majority --task evidence-inference --profile quick {profile} --device cpu --out out --force"));
        let mut expected =
            sandbox.json("out/evidence-inference/seed-42/metrics.json")["test"].take();
        // One of three equally frequent labels: precision 1/3, recall 1, and two classes at 0.
        assert_eq!(expected["classification_f1"], 0.5 / 3.0);
        expected["missing_predictions"] = 0.into();
        assert_eq!(
            sandbox
                .succeeds(&format!("{SCORE} out/evidence-inference/seed-42/predictions-test.jsonl"))
                .json(),
            expected
        );
    }
}

#[test]
fn score_takes_label_codes_and_refuses_what_it_cannot_place() {
    let sandbox = Sandbox::new();
    let mut rows =
        csv::Reader::from_path(sandbox.path("sample/evidence-inference/annotations_merged.csv"))
            .unwrap();
    let last = rows.records().last().unwrap().unwrap();
    let (id, code) = (&last[1], &last[7]);
    sandbox.write("p.jsonl", format!(r#"{{"id": {id}, "label": {code}}}"#));
    // One of its class's two prompts is found.
    assert_eq!(
        sandbox.succeeds(&format!("{SCORE} p.jsonl")).json(),
        json!({"classification_f1": 2.0 / 3.0 / 3.0, "missing_predictions": 5})
    );
    for (part, message) in [
        (r#""label": "increased""#, "p.jsonl:1: unknown label `increased`"),
        (r#""evidence": ["PMC1_2"]"#, "node `PMC1_2`"),
    ] {
        sandbox.write("p.jsonl", format!(r#"{{"id": {id}, {part}}}"#));
        assert_says(&sandbox.fails(2, &format!("{SCORE} p.jsonl")), message);
    }
}

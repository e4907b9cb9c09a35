//! Reading and scoring QASPER.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, itg};

fn annotation(spans: &[&str], free_form: &str, yes_no: Option<bool>, evidence: &[&str]) -> Value {
    let unanswerable = spans.is_empty() && free_form.is_empty() && yes_no.is_none();
    json!({"annotation_id": "a", "answer": {
        "unanswerable": unanswerable, "extractive_spans": spans, "yes_no": yes_no, "free_form_answer": free_form, "evidence": evidence,
    }})
}

fn questions() -> Value {
    json!([
        {"question": "Which birds?", "question_id": "q1", "answers": [
            annotation(&["barn owls", "crows"], "ignored", None, &["Barn owls and crows.", "FLOAT SELECTED: Table 1"]),
            annotation(&[], "several kinds", None, &["in no paragraph"]),
        ]},
        {"question": "Do they sing?", "question_id": "q2", "answers": [annotation(&[], "", Some(false), &["they do  not sing.", "THEY DO NOT SING."])]},
        {"question": "Why?", "question_id": "q3", "answers": [annotation(&[], "", None, &["Birds."])]},
        {"question": "Where?", "question_id": "q4", "answers": [annotation(&[], "", Some(true), &[])]},
    ])
}

fn with_paper() -> Sandbox {
    let paper = json!({"d": {
        "title": "T", "abstract": "Birds.", "qas": questions(), "figures_and_tables": [{"file": "1.png", "caption": "Table 1"}],
        "full_text": [{"section_name": "S", "paragraphs": ["Barn owls and crows.", "They do\nnot sing. "]}],
    }});
    let sandbox = Sandbox::new();
    for split in ["train", "test"] {
        sandbox.write(&format!("official/qasper-{split}-v0.3.json"), paper.to_string());
    }
    sandbox
}

const RUN: &str =
    "run baseline-majority --task qasper --device cpu --out out --set tasks.qasper.data.path";
const SCORE: &str = "score qasper --gold official/qasper-test-v0.3.json --predictions p.jsonl";

#[test]
fn score_gives_the_official_keys_and_hand_computed_values() {
    let sandbox = with_paper();
    let lines = [
        json!({"question_id": "q1", "predicted_answer": "The owls.", "predicted_evidence": ["Barn owls and crows."]}),
        json!({"question_id": "q2", "predicted_answer": "no", "predicted_evidence": []}),
        json!({"question_id": "q3", "predicted_answer": "Unanswerable", "predicted_evidence": []}),
    ];
    sandbox.write("p.jsonl", format!("\u{feff}{}\r\n\r\n{}\r\n{}", lines[0], lines[1], lines[2]));
    // q1 has one of three words, and one of two pieces of evidence; q4 is missing.
    let expected = json!({
        "Answer F1": (0.5 + 1.0 + 1.0) / 4.0,
        "Answer F1 by type": {"extractive": 0.5, "abstractive": 0.0, "boolean": 1.0, "none": 1.0},
        "Evidence F1": (2.0 / 3.0 + 0.0 + 1.0) / 4.0,
        "Missing predictions": 1,
    });
    assert_eq!(sandbox.succeeds(SCORE).json(), expected);
    assert_eq!(
        sandbox.succeeds(&format!("{SCORE} --text-evidence-only")).json()["Evidence F1"],
        0.5
    );
}

#[test]
fn wrong_predictions_are_named_by_line() {
    let (sandbox, good) = (
        with_paper(),
        r#"{"question_id": "q1", "predicted_answer": "", "predicted_evidence": []}"#,
    );
    for (second, message) in [
        (r#"{"question_id": "q2"}"#, "p.jsonl:2: missing field `predicted_answer`"),
        ("{", "p.jsonl:2: EOF"),
        (
            r#"{"id": "q2", "evidence": [{"node": "d_4"}]}"#,
            "p.jsonl:2: QASPER compares evidence by its `text`",
        ),
        (good, "`q1` is predicted twice"),
    ] {
        sandbox.write("p.jsonl", format!("{good}\n{second}"));
        assert_says(&sandbox.fails(2, SCORE), message);
    }
}

#[test]
fn the_authors_converted_files_give_the_same_examples() {
    let sandbox = with_paper();
    let log = sandbox.succeeds(&format!("{RUN}=official")).stderr;
    // Per split: two of five match nothing, and an unanswerable annotation has no evidence.
    assert_says(&log, "4 of 10 evidence strings match no node");
    assert_says(&log, "no dev split");

    let mut document = itg(&[
        ("article-title", "T", 0),
        ("abstract", "Abstract", 0),
        ("p", "Birds.", 1),
        ("title", "S", 0),
        ("p", "Barn owls and crows.", 3),
        ("p", "They do\nnot sing.", 3),
        ("figures-and-tables-section", "Figures and Tables", 0),
        ("figure-or-table", "Table 1", 6),
    ]);
    document["meta"] = json!({"arxiv_id": "d", "qas": questions()});
    for split in ["train", "test"] {
        sandbox.write(&format!("converted/deep-{split}.jsonl"), document.to_string());
    }
    assert_says(&sandbox.succeeds(&format!("{RUN}=converted")).stderr, "already finished");
}

#[test]
fn wrong_data_is_named() {
    let sandbox = with_paper();
    assert_says(&sandbox.fails(2, &format!("{RUN}=nowhere")), "<sandbox>/nowhere: No such file");
    assert_says(&sandbox.fails(2, &format!("{RUN}=sample/evidence-inference")), "no QASPER files");
    let file = "official/qasper-test-v0.3.json";
    sandbox.write(file, sandbox.read(file).replace(r#""yes_no":true"#, r#""yes_no":null"#));
    assert_says(
        &sandbox.fails(2, &format!("{RUN}=official")),
        "qasper-test-v0.3.json: paper d: question q4: an annotation has no answer",
    );
}

#[test]
fn score_repeats_the_metrics_of_a_redivided_run() {
    let sandbox = Sandbox::new();
    sandbox.succeeds(&format!(
        "{RUN}=sample/qasper --set tasks.qasper.data.resplit={{train=0.4,dev=0,test=0.6}}"
    ));
    let metrics = sandbox.json("out/qasper/seed-42/metrics.json")["test"].take();
    let score = "score qasper --gold sample/qasper --predictions out/qasper/seed-42/predictions-test.jsonl --text-evidence-only";
    assert_says(&sandbox.fails(2, score), "--only-predicted");
    let scored = sandbox.succeeds(&format!("{score} --only-predicted")).json();
    for (official, own) in [("Answer F1", "answer_f1"), ("Evidence F1", "evidence_f1")] {
        let (scored, own) = (scored[official].as_f64().unwrap(), metrics[own].as_f64().unwrap());
        assert!(own > 0.0 && (scored - own).abs() < 1e-12, "{official}: {scored} and {own}");
    }
}

#[test]
fn repeated_ids_are_refused_and_unannotated_questions_get_no_score() {
    let (sandbox, file) = (with_paper(), "official/qasper-test-v0.3.json");
    let mut papers = sandbox.json(file);
    papers["d"]["qas"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|question| question["answers"] = json!([]));
    sandbox.write(file, papers.to_string());
    sandbox.write("official/backup.tgz", "no archive");
    assert_says(&sandbox.succeeds(&format!("{RUN}=official")).stderr, "passing over an archive");
    assert_eq!(sandbox.json("out/qasper/seed-42/metrics.json")["test"], json!({}));
    assert_eq!(sandbox.json_lines("out/qasper/seed-42/predictions-test.jsonl").len(), 4);

    sandbox.write(file, papers.to_string().replace("q2", "q1"));
    assert_says(
        &sandbox.fails(2, &format!("{RUN}=official")),
        "two test examples have the id `q1`",
    );
}

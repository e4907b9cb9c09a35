//! Real data from `DOCSTRUCT_TEST_DATA`, and real checkpoints from the hub.

use std::fs;
use std::path::PathBuf;

use docstruct::Registry;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says};

fn data() -> PathBuf {
    std::env::var_os("DOCSTRUCT_TEST_DATA")
        .expect("DOCSTRUCT_TEST_DATA names the data folder")
        .into()
}

/// With the real data under `data/`, and the caller's hub cache and network settings.
fn online() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.variables =
        std::env::vars().chain([("DOCSTRUCT_CACHE".to_owned(), "cache".to_owned())]).collect();
    std::os::unix::fs::symlink(data().canonicalize().unwrap(), sandbox.path("data")).unwrap();
    sandbox
}

#[test]
#[ignore = "needs real data"]
fn published_graphs_are_written_back_without_loss() {
    let papers = fs::read_dir(data().join("f1000rd")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        papers.filter(|path| path.extension().is_some_and(|ending| ending == "json")).collect();
    files.push(data().join("documents/wikipedia-anarchism.itg.json"));
    assert_eq!(files.len(), 151);
    let registry = Registry::builtin();
    for file in files {
        let original: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        assert!(
            registry.formats.read(&file).unwrap().to_itg().unwrap() == original,
            "{}",
            file.display()
        );
    }
}

#[test]
#[ignore = "needs real data, and downloads facebook/bart-base"]
fn the_flagship_goes_through_every_stage_on_whole_papers() {
    let sandbox = online();
    let task = "{data={path='data/qasper',limit=1},pretrain={steps=1,batch=1,warmup=0},train={steps=1,batch=1},heads.answer.max_tokens=10}";
    let flags = format!(
        "--task qasper --out out --set encoder.checkpoint=facebook/bart-base --set tasks.qasper={task}"
    );
    assert_says(
        &sandbox.succeeds(&format!("run led-emb-depth-tok-type {flags}")).stderr,
        "match no node",
    );
    let manifest = sandbox.json("out/qasper/seed-42/manifest.json");
    for split in ["train", "dev", "test"] {
        assert!(
            manifest["inputs"][split]["truncated_tokens"] == 0
                && manifest["inputs"][split]["longest"].as_u64() > Some(2000)
        );
    }
    assert_eq!(manifest["infusion_parameters"], (4 + 21) * 768);
    assert!(sandbox.json("out/qasper/seed-42/metrics.json")["test"]["answer_f1"].is_f64());
}

#[test]
#[ignore = "needs real data"]
fn a_real_annotation_scores_full_marks() {
    let sandbox = online();
    let papers = sandbox.json("data/qasper/qasper-test-v0.3.json");
    let questions =
        papers.as_object().unwrap().values().flat_map(|paper| paper["qas"].as_array().unwrap());
    let lines = questions.filter_map(|question| {
        let mut answers = question["answers"].as_array().unwrap().iter().map(|annotation| &annotation["answer"]);
        let answer = answers.find(|answer| answer["yes_no"] == true)?;
        Some(json!({"question_id": question["question_id"], "predicted_answer": "yes", "predicted_evidence": answer["evidence"]}).to_string())
    });
    let lines: Vec<_> = lines.collect();
    sandbox.write("p.jsonl", lines.join("\n"));
    let scores = sandbox.succeeds("score qasper --gold data/qasper --predictions p.jsonl").json();
    let share = lines.len() as f64 / 91.0;
    assert!(
        share > 0.0 && scores["Answer F1"] == share && scores["Evidence F1"] == share,
        "{scores}"
    );
}

#[test]
#[ignore = "needs real data"]
fn conditionalqa_is_read_whole_and_its_own_answers_score_full_marks() {
    let sandbox = online();
    let gold = "data/conditionalqa/dev.json";
    let scores =
        sandbox.succeeds(&format!("score conditionalqa --gold {gold} --predictions {gold}")).json();
    for group in ["total", "yesno", "extractive", "conditional"] {
        assert_eq!(scores[group]["EM_with_conditions"], 1.0);
    }
    let tiny = "--set encoder.checkpoint=checkpoints/t5 --set graph.discourse.parser=rules";
    let task = "{data.path='data/conditionalqa',train=false,heads.answer.max_tokens=2}";
    sandbox.succeeds(&format!("run sdhg {tiny} --set tasks.conditionalqa={task} --out out"));
    let manifest = sandbox.json("out/conditionalqa/seed-42/manifest.json");
    assert_eq!(manifest["data"]["examples"], json!({ "dev": 232 }));
    assert_eq!(manifest["data"]["counts"]["unmatched_conditions"], 0);
    assert_eq!(manifest["inputs"]["dev"]["truncated_tokens"], 0);
    assert_eq!(
        sandbox.json("out/conditionalqa/seed-42/breakdown.json")["dev"]["conditional"]["examples"],
        54
    );
}

#[test]
#[ignore = "needs real data, and downloads the ranker and google/flan-t5-small"]
fn the_starters_model_finds_the_passage_first_for_half_the_questions_on_real_manuals() {
    let sandbox = online();
    sandbox.succeeds("init new");
    sandbox.succeeds("run new/recipe.toml --set encoder.checkpoint=google/flan-t5-small");
    let (selector, questions) =
        ("runs/recipe/questions/seed-42/model/selector", "data/manuals/test.jsonl");
    let asked = format!("predict {selector} data/manuals/documents --questions {questions} --json");
    sandbox.write("found.jsonl", sandbox.succeeds(&asked).stdout);
    let letters = |text: &Value| -> String {
        text.as_str().unwrap().to_lowercase().chars().filter(|it| it.is_alphanumeric()).collect()
    };
    let (gold, found) = (sandbox.json_lines(questions), sandbox.json_lines("found.jsonl"));
    let (mut answerable, mut first) = (0, 0);
    for gold in gold.iter().filter(|line| line["answers"] != json!([])) {
        let record = found.iter().find(|record| record["question"] == gold["question"]).unwrap();
        let best = letters(&record["evidence"][0]["text"]);
        let quotations = gold["evidence"].as_array().unwrap();
        answerable += 1;
        first += usize::from(quotations.iter().any(|it| best.contains(&letters(it))));
    }
    assert!(answerable > 50 && 2 * first >= answerable, "{first} of {answerable}");
}

#[test]
#[ignore = "downloads facebook/bart-large-cnn"]
fn bart_large_cnn_writes_the_summary_of_transformers() {
    let (sandbox, recorded) =
        (online(), crate::sandbox::project("tests/fixtures/expected/summaries.json"));
    let recorded: Value = serde_json::from_slice(&fs::read(recorded).unwrap()).unwrap();
    let case = &recorded["facebook/bart-large-cnn"];
    sandbox.write("manuals.txt", case["text"].as_str().unwrap());
    sandbox.write(
        "cnn.toml",
        "encoder = { type = 'bart', checkpoint = 'facebook/bart-large-cnn' }
        tasks.own = { type = 'summarization', data = { type = 'jsonl', path = '.' }, heads.summary = 'generator' }",
    );
    assert_eq!(
        sandbox.succeeds("predict cnn.toml manuals.txt --json").json()["summary"],
        case["summary"]
    );
}

#[test]
#[ignore = "needs real data"]
fn real_pdf_and_word_files_give_most_of_their_headings() {
    let letters = |text: &str| -> String { text.chars().filter(|it| it.is_alphabetic()).collect() };
    let (registry, mut counts) = (Registry::builtin(), [[0, 0]; 2]);
    for file in fs::read_dir(data().join("office")).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let Some(format) = [".pdf", ".docx"].iter().position(|it| name.ends_with(it)) else {
            continue;
        };
        let (stem, document) = (name.split('.').next().unwrap(), registry.formats.read(&file));
        if stem == "scan-no-text" {
            assert_says(&document.unwrap_err().to_string(), "probably a scan");
            continue;
        }
        let truth = fs::read(file.with_file_name(format!("{stem}.headings.json"))).unwrap();
        let (truth, document): (Vec<Value>, _) =
            (serde_json::from_slice(&truth).unwrap(), document.unwrap());
        let headings = document
            .reading_order()
            .iter()
            .map(|&id| document.node(id))
            .filter(|it| it.is_heading());
        let found: Vec<_> = headings.map(|node| letters(node.text()).to_lowercase()).collect();
        for title in truth.iter().map(|it| letters(it["title"].as_str().unwrap()).to_lowercase()) {
            counts[format][0] += usize::from(found.iter().any(|own| own.ends_with(&title)));
            counts[format][1] += 1;
        }
    }
    assert!(counts.iter().all(|[found, all]| *all > 20 && found * 100 >= all * 85), "{counts:?}");
}

#[test]
#[ignore = "downloads the ranker and google/flan-t5-base"]
fn the_readmes_question_is_answered_and_one_from_elsewhere_is_declined() {
    let (sandbox, manual) = (online(), crate::sandbox::project("examples/kettle.pdf"));
    sandbox.write("kettle.pdf", fs::read(manual).unwrap());
    sandbox.write("asked.txt", "How often do I replace the filter?\nWhat is the capital of Peru?");
    sandbox.write(
        "found.jsonl",
        sandbox.succeeds("ask kettle.pdf --questions asked.txt --json").stdout,
    );
    let found = sandbox.json_lines("found.jsonl");
    assert_eq!(found[0]["answers"][0]["text"], "every six months");
    assert_eq!(found[0]["evidence"][0]["heading_path"], json!(["Care", "The filter"]));
    assert_eq!(found[1]["answers"], json!([]));
}

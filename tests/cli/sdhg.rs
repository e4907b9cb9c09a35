//! ConditionalQA, its scorer, and the recipes of the SDHG paper.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, small_document};

const TINY_PARSER: &str = "--set graph.discourse.parser.set=['encoder.checkpoint=checkpoints/t5','tasks.rst.train.steps=2']";

fn quick(recipe: &str) -> String {
    let checkpoint = if recipe.starts_with("led") { "led" } else { "t5" };
    let parser =
        if recipe.starts_with("sdhg") && recipe != "sdhg-no-discourse" { TINY_PARSER } else { "" };
    let task = if recipe == "led-section-graph" { "qasper" } else { "conditionalqa" };
    format!(
        "run {recipe} --profile quick --set encoder.checkpoint=checkpoints/{checkpoint} {parser} \
         --set tasks.{task}={{data.limit=2,train.steps=2,heads.answer.max_tokens=8}}"
    )
}

#[test]
fn every_recipe_runs_and_all_share_one_parser() {
    let sandbox = Sandbox::new();
    let mut parsers_trained = 0;
    for recipe in [
        "fid",
        "sdhg",
        "sdhg-no-contextual",
        "sdhg-no-discourse",
        "sdhg-no-structure",
        "sdhg-flat",
        "sdhg-all-elaboration",
        "sdhg-emb-depth-tok-type",
        "led-conditionalqa",
    ] {
        let log = sandbox.succeeds(&quick(recipe)).stderr;
        parsers_trained += log.matches("rst-parser@quick: trained in").count();
        let scores =
            sandbox.json(&format!("runs/{recipe}@quick/conditionalqa/seed-42/metrics.json"));
        let names: Vec<_> = scores["dev"].as_object().unwrap().keys().collect();
        assert_eq!(names, ["answer_em", "answer_f1", "conditional_em", "conditional_f1"]);
    }
    assert_eq!(parsers_trained, 1);
    assert_says(&sandbox.succeeds(&quick("led-section-graph")).stderr, "`graph.sections.layers.0.");
}

#[test]
fn a_saved_model_carries_its_parser_and_another_parser_is_another_run() {
    let sandbox = Sandbox::new();
    sandbox.succeeds(&quick("sdhg"));
    let run = "runs/sdhg@quick/conditionalqa/seed-42";
    let reseeded = quick("sdhg").replace("'tasks.rst", "'seeds=[1]','tasks.rst");
    assert_says(&sandbox.fails(2, &reseeded), "differs in `graph.discourse`");

    std::fs::rename(sandbox.path(&format!("{run}/model")), sandbox.path("moved")).unwrap();
    std::fs::remove_dir_all(sandbox.path("cache")).unwrap();
    for spec in ["moved/docstruct.json", "moved/graph/discourse/docstruct.json"] {
        let text = sandbox.read(spec);
        assert!(["\"/", "=/", "'/"].iter().all(|path| !text.contains(path)), "{text}");
    }
    let registry = docstruct::Registry::builtin();
    let model =
        docstruct::Model::open(&sandbox.path("moved"), docstruct::DeviceChoice::Cpu, &registry)
            .unwrap();
    sandbox.write("new.json", small_document().to_string());
    let document = registry.formats.read(&sandbox.path("new.json")).unwrap();
    let prediction =
        model.predict(&document, &model.input(&document, Some("What?")).unwrap()).unwrap();
    assert!(matches!(prediction["answer"], docstruct::Output::Answers(_)));

    let reusing = |model: &str| {
        format!("{} --force --set graph.discourse.parser.model={model}", quick("sdhg"))
    };
    assert!(!sandbox.succeeds(&reusing("moved/graph/discourse")).stderr.contains("rst, seed"));
    assert_says(&sandbox.fails(2, &reusing("moved")), "it has no head `tree`");
}

#[test]
fn the_parser_learns_the_trees_that_it_is_trained_on() {
    let sandbox = Sandbox::new();
    sandbox.write("rst/sentences.tsv", sandbox.read("sample/rst/sentences.tsv"));
    let file = std::fs::read_dir(sandbox.path("sample/rst/train"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .min()
        .unwrap();
    for split in ["train", "test"] {
        sandbox.write(
            &format!("rst/{split}/{}", file.file_name().unwrap().display()),
            std::fs::read(&file).unwrap(),
        );
    }
    let sets = "--set encoder={checkpoint='checkpoints/t5',dropout=0,max_tokens=64} --set optimizer.lr=0.01";
    sandbox.succeeds(&format!("run rst-parser {sets} --set tasks.rst={{data.path='rst',train={{steps=40,batch=1,warmup=0}}}}"));
    assert_eq!(
        sandbox.json("runs/rst-parser/rst/seed-42/metrics.json")["test"],
        json!({ "span_f1": 1.0, "nuclearity_f1": 1.0, "relation_f1": 1.0 })
    );
}

#[test]
fn a_split_without_answers_gets_a_submission_and_score_agrees_with_the_run() {
    let sandbox = Sandbox::new();
    assert_says(
        &sandbox.succeeds("run baseline-majority-answer --profile quick --out out").stderr,
        "submission-test.json",
    );
    let file = |name: &str| sandbox.json(&format!("out/conditionalqa/seed-42/{name}"));
    assert_eq!(file("metrics.json")["test"], json!({}));
    let (asked, submitted) =
        (sandbox.json("sample/conditionalqa/test.json"), file("submission-test.json"));
    assert_eq!(submitted.as_array().unwrap().len(), 6);
    assert_eq!(submitted[5]["id"], asked[5]["id"]);
    assert!(
        submitted[5]["answers"][0][0].is_string() && submitted[5]["answers"][0][1] == json!([])
    );

    let predictions = "--predictions out/conditionalqa/seed-42/predictions-dev.jsonl";
    for gold in ["sample/conditionalqa", "sample/conditionalqa/dev.json"] {
        let scores =
            sandbox.succeeds(&format!("score conditionalqa --gold {gold} {predictions}")).json();
        assert_eq!(scores["total"]["F1"], file("metrics.json")["dev"]["answer_f1"]);
        assert_eq!(
            scores["yesno"]["EM_with_conditions"],
            file("breakdown.json")["dev"]["yesno"]["metrics"]["conditional_em"]
        );
    }
    let tallies = file("tallies.json");
    let sum = |side: usize| -> f64 {
        tallies["dev"]
            .as_object()
            .unwrap()
            .values()
            .map(|document| document["answer_f1"][0][side].as_f64().unwrap())
            .sum()
    };
    assert!(
        sum(0) > 0.0
            && (sum(0) / sum(1) - file("metrics.json")["dev"]["answer_f1"].as_f64().unwrap()).abs()
                < 1e-12
    );
}

fn question(id: &str, url: &str, answers: Value) -> Value {
    json!({ "id": id, "url": url, "scenario": "I ask.", "question": "May I?", "answers": answers })
}

#[test]
fn missing_predictions_score_zero_and_empty_groups_are_left_out() {
    let sandbox = Sandbox::new();
    let gold = [
        question("a", "u", json!([["yes", ["<p>x</p>"]]])),
        question("b", "u", json!([])),
        question("c", "u", json!([["no", []]])),
    ];
    sandbox.write("gold.json", json!(gold).to_string());
    let predicted =
        json!([{ "id": "a", "answers": [["Yes", []]] }, { "id": "c", "answers": [["no", []]] }]);
    sandbox.write("p.json", format!("\u{feff}{predicted:#}"));
    let group = |plain: f64, conditional: f64| json!({ "EM": plain, "EM_with_conditions": conditional, "F1": plain, "F1_with_conditions": conditional });
    assert_eq!(
        sandbox.succeeds("score conditionalqa --gold gold.json --predictions p.json").json(),
        json!({ "total": group(2.0 / 3.0, 1.0 / 3.0), "yesno": group(1.0, 0.5), "conditional": group(1.0, 0.0), "missing_predictions": 1 })
    );
    sandbox.write("p.json", "[{\"id\": \"a\",\n \"answers\": [\"yes\"]}]");
    assert_says(
        &sandbox.fails(2, "score conditionalqa --gold gold.json --predictions p.json"),
        "line 2",
    );
    sandbox.write("p.json", "[]");
    assert_says(
        &sandbox.fails(
            2,
            "score conditionalqa --gold sample/conditionalqa/test.json --predictions p.json",
        ),
        "has no answers",
    );
}

#[test]
fn conditions_get_their_tags_back_and_sizes_divide_the_questions() {
    let sandbox = Sandbox::new();
    let page = |url, contents: &[&str]| json!({ "title": "T", "url": url, "contents": contents });
    let pages = [
        page("short", &["<h1>A</h1>", "<li>you & I agree </li>"]),
        page("long", &["<p>Before it</p>", "<h1>A</h1>", "<h3>B</h3>", "<p>we all agree here</p>"]),
    ];
    sandbox.write("data/documents.json", json!(pages).to_string());
    let asked = |id, url, condition| question(id, url, json!([["yes", [condition]]]));
    sandbox.write(
        "data/train.json",
        json!([asked("a", "short", "<li>you & I agree </li>")]).to_string(),
    );
    let dev = [asked("b", "short", "<li>you & I agree </li>"), asked("c", "long", "<h3>B</h3>")];
    sandbox.write("data/dev.json", json!(dev).to_string());
    sandbox.succeeds(
        "run baseline-majority-answer --set tasks.conditionalqa.data.path=data --out out",
    );
    let records = sandbox.json_lines("out/conditionalqa/seed-42/predictions-dev.jsonl");
    assert_eq!(records[0]["answers"][0]["conditions"], json!(["<li>you & I agree </li>"]));
    assert_eq!(records[1]["answers"][0]["conditions"], json!(["<p>we all agree here</p>"]));
    let groups = sandbox.json("out/conditionalqa/seed-42/breakdown.json")["dev"].take();
    for (measure, means) in
        [("words", [5.0, 8.0]), ("sections", [1.0, 3.0]), ("sentences", [2.0, 4.0])]
    {
        for (half, mean, score) in [("low", means[0], 1.0), ("high", means[1], 0.0)] {
            let group = &groups[format!("{measure}-{half}")];
            assert!(
                group["mean"] == mean && group["metrics"]["conditional_f1"] == score,
                "{measure} {group}"
            );
        }
    }
    sandbox.write("data/dev.json", json!([asked("b", "gone", "")]).to_string());
    let error =
        sandbox.fails(2, "run baseline-majority-answer --set tasks.conditionalqa.data.path=data");
    assert_says(&error, "dev.json: question b is about gone");
}

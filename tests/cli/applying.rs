//! `predict`, `evaluate` and `export` on trained models, and `Predictor` from many threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use docstruct::document::{Document, NodeId};
use docstruct::plugin::{
    GraphModule, GraphNetwork, HeadContext, InputSettings, Level, Scope, Signal, Supplies, TOKENS,
};
use docstruct::tch::{Device, Kind, Tensor};
use docstruct::{DeviceChoice, Overrides, Predictor, Recipe, Record, Registry, Result, RunOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, tiny};
use crate::urgency::{MODEL, project};

const MANUAL: &str = "# Kettle\n\n## Care\n\n### Daily\n\n- Wipe it\n\n| a | b |\n|---|---|\n\n```\n<script>alert(1)</script>\n```\n\n> Be careful\n";

/// Trains for two steps, moves the model to `model/`, and deletes the run and every cache.
fn trained(recipe: &str, task: &str, sets: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    let short = format!("tasks.{task}={{pretrain=false,train.steps=2,data.limit=3}}");
    sandbox.succeeds(&format!("run {} --task {task} --set {short} {sets} --out out", tiny(recipe)));
    let scores = sandbox.json(&format!("out/{task}/seed-42/metrics.json"));
    std::fs::rename(sandbox.path(&format!("out/{task}/seed-42/model")), sandbox.path("model"))
        .unwrap();
    for gone in ["out", "cache", "checkpoints"] {
        std::fs::remove_dir_all(sandbox.path(gone)).unwrap();
    }
    sandbox.write("docs/kettle.md", MANUAL);
    (sandbox, scores)
}

fn records(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let output = sandbox.succeeds(&format!("predict model {arguments} --json")).stdout;
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_model_of_the_papers_types_cites_lists_tables_code_and_quotes() {
    let (sandbox, _) = trained("led-emb-depth-tok-type", "qasper", "");
    let record = &records(&sandbox, "docs/kettle.md --question How? --top 9")[0];
    let evidence = record["evidence"].as_array().unwrap();
    let mut texts: Vec<_> = evidence.iter().map(|node| node["text"].as_str().unwrap()).collect();
    texts.sort();
    assert_eq!(texts, ["<script>alert(1)</script>", "Be careful", "Wipe it", "a | b"]);
    assert!(evidence.is_sorted_by(|one, next| one["score"].as_f64() >= next["score"].as_f64()));
    assert_eq!(evidence[0]["heading_path"], json!(["Care", "Daily"]));

    let article = "<article><body><sec><title>A</title><list><list-item><p>An item</p></list-item></list></sec></body></article>";
    sandbox.write("article.xml", article);
    assert_eq!(
        records(&sandbox, "article.xml --question How? --top 1")[0]["evidence"][0]["text"],
        "An item"
    );

    let text = sandbox
        .succeeds("predict model docs --question <b>How?</b> --top 9 --html page.html")
        .stdout;
    assert_says(&text, "Care > Daily");
    let page = sandbox.read("page.html");
    assert!(
        !page.contains("<script")
            && !page.contains("<b>")
            && page.contains("&lt;script&gt;alert(1)")
    );
    assert_eq!(page.matches(" marked\"").count(), 4);
    assert_says(&sandbox.fails(2, "predict model docs"), "needs one");
    assert_says(
        &sandbox.fails(2, "export model --out hf"),
        "`emb` tables to its embeddings: `depth`",
    );
    assert!(!sandbox.path("hf").exists());
}

#[test]
fn every_question_is_asked_of_every_document_and_what_did_not_fit_is_told() {
    let (sandbox, _) = trained("led-vanilla", "evidence-inference", "");
    sandbox.write(
        "docs/long/kettle.txt",
        format!("Short.\n\n{}\n\nThe end.", "many words ".repeat(600)),
    );
    let asked = |file: &str, text: &str| {
        sandbox.write(file, text);
        let pair = |record: &Value| {
            format!(
                "{} {}",
                record["document"].as_str().unwrap(),
                record["question"].as_str().unwrap()
            )
        };
        records(&sandbox, &format!("docs --questions {file}")).iter().map(pair).collect::<Vec<_>>()
    };
    let expected = [
        "docs/kettle.md A, b?",
        "docs/kettle.md C?",
        "docs/long/kettle.txt A, b?",
        "docs/long/kettle.txt C?",
    ];
    assert_eq!(asked("q.txt", "\u{feff}A, b?\r\n\r\nC?"), expected);
    assert_eq!(asked("q.csv", "Nr;Question\n1;A, b?\n2;C?"), expected);
    assert_eq!(asked("q.jsonl", "{\"question\": \"A, b?\"}\n{\"question\": \"C?\"}"), expected);
    sandbox.write("q.jsonl", r#"{"id": 7, "question": "C?", "document": "docs/kettle.md"}"#);
    assert_eq!(records(&sandbox, "--questions q.jsonl")[0]["id"], "7");

    sandbox.write("q.csv", "document,question\ndocs/kettle.md,C?");
    assert_eq!(records(&sandbox, "--questions q.csv")[0]["document"], "docs/kettle.md");

    let [whole, cut] = &records(&sandbox, "docs --question C?")[..] else { panic!() };
    let shares =
        whole["probabilities"].as_object().unwrap().values().map(|share| share.as_f64().unwrap());
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-6 && whole["unread"].is_null());
    assert!(cut["cut"]["nodes"] == 2 && cut["unread"] == json!(["kettle_2", "kettle_3"]), "{cut}");
    assert_says(
        &sandbox.succeeds("predict model docs --question C? --html page.html").stdout,
        "not read  2 nodes",
    );
    assert_says(&sandbox.read("page.html"), "Not read: 2 nodes");
    assert_says(&sandbox.fails(2, "export model --out hf"), "it has no decoder");
}

#[test]
fn evaluate_repeats_the_runs_scores_and_takes_other_data() {
    let (sandbox, scores) =
        trained("longt5-vanilla", "qasper", "--set tasks.qasper.heads.evidence.at_least=9");
    let again = sandbox.succeeds("evaluate model").json();
    assert!(
        again["dev"] == scores["dev"]
            && again["test"] == scores["test"]
            && scores["dev"]["evidence_f1"] != 0.0
    );
    sandbox.succeeds("evaluate model --data sample/qasper --split train --predictions all.jsonl");
    assert_eq!(sandbox.json_lines("all.jsonl").len(), 18);

    // All four nodes are selected, and one is right.
    sandbox.write(
        "mine.jsonl",
        r#"{"document": "docs/kettle.md", "question": "How?", "evidence": "Wipe it"}"#,
    );
    assert_eq!(
        sandbox.succeeds("evaluate model --data mine.jsonl").json()["test"],
        json!({ "evidence_f1": 0.4 })
    );
    assert_says(
        &sandbox.fails(2, "evaluate model --data sample/qasper/qasper-dev-v0.3.json --split test"),
        "only: dev",
    );
}

#[test]
fn an_export_is_the_backbone_with_the_added_tokens() {
    for (recipe, class) in [("led-tok-type", "LED"), ("longt5-tok-type", "LongT5")] {
        let (sandbox, _) = trained(recipe, "qasper", "");
        assert_says(
            &sandbox.succeeds("export model --out hf").stdout,
            "no place for the heads `evidence`",
        );
        assert_eq!(
            sandbox.json("hf/config.json")["architectures"][0],
            format!("{class}ForConditionalGeneration")
        );
        assert_eq!(sandbox.json("hf/generation_config.json")["num_beams"], 4);
        let read = |file: &str| {
            Tensor::read_safetensors(sandbox.path(file))
                .unwrap()
                .into_iter()
                .collect::<std::collections::BTreeMap<_, _>>()
        };
        let (mut exported, heads) = (read("hf/model.safetensors"), read("hf/heads.safetensors"));
        assert!(exported.keys().all(|name| !name.starts_with("heads.")));
        exported.extend(heads);
        assert!(exported == read("model/model.safetensors"));

        let seen = sandbox.succeeds("inspect model docs/kettle.md --json").json();
        let first = seen["nodes"][0]["start"].as_u64().unwrap() as usize;
        let tokenizer =
            tokenizers::Tokenizer::from_file(sandbox.path("hf/tokenizer.json")).unwrap();
        assert_eq!(json!(tokenizer.token_to_id("<article-title>")), seen["input_ids"][first]);
        assert_says(&sandbox.fails(2, "export model --out hf"), "not empty");
    }
}

/// Passes the node states on, but asks libtorch for a petabyte if the document is `huge`.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Greedy {}

impl GraphModule for Greedy {
    fn reads(&self) -> Vec<String> {
        vec![TOKENS.to_owned()]
    }

    fn level(&self) -> Level {
        Level::Node
    }

    fn build(&self, _: &Scope, _: Supplies) -> Result<Box<dyn GraphNetwork>> {
        Ok(Box::new(Self {}))
    }
}

impl GraphNetwork for Greedy {
    fn forward(&self, context: &HeadContext) -> Result<Tensor> {
        if context.document.id() == "huge" {
            drop(Tensor::empty([1 << 50], (Kind::Uint8, Device::Cpu)));
        }
        context.encoded.per_node(TOKENS, context.input)
    }
}

/// A signal that counts how often a node of the document `shared` is tokenised.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Counter {}

static SHARED_NODES_TOKENISED: AtomicUsize = AtomicUsize::new(0);

impl Signal for Counter {
    fn labels(&self, _: &InputSettings) -> Vec<String> {
        vec!["node".to_owned()]
    }

    fn label_of(&self, _: &InputSettings, document: &Document, _: NodeId) -> usize {
        SHARED_NODES_TOKENISED.fetch_add(usize::from(document.id() == "shared"), SeqCst);
        0
    }
}

#[test]
fn threads_share_a_predictor_and_a_failed_allocation_fails_only_its_own_call() {
    let (sandbox, mut registry) = (project(), Registry::builtin());
    registry.graph_modules.add::<Greedy>("greedy").unwrap();
    registry.signals.add::<Counter>("counter").unwrap();
    let (mut overrides, mut options) = (Overrides::default(), RunOptions::default());
    let sets = [
        "infusion.tok=['counter']",
        "graph.greedy.type=greedy",
        "tasks.own.heads.evidence.reads=['greedy']",
    ];
    overrides.sets.extend(sets.map(String::from));
    (options.out, options.device) = (Some(sandbox.path("runs/own")), DeviceChoice::Cpu);
    let recipe = Recipe::load(&sandbox.path("own.toml"), &overrides, &registry).unwrap();
    docstruct::run(&recipe, &options, &registry, |_| Ok(())).unwrap();
    let [shared, huge] = ["shared", "huge"].map(|name| {
        sandbox.write(&format!("{name}.md"), "# Title\n\nOne.\n\nTwo more.\n\nThe end.");
        Arc::new(registry.formats.read(&sandbox.path(&format!("{name}.md"))).unwrap())
    });
    let predictor = Predictor::open(&sandbox.path(MODEL), DeviceChoice::Cpu, &registry).unwrap();
    drop((registry, sandbox));

    let ask = |number: usize| {
        let handle = predictor.clone().with_top_evidence(1 + number % 3);
        handle.predict(&shared, Some(&"Why? ".repeat(1 + number))).unwrap()
    };
    let together: Vec<Record> = std::thread::scope(|scope| {
        let asking = |number| {
            let (ask, predictor, huge) = (&ask, &predictor, &huge);
            scope.spawn(move || {
                if number % 2 == 0 {
                    let error = predictor.predict(huge, None).unwrap_err().to_string();
                    assert!(error.contains("allocate") && !error.contains("frame #"), "{error}");
                }
                ask(number)
            })
        };
        let threads: Vec<_> = (0..8).map(asking).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let scores = |record: &Record| {
        let evidence = record.evidence.iter().flatten().map(|node| node.score);
        evidence.chain([record.probabilities.as_ref().unwrap()["a"]]).collect::<Vec<_>>()
    };
    for (number, record) in together.iter().enumerate() {
        let (together, alone) = (scores(record), scores(&ask(number)));
        assert_eq!([together.len(), alone.len()], [2 + number % 3; 2]);
        assert!(together.iter().zip(alone).all(|(one, other)| (one - other).abs() < 1e-5));
    }
    assert_eq!(SHARED_NODES_TOKENISED.load(SeqCst), 4);
}

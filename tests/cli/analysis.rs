//! Where a model helps: `compare`, the controls, `--explain`, the fitted threshold and `encode`.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says};

const RANKER: &str = "--set encoder.checkpoint=checkpoints/bert --set encoder.max_tokens=60 --set tasks.evidence.train={steps=8,batch=4}";

/// Two majority baselines on twelve letters: `a` always says yes, and `b` no. Every third is a yes.
fn opposites() -> Sandbox {
    let sandbox = Sandbox::new();
    let line = |number: usize| {
        let text = format!("# T\n\n## Part\n\nLetter {number}.{}", " More.".repeat(number));
        let label = if number.is_multiple_of(3) { "yes" } else { "no" };
        let source = json!({ "kind": if number < 6 { "<mail>" } else { "web" } });
        format!(
            "{}\n",
            json!({ "id": number, "text": text, "label": label, "evidence": "Letter", "source": source })
        )
    };
    for (name, label) in [("a", "yes"), ("b", "no")] {
        sandbox.write(
            &format!("{name}/train.jsonl"),
            json!({ "text": "Other.", "label": label }).to_string(),
        );
        sandbox.write(&format!("{name}/test.jsonl"), (0..12).map(line).collect::<String>());
        let task = "type = 'classification'\nlabels = ['yes', 'no']\nbaselines.label = 'majority'";
        sandbox.write(
            &format!("{name}.toml"),
            format!("[tasks.own]\n{task}\ndata = {{ type = 'jsonl', path = '{name}' }}"),
        );
        sandbox.succeeds(&format!("run {name}.toml"));
    }
    sandbox
}

fn column(slices: &Value, pointer: &str) -> Value {
    slices["slices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.pointer(pointer).unwrap().clone())
        .collect()
}

#[test]
fn slices_have_scores_and_examples_that_only_one_side_gets_right() {
    let sandbox = opposites();
    let compare = |flags: &str| {
        sandbox.succeeds(&format!("compare runs/a/own/seed-42 runs/b --json {flags}")).json()
    };
    let by_length = compare("--html page.html");
    assert_eq!(
        column(&by_length, "/name"),
        json!(["4 to 6 words", "7 to 9 words", "10 to 12 words", "13 to 15 words"])
    );
    assert_eq!(column(&by_length, "/a/accuracy"), json!(vec![1.0 / 3.0; 4]));
    assert_eq!(by_length["only_a"], json!(["0", "3", "6", "9"]));
    assert_eq!(by_length["only_b"].as_array().unwrap().len(), 8);
    // B less A is 1 on eight documents and -1 on four: 1/3, with a standard error of 0.2843.
    let [low, high] = [0, 1].map(|end| {
        by_length["overall"]["intervals"]["accuracy"]["difference"][end].as_f64().unwrap()
    });
    assert!(
        (low + high - 2.0 / 3.0).abs() < 1e-9 && high - low >= 2.0 * 2.2 * 0.2843,
        "{low} to {high}"
    );
    assert_eq!(column(&compare("--by meta.source.kind"), "/name"), json!(["<mail>", "web"]));
    assert_eq!(column(&compare("--by evidence-depth"), "/name"), json!(["depth 1"]));
    assert_eq!(column(&compare("--by evidence-position"), "/examples"), json!([7, 4, 1]));
    assert_eq!(sandbox.read("page.html").matches(r#"class="badge gold">Gold<"#).count(), 24);
    assert_says(
        &sandbox.succeeds("compare runs/a runs/b").stdout,
        "Only A is right on 4 examples, and only B on 8",
    );
    assert_says(
        &sandbox.fails(2, "compare runs/a runs/b --by meta.sorce"),
        "did you mean `source`?",
    );

    sandbox.succeeds("report runs --by meta.source.kind");
    assert_says(&sandbox.read("report/slices-own-meta-source-kind.svg"), "&lt;mail&gt; (6)");
}

#[test]
fn predictions_without_gold_are_graded_from_the_data_unless_it_has_changed() {
    let sandbox = opposites();
    let expected = sandbox.succeeds("compare runs/a runs/b --json").stdout;
    let file = "runs/a/own/seed-42/predictions-test.jsonl";
    let bare = |it: &Value| {
        format!("{}\n", json!({ "id": it["id"], "document": it["document"], "label": it["label"] }))
    };
    sandbox.write(file, sandbox.json_lines(file).iter().map(bare).collect::<String>());
    assert_eq!(sandbox.succeeds("compare runs/a runs/b --json").stdout, expected);
    sandbox.write("a/test.jsonl", sandbox.read("a/test.jsonl").replace("More", "Less"));
    assert_says(&sandbox.fails(2, "compare runs/a runs/b"), "has changed since the run");
}

#[test]
fn runs_on_other_examples_are_refused_with_the_cause() {
    let sandbox = opposites();
    let lines = sandbox.read("b/test.jsonl");
    for (old, new, cause) in [
        (
            r#""id":7"#,
            r#""id":70"#,
            "only the first has 1 example and only the second 1, such as `7`",
        ),
        (r#""label":"yes""#, r#""label":"no""#, "`0` has another question or other gold"),
        ("More", "Less", "the same ids, but other documents"),
    ] {
        sandbox.write("b/test.jsonl", lines.replace(old, new));
        sandbox.succeeds("run b.toml --force");
        assert_says(&sandbox.fails(2, "compare runs/a runs/b"), cause);
    }
}

fn ranker() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.succeeds("init --task evidence-selection");
    sandbox
}

#[test]
fn a_shuffled_twin_has_the_same_tokens_and_is_paired_in_the_report() {
    let sandbox = ranker();
    let tokens = |flags: &str| {
        let signals =
            "--set encoder.learns=all --set infusion={text=[],tok=['type'],emb=['depth']}";
        let input = sandbox
            .succeeds(&format!(
                "inspect recipe.toml documents/iron.md --json {RANKER} {signals} {flags}"
            ))
            .json();
        serde_json::from_value::<Vec<u32>>(input["input_ids"].clone()).unwrap()
    };
    let (mut plain, mut shuffled) = (tokens(""), tokens("--profile shuffled"));
    assert_ne!(plain, shuffled);
    plain.sort();
    shuffled.sort();
    assert_eq!(plain, shuffled);

    for flags in ["", "--set infusion.control=shuffled --out runs/twin"] {
        sandbox.succeeds(&format!("run recipe.toml {RANKER} --seed 1 {flags}"));
    }
    let report = sandbox.succeeds("report runs");
    assert_says(
        &report.stdout,
        "## Shuffled controls\n\n### evidence, test split: against recipe-shuffled",
    );
    assert!(!report.stderr.contains("warning"), "{}", report.stderr);

    let model = "runs/recipe/evidence/seed-1/model";
    let flat = sandbox
        .succeeds(&format!("evaluate {model} --split test --flatten --predictions flat.jsonl"))
        .json();
    assert_eq!(flat["flattened"], true);
    let (flat, whole) = (
        sandbox.json_lines("flat.jsonl"),
        sandbox.json_lines("runs/recipe/evidence/seed-1/predictions-test.jsonl"),
    );
    assert_eq!(flat[0]["evidence"][0]["heading_path"], json!([]));
    assert_eq!(flat[0]["gold"], whole[0]["gold"]);
    assert!(flat[0]["tokens"].as_u64() < whole[0]["tokens"].as_u64());
    sandbox.succeeds("compare flat.jsonl runs/recipe --html page.html");
}

#[test]
fn an_explanation_is_what_predicting_without_the_node_gives() {
    let sandbox = Sandbox::new();
    sandbox.succeeds("init --task classification");
    sandbox.succeeds("run recipe.toml --set encoder={checkpoint='checkpoints/bert',max_tokens=60} --set tasks.topics.train.epochs=1");
    let predict = |text: &str, flags: &str| {
        sandbox.write("letter.md", text);
        sandbox
            .succeeds(&format!("predict runs/recipe/topics/seed-42/model letter.md --json {flags}"))
            .json()
    };
    let whole = predict("# A\n\nthe model\n\nwe train", "--explain --html page.html");
    let without = predict("# A\n\nwe train", "");
    let gap = |label: &str| {
        whole["probabilities"][label].as_f64().unwrap()
            - without["probabilities"][label].as_f64().unwrap()
    };
    let expected = ["fault", "delivery", "billing"]
        .map(gap)
        .into_iter()
        .fold(0.0, |most, gap| gap.abs().max(most));
    let own = whole["explanation"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["text"] == "the model")
        .unwrap();
    assert!(expected > 0.0 && (own["shift"].as_f64().unwrap() - expected).abs() < 1e-6, "{whole}");
    assert_says(&sandbox.read("page.html"), "Without this, it moves by");
}

#[test]
fn the_threshold_is_fitted_on_dev_and_saved() {
    let sandbox = ranker();
    let flags = format!(
        "{RANKER} --seed 1 --set graph=false --set tasks.evidence.heads.evidence={{type='node-classifier',reads=['tokens']}}"
    );
    let run = |out: &str, more: &str| {
        sandbox.succeeds(&format!("run recipe.toml {flags} --out {out} {more}"));
        let run = format!("{out}/evidence/seed-1");
        let spec = sandbox.json(&format!("{run}/model/docstruct.json"));
        let score =
            sandbox.json(&format!("{run}/metrics.json"))["dev"]["evidence_f1"].as_f64().unwrap();
        (spec["model"]["heads"]["evidence"]["head"]["threshold"].as_f64(), score)
    };
    let (fitted, usual) =
        (run("fitted", ""), run("usual", "--set tasks.evidence.train.fit_threshold=false"));
    assert!(
        fitted.0.is_some() && usual.0.is_none() && fitted.1 > usual.1,
        "{fitted:?} and {usual:?}"
    );
    assert_eq!(
        sandbox.succeeds("evaluate fitted/evidence/seed-1/model").json()["dev"]["evidence_f1"],
        fitted.1
    );
    assert_eq!(run("fixed", "--set tasks.evidence.heads.evidence.threshold=0.3").0, Some(0.3));
    assert!(run("folds", "--set tasks.evidence.data.folds=3").0.is_some_and(|it| it != 0.5));
}

#[test]
fn many_documents_are_encoded_as_each_alone_and_name_their_nodes() {
    let sandbox = ranker();
    sandbox.write("documents/old/iron.md", "# Old iron\n\n## Care\n\nWipe it.");
    sandbox.succeeds(&format!("encode recipe.toml documents --out states {RANKER}"));
    sandbox.succeeds(&format!(
        "encode recipe.toml documents/old/iron.md --out one.safetensors {RANKER}"
    ));
    let read = |name: &str| {
        let bytes = std::fs::read(sandbox.path(name)).unwrap();
        let (length, header) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
        let note: Value =
            serde_json::from_str(&header.metadata().as_ref().unwrap()["docstruct"]).unwrap();
        (
            note["nodes"].clone(),
            header.info("nodes").unwrap().shape[0],
            bytes[8 + length..].to_vec(),
        )
    };
    let own = read("states/old/iron.md.safetensors");
    assert!(own == read("one.safetensors") && own != read("states/iron.md.safetensors"));
    assert_eq!(
        own.0[own.1 - 1],
        json!({ "node": "iron_2", "type": "p", "heading_path": ["Care"] })
    );
    assert_says(
        &sandbox.fails(2, &format!("encode recipe.toml documents --out one.safetensors {RANKER}")),
        "takes a folder",
    );
}

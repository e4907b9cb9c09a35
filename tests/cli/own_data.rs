//! Users' own examples as JSON lines, the general tasks, and the starter project.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says};

const MANUAL: &str = "# Kettle\n\n## Care\n\nUnplug it **first**.\n\n- Wipe the lid\n- Never boil milk\n\n## Warranty\n\nIt lasts two years.\n";

/// A project whose task is `task`, with baselines for a model. `dev.jsonl` is `lines`.
fn project(task: &str, train: &[Value], lines: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "own.toml",
        format!("[tasks.own]\ndata = {{ type = 'jsonl', path = 'data' }}\n{task}"),
    );
    sandbox.write("data/docs/kettle.md", MANUAL);
    sandbox.write("data/train.jsonl", jsonl(train));
    sandbox.write("data/dev.jsonl", lines);
    sandbox
}

fn jsonl(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn about_kettle(mut line: Value) -> Value {
    line.as_object_mut().unwrap().entry("question").or_insert("Why?".into());
    line["document"] = "docs/kettle.md".into();
    line
}

fn dev_scores(sandbox: &Sandbox) -> Value {
    sandbox.succeeds("run own.toml --out out --force");
    sandbox.json("out/own/seed-42/metrics.json")["dev"].take()
}

const ANSWERING: &str =
    "type = 'question-answering'\nbaselines = { answer = 'majority', evidence = 'bm25' }";

#[test]
fn any_listed_answer_is_right_and_a_line_counts_only_for_what_it_has() {
    let lines = [
        json!({ "question": "It lasts how many years?", "answers": ["24 months", "Two years."], "evidence": ["lasts two years"] }),
        json!({ "question": "May I boil milk?", "answers": "three years", "evidence": ["Never boil milk", "Unplug it first."] }),
        json!({ "question": "The lid?", "answers": [] }),
        json!({ "question": "Wipe what lid?", "evidence": [], "answers": "" }),
    ];
    let sandbox = project(
        ANSWERING,
        &[about_kettle(json!({ "question": "How long?", "answer": "two years" }))],
        &jsonl(&lines.map(about_kettle)),
    );
    // Evidence: two hits, a miss, and a selection where there is none.
    assert_eq!(
        dev_scores(&sandbox),
        json!({ "answer_em": 1.0 / 3.0, "answer_f1": 1.5 / 3.0, "evidence_f1": 4.0 / 6.0 })
    );
    let record = &sandbox.json_lines("out/own/seed-42/predictions-dev.jsonl")[1];
    assert!(
        record["id"] == "dev.jsonl:2" && record["evidence"][0]["heading_path"] == json!(["Care"]),
        "{record}"
    );
}

#[test]
fn lines_as_people_write_them_give_the_same_data() {
    let train = [about_kettle(json!({ "answers": ["2"] }))];
    let data_hash = |line: &str| {
        let sandbox = project(ANSWERING, &train, line);
        dev_scores(&sandbox);
        sandbox.json("out/own/seed-42/manifest.json")["identity"]["data"]["dev"].take()
    };
    let clean = r#"{"id": "1", "document": "docs/kettle.md", "question": "Why?", "answers": ["2"], "evidence": ["Unplug it first."]}"#;
    let typed = r#"{"ID": 1, "Document": "docs\\kettle.md", " Question": "Why? ", "Answer": 2, "evidence": "unplug it **first**", "label": " ", "conditions": null, "note": 1}"#;
    assert_eq!(data_hash(&format!("\u{feff}\r\n{typed}\r\n\r\n")), data_hash(clean));
    let second = clean.replace("\"1\"", "\"2\"");
    assert_eq!(
        data_hash(&format!("{clean}\r{second}\r")),
        data_hash(&format!("{clean}\n{second}"))
    );
}

#[test]
fn mistakes_name_their_line_and_cause() {
    let train = [about_kettle(json!({ "answers": ["2"] }))];
    for (line, expected) in [
        (json!({ "question": "Why?" }), "dev.jsonl:2: neither `document`"),
        (json!({ "document": "docs/kettel.md" }), "kettel.md: No such file"),
        (
            about_kettle(json!({ "evidence": "Never boil silk" })),
            "the nearest text is \"Never boil milk\"",
        ),
        (about_kettle(json!({ "answers": [["a"]] })), "dev.jsonl:2: `answers`: expected text"),
        (
            about_kettle(json!({ "answers": "a", "conditions": "Wipe the lid" })),
            "dev.jsonl:2: it has conditions, which need `conditional = true`",
        ),
        (json!({ "text": "x", "query": "Why?" }), "dev.jsonl:2 has no `question`"),
        (json!({ "text": "x", "format": "mardown" }), "did you mean `markdown`?"),
    ] {
        assert_says(
            &project(ANSWERING, &train, &format!("\n{line}")).fails(2, "run own.toml"),
            expected,
        );
    }
    let sandbox = project(
        ANSWERING,
        &[about_kettle(json!({ "answers": "a", "evidance": "Wipe" }))],
        &jsonl(&train),
    );
    let heads = "tasks.own={baselines=false,heads.evidence='node-classifier',train.steps=1}";
    let error = sandbox.fails(
        2,
        &format!(
            "run own.toml --set encoder={{type='t5',checkpoint='checkpoints/t5'}} --set {heads}"
        ),
    );
    assert_says(&error, "`evidance` is not read; did you mean `evidence`?");
    assert_says(&error, "has a target for the head `evidence`");
}

#[test]
fn a_question_that_cannot_fit_stops_the_run_with_its_line() {
    let task = "type = 'question-answering'\nheads.answer = 'generator'\ntrain.steps = 1";
    let line = |question: String| about_kettle(json!({ "question": question, "answers": "a" }));
    for (words, cause) in [(100, "leaves the document none"), (600_000, "more than 1 MiB")] {
        let sandbox = project(task, &[line("Why?".into())], &jsonl(&[line("a ".repeat(words))]));
        let error = sandbox.fails(
            2,
            "run own.toml --set encoder={type='t5',checkpoint='checkpoints/t5',max_tokens=64}",
        );
        assert_says(&error, "example dev.jsonl:1");
        assert_says(&error, cause);
    }
}

#[test]
fn a_recipe_from_another_editor_is_the_same_or_is_told_what_to_retype() {
    let sandbox = project(ANSWERING, &[about_kettle(json!({ "answers": "a" }))], "{}");
    let (clean, expected) =
        (sandbox.read("own.toml"), sandbox.succeeds("check own.toml --json").stdout);
    sandbox.write("mine.TOML", format!("\u{feff}{}", clean.replace('\n', "\r\n")));
    assert_eq!(sandbox.succeeds("check mine.TOML --json").stdout, expected);
    std::fs::remove_file(sandbox.path("data/dev.jsonl")).unwrap();
    sandbox.write("data/test.jsonl", sandbox.read("data/train.jsonl").replace("Why", "How"));
    assert_says(&sandbox.succeeds("run mine.TOML --dry-run").stdout, "runs/mine/own");
    for (right, wrong, help) in
        [(" =", "\u{a0}=", "no-break space"), ("'", "’", "curly quotes"), ("\n", "\r", "line ends")]
    {
        sandbox.write("own.toml", clean.replace(right, wrong));
        assert_says(&sandbox.fails(2, "check own.toml"), help);
    }
}

#[test]
fn conditions_are_quotations_of_nodes() {
    let line = |conditions: Value| {
        about_kettle(json!({ "answers": [{ "text": "yes", "conditions": conditions }] }))
    };
    let task = "type = 'question-answering'\nconditional = true\nbaselines.answer = 'majority'";
    let sandbox = project(
        task,
        &[line(json!("unplug"))],
        &jsonl(&[line(json!(["Unplug it first", "boil milk", "wipe"]))]),
    );
    assert_eq!(
        dev_scores(&sandbox),
        json!({ "answer_em": 1.0, "answer_f1": 1.0, "conditional_em": 0.5, "conditional_f1": 0.5 })
    );
}

#[test]
fn labels_are_the_users_own_in_any_letter_case() {
    let labelled = |labels: &[Value]| {
        labels
            .iter()
            .map(|label| json!({ "text": "Some text.", "label": label }))
            .collect::<Vec<_>>()
    };
    let task = "type = 'classification'\nlabels = ['Urgent', '0']\nbaselines.label = 'majority'";
    let train = labelled(&[json!(0), json!("urgent"), json!(" URGENT")]);
    let sandbox = project(task, &train, &jsonl(&train));
    assert_eq!(
        dev_scores(&sandbox),
        json!({ "classification_f1": 0.8 / 2.0, "accuracy": 2.0 / 3.0 })
    );
    let error =
        project(task, &train, &jsonl(&labelled(&[json!("later")]))).fails(2, "run own.toml");
    assert_says(&error, "dev.jsonl:1: the label `later` is not among");
}

#[test]
fn a_classifier_sees_every_section_and_a_lone_file_is_found_beside_runs() {
    let sandbox = Sandbox::new();
    let lines = ["a", "b", "a b", "b a"]
        .map(|text| json!({ "text": format!("# T\n\n## S\n\n{text}"), "label": &text[..1] }));
    sandbox.write("own/all.jsonl", jsonl(&lines));
    let task = "type = 'classification'\nlabels = ['a', 'b']\nheads.label = 'classifier'\ntrain = { steps = 1, batch = 1 }";
    let data = "data = { type = 'jsonl', path = '.', resplit = { train = 1, dev = 0, test = 1 } }";
    let model = "encoder = { type = 'led', checkpoint = '../checkpoints/led', max_tokens = 64 }\ninput.scope = 'section'";
    sandbox.write("own/own.toml", format!("{model}\n[tasks.own]\n{task}\n{data}"));
    sandbox.succeeds("run own/own.toml --out own/runs");
    sandbox.succeeds("evaluate own/runs/own/seed-42/model --predictions again.jsonl");
    let records = sandbox.json_lines("again.jsonl");
    assert_ne!(records[0]["probabilities"], records[1]["probabilities"]);
}

#[test]
fn the_starter_project_runs_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.succeeds("init new");
    assert!(sandbox.read("new/recipe.toml").starts_with("#:schema ./recipe.schema.json\n"));
    assert_eq!(sandbox.read("new/recipe.schema.json"), sandbox.succeeds("schema").stdout);
    let selector = format!(
        "['encoder.checkpoint={}', 'encoder.max_tokens=64']",
        sandbox.path("checkpoints/bert").display()
    );
    let tiny = "encoder.checkpoint = 'checkpoints/t5'\nselect.profiles = ['quick']";
    sandbox.write(
        "tiny.toml",
        format!("extends = 'new/recipe.toml'\n{tiny}\nselect.set = {selector}"),
    );
    assert_says(&sandbox.succeeds("run tiny.toml").stderr, "training the selector minilm-tree");
    assert!(
        sandbox.json("runs/tiny/questions/seed-42/metrics.json")["test"]["evidence_f1"].is_f64()
    );

    sandbox.write("mine/test.jsonl", "mine");
    assert_says(&sandbox.fails(2, "init mine"), "mine/test.jsonl is there already");
    assert_eq!(std::fs::read_dir(sandbox.path("mine")).unwrap().count(), 1);
}

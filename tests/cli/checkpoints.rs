//! Runs that start from a trained model, and what runs say of text and answers that do not fit.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says};

fn write_split(sandbox: &Sandbox, split: &str, lines: &[Value]) {
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    sandbox.write(&format!("data/{split}.jsonl"), text);
}

/// A recipe `own.toml` on a tiny checkpoint, whose task `t` has the settings of `task`.
fn project(encoder: &str, checkpoint: &str, task: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let recipe = format!(
        "encoder = {{ type = '{encoder}', checkpoint = 'checkpoints/{checkpoint}', max_tokens = 100, dropout = 0 }}\n\
         optimizer.lr = 2e-2\n[tasks.t]\ndata = {{ type = 'jsonl', path = 'data' }}\n{task}"
    );
    sandbox.write("own.toml", recipe);
    sandbox
}

#[test]
fn training_goes_on_from_a_model_whose_labels_are_matched_by_name() {
    let task = "type = 'classification'\nlabels = ['lamp', 'kettle']\nheads.label.type = 'classifier'\ntrain = { steps = 3, batch = 1 }";
    let sandbox = project("led", "led", task);
    let line = |text: &str, label: &str| json!({ "text": text, "label": label });
    write_split(&sandbox, "train", &[line("It shines.", "lamp"), line("It boils.", "kettle")]);
    write_split(&sandbox, "dev", &[line("It glows.", "lamp")]);
    let run = |out: &str, flags: &str| {
        let stderr =
            sandbox.succeeds(&format!("run own.toml --device cpu --out {out} {flags}")).stderr;
        let mut records = sandbox.json_lines(&format!("{out}/t/seed-42/predictions-dev.jsonl"));
        let shares = records[0]["probabilities"].take();
        (shares["lamp"].as_f64().unwrap() / shares["kettle"].as_f64().unwrap(), shares, stderr)
    };
    let (odds, _, stderr) = run("first", "--set infusion.emb=['type']");
    assert!((odds - 1.0).abs() > 0.05 && !stderr.contains("unused"), "{odds} {stderr}");

    let again = "--set encoder.checkpoint=first/t/seed-42/model --set optimizer.lr=1e-12";
    let flags =
        format!("{again} --set infusion.emb=['type'] --set tasks.t.labels=['fan','kettle','lamp']");
    let (odds_again, shares, stderr) = run("second", &flags);
    assert!((odds_again / odds - 1.0).abs() < 1e-4 && shares["fan"].is_f64(), "{shares}");
    assert_says(&stderr, "the head `label`: new rows for `fan`");

    let (.., stderr) = run("third", again);
    assert_says(&stderr, "unused tensors of the checkpoint: `infusion.type.weight`\n");
    let error = sandbox.fails(2, "run own.toml --out x --set encoder.checkpoint=first/t/seed-42");
    assert_says(&error, "first/t/seed-42/model?");
}

#[test]
fn an_answer_is_written_as_it_was_learnt_and_a_cut_one_is_recorded_and_counted() {
    let task = "type = 'question-answering'\nheads.answer = { type = 'generator', beams = 1, max_tokens = 30 }\ntrain = { steps = 80, batch = 1 }";
    let sandbox = project("led", "led", task);
    let answer = "press 'reset' for .5 s";
    let line = |text: &str| [json!({ "text": text, "question": "How?", "answers": [answer] })];
    write_split(&sandbox, "train", &line("The lamp has a button."));
    write_split(&sandbox, "dev", &line("The lamp has a button"));
    let run = |out: &str, flags: &str| {
        let stderr =
            sandbox.succeeds(&format!("run own.toml --device cpu --out {out} {flags}")).stderr;
        let record =
            sandbox.json_lines(&format!("{out}/t/seed-42/predictions-dev.jsonl")).remove(0);
        let manifest = sandbox.json(&format!("{out}/t/seed-42/manifest.json"));
        (record, manifest["inputs"]["train"]["targets_too_long"].clone(), stderr)
    };
    let (record, too_long, stderr) = run("whole", "");
    assert_eq!(record["answers"][0]["text"], answer);
    assert!((0.5..=1.0).contains(&record["answers"][0]["score"].as_f64().unwrap()), "{record}");
    assert!(record["answer_cut"].is_null() && too_long == 0 && !stderr.contains("warning"));

    let flags = "--set encoder.checkpoint=whole/t/seed-42/model --set optimizer.lr=1e-12 \
                 --set tasks.t.train.steps=1 --set tasks.t.heads.answer.max_tokens=6";
    let (record, too_long, stderr) = run("cut", flags);
    assert!(answer.starts_with(record["answers"][0]["text"].as_str().unwrap()));
    assert!(record["answer_cut"] == true && too_long == 1);
    assert_says(&stderr, "1 target longer than the generator's `max_tokens`");
    assert_says(&stderr, "dev: the generator's `max_tokens` cut 1 of 1 answer");
    sandbox.write("lamp.md", "The lamp has a button.");
    let predicted =
        sandbox.succeeds("predict cut/t/seed-42/model lamp.md --question How? --html page.html");
    assert_says(&sandbox.read("page.html"), "The answer was cut");
    assert_says(&predicted.stdout, "cut at the generator's `max_tokens`");
}

#[test]
fn every_command_warns_of_text_that_the_tokenizer_cannot_spell() {
    let task = "type = 'question-answering'\nheads.answer = { type = 'generator', beams = 1, max_tokens = 4 }\ntrain = { steps = 1, batch = 1 }";
    let sandbox = project("t5", "flan", task);
    let line = |text: &str| {
        [json!({ "text": format!("# Box\n\n{text}"), "question": "Why?", "answers": ["小心"] })]
    };
    write_split(&sandbox, "train", &line("It says 小心轻放"));
    write_split(&sandbox, "test", &line("It reads 保修两年"));
    sandbox.write("box.md", "# Box\n\nIt reads 保修两年");
    let model = "out/t/seed-42/model";
    // The questions have 4 characters, the documents 13 and 14, and the answers 2.
    for (command, share) in [
        (
            "run own.toml --out out".to_owned(),
            "30.8% of the text (12 of 39 characters, such as '小')",
        ),
        (format!("evaluate {model}"), "22.2% of the text (4 of 18 characters"),
        (format!("predict {model} box.md --question Why?"), "22.2% of the text (4 of 18"),
        (format!("encode {model} box.md --out states"), "28.6% of the text (4 of 14"),
        ("inspect own.toml box.md --json".to_owned(), "28.6% of the text (4 of 14"),
    ] {
        assert_says(&sandbox.succeeds(&command).stderr, &format!("cannot spell {share}"));
    }
    assert_says(&sandbox.succeeds("inspect own.toml box.md").stdout, "is `<unk>`");
    let inputs = &sandbox.json("out/t/seed-42/manifest.json")["inputs"];
    assert_eq!([&inputs["train"]["unknown_characters"], &inputs["train"]["characters"]], [6, 19]);
}

//! Signals in words, `field` and prompts, from a recipe to a saved model.

use crate::sandbox::{Sandbox, assert_says, tiny};

const MANUAL: &str = "# Kettle\n\n## Care\n\nYou need:\n\n- acid\n- water\n";

#[test]
fn what_cannot_work_is_a_recipe_error_that_says_why() {
    let sandbox = Sandbox::new();
    for (keys, reason) in [
        ("infusion.emb = ['path']", "`path` has only words, but `emb` needs a fixed set of labels"),
        ("infusion.tok = [{type='field', meta='page'}]", "list its `labels`, or move it"),
        ("infusion.text = ['field']", "name a key of the nodes' `meta`"),
        ("infusion.text = [{type='field', patterns=[{label='x', regex='('}]}]", "pattern for `x`"),
        ("infusion.text = [{type='field', meta='a'}, {type='field', meta='b'}]", "each a `name`"),
        ("infusion.emb = [{type='depth', name='a.b'}]", "`a.b` cannot name a signal"),
        ("input.prompt = '{question}'", "must have `{document}` exactly once"),
        ("input.prompt = '{document} {query}'", "unknown placeholder `{query}`"),
        ("input = {prompt = '{document}', markers = true}", "two ways to lay out the input"),
    ] {
        sandbox.write("own.toml", format!("extends = 'led-vanilla'\n{keys}"));
        let error = sandbox.fails(2, "check own.toml");
        assert_says(&error, reason);
        assert_says(&error, "own.toml:2");
    }
    sandbox.write("manual.md", MANUAL);
    let inspect = format!("inspect {} manual.md --question Why", tiny("led-vanilla"));
    for (prompt, reason) in [
        ("{document}.{question}", "reads a question only before the document"),
        ("Read␣{document}", "there is a question, but `input.prompt` has no `{question}`"),
    ] {
        assert_says(&sandbox.fails(2, &format!("{inspect} --set input.prompt='{prompt}'")), reason);
    }
}

#[test]
fn a_saved_model_writes_the_words_and_quotes_evidence_without_them() {
    let sandbox = Sandbox::new();
    sandbox.write("manual.md", MANUAL);
    sandbox.write(
        "own.toml",
        r#"extends = "led-vanilla"
infusion.text = ["path", "type"]
infusion.emb = [{ type = "field", name = "role", meta = "role", labels = ["step"] }]
input.prompt = "Answer: {question} {document} So?"
"#,
    );
    let short = "--set tasks.qasper.train.steps=1 --set tasks.qasper.pretrain.steps=1 --set tasks.qasper.heads.answer=false";
    let run =
        sandbox.succeeds(&format!("run {} --task qasper --out out {short}", tiny("own.toml")));
    assert_says(&run.stderr, "a signal reads `meta.role`, which no node");
    let asked = "out/qasper/seed-42/model manual.md --question Why";
    let input = sandbox.succeeds(&format!("inspect {asked} --json")).json();
    let [start, end] =
        ["start", "end"].map(|key| input["nodes"][3]["words"][key].as_u64().unwrap());
    let words = &input["tokens"].as_array().unwrap()[start as usize..end as usize];
    assert_eq!(words.iter().map(|token| token.as_str().unwrap()).collect::<String>(), "Ġp:");
    let record = sandbox.succeeds(&format!("predict {asked} --json --top 3")).json();
    let evidence = record["evidence"].as_array().unwrap().iter();
    let mut texts: Vec<_> = evidence.map(|node| node["text"].as_str().unwrap()).collect();
    texts.sort_unstable();
    assert_eq!(texts, ["You need:", "acid", "water"]);
}

//! `ask` over a folder, and `convert --to nodes`.

use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, project};

const BM25: &str = "ask docs --with baseline-bm25";

fn library() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("docs/kettle.pdf", fs::read(project("examples/kettle.pdf")).unwrap());
    sandbox.write(
        "docs/acme/bike.md",
        "# Bike\n\n## Warranty\n\nIt lasts 5 years.\n\n## Tyres\n\nPump <b>them</b> `<up>`.",
    );
    sandbox.write("docs/photo.png", "no document");
    sandbox
}

/// The default recipe on tiny checkpoints.
fn tiny(threshold: f64) -> String {
    let selector = format!(
        "['encoder.checkpoint=checkpoints/bert','encoder.max_tokens=128','tasks.questions.heads.evidence.threshold={threshold}']"
    );
    format!("--set encoder.checkpoint=checkpoints/flan --set select.set={selector}")
}

fn cited<'a>(record: &'a Value, key: &str) -> Vec<&'a Value> {
    record["evidence"].as_array().unwrap().iter().map(|it| &it[key]).collect()
}

#[test]
fn a_passage_is_cited_with_its_file_headings_and_page() {
    let sandbox = library();
    let text = sandbox.succeeds(&format!("{BM25} -q When␣do␣I␣replace␣the␣filter? --top 1")).stdout;
    assert_says(
        &text,
        "[1] docs/kettle.pdf, Care > The filter, page 1\n    Replace it every six months.",
    );
    // The name of a folder chooses its documents.
    let record = sandbox
        .succeeds(&format!("{BM25} -q How␣many␣years␣is␣Acme's␣warranty? --json --html a.html"))
        .json();
    assert_eq!(cited(&record, "document"), ["docs/acme/bike.md"; 2]);
    assert_eq!(record["evidence"][0]["heading_path"], json!(["Warranty"]));
    let page = sandbox.read("a.html");
    assert!(page.contains("&lt;up&gt;") && !page.contains("receipt"), "{page}");

    let rows = sandbox.succeeds("convert docs/kettle.pdf --to nodes").stdout;
    let last: Value = serde_json::from_str(rows.lines().last().unwrap()).unwrap();
    let found = ["type", "heading_path", "page", "text"].map(|key| &last[key]);
    assert_eq!(
        json!(found),
        json!(["p", ["Warranty"], 2, "Keep your receipt, as the shop will ask for it."])
    );
}

#[test]
fn a_name_that_other_documents_mention_still_ranks_the_passages() {
    let sandbox = Sandbox::new();
    sandbox.write("docs/vpn-setup.md", "# Setup\n\nInstall the client.");
    sandbox.write(
        "docs/help.md",
        "# Help\n\nReset a password here.\n\nReset a VPN password at the desk.",
    );
    let record = sandbox.succeeds(&format!("{BM25} -q Reset␣my␣VPN␣password? --json")).json();
    assert_eq!(record["evidence"][0]["text"], "Reset a VPN password at the desk.");
}

#[test]
fn only_changed_files_are_read_again() {
    let sandbox = library();
    let ask = || sandbox.succeeds(&format!("{BM25} -q tyres␣pump --json"));
    let (first, second) = (ask(), ask());
    assert_says(&first.stderr, "; 0 from the cache");
    assert_says(&second.stderr, "; 2 from the cache");
    assert_eq!(first.stdout, second.stdout);
    sandbox.write("docs/acme/bike.md", "# Bike\n\nPump the tyres hard.");
    let changed = ask();
    assert_says(&changed.stderr, "; 1 from the cache");
    assert_eq!(changed.json()["evidence"][0]["text"], "Pump the tyres hard.");
}

#[test]
fn no_answer_is_given_without_evidence_that_passes_the_threshold() {
    let sandbox = library();
    sandbox.write("asked.txt", "Is the lid open?\r\n\r\nDoes it boil?\r\n");
    let ask = |threshold, decline: &str| {
        let head = format!("--set tasks.questions.heads.answer.decline_above={decline}");
        let flags = format!("ask docs --questions asked.txt --json {} {head}", tiny(threshold));
        sandbox.write("found.jsonl", sandbox.succeeds(&flags).stdout);
        let records = sandbox.json_lines("found.jsonl");
        assert!(records.iter().all(|record| cited(record, "score").len() == 3), "{records:?}");
        records.iter().map(|record| record["answers"].as_array().unwrap().len()).collect_vec()
    };
    assert_eq!(ask(0.0, "false"), [1, 1]);
    assert_eq!(ask(0.99999, "false"), [0, 0]);
    let text = sandbox.succeeds(&format!("ask docs -q Is␣it␣hot? {}", tiny(0.99999))).stdout;
    assert_says(&text, "The documents do not say.");
}

#[test]
fn what_cannot_be_asked_is_refused() {
    let sandbox = library();
    sandbox.write("cut.pdf", "%PDF-1.4\n");
    for (arguments, cause) in [
        ("ask docs", "give `--question` or `--questions`"),
        ("ask docs -q ␣", "is empty"),
        ("ask absent -q Why?", "absent"),
        ("ask cut.pdf -q Why?", "cut.pdf: the PDF is damaged"),
        ("ask docs -q Why? --with minilm-tree", "needs training"),
    ] {
        assert_says(&sandbox.fails(2, arguments), cause);
    }
}

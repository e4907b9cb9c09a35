//! `convert`, `inspect` and `encode`.

use std::collections::HashMap;

use docstruct::tch::Tensor;
use serde_json::{Value, json};

use crate::sandbox::{ROWS_OF_TABLE_2, Sandbox, assert_says, itg, small_document, tiny};

fn with_document() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("d.json", small_document().to_string());
    sandbox
}

fn inspect(recipe: &str, flags: &str) -> Value {
    with_document().succeeds(&format!("inspect {} d.json --json {flags}", tiny(recipe))).json()
}

#[test]
fn itg_keeps_every_key_span_and_reference() {
    let mut document = small_document();
    document["nodes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"ix": "r", "content": "Ref", "ntype": "ref", "year": 1.25}));
    document["span_nodes"] = json!([{"ix": "d_2@0", "content": "We", "ntype": "s", "src_ix": "d_2", "start": 0, "end": 1, "label": {}}]);
    document["edges"]
        .as_array_mut()
        .unwrap()
        .push(json!({"src_ix": "d_2", "tgt_ix": "d_2@0", "etype": "link", "meta": {"by": "é"}}));
    document["_ix_counter"] = 9.into();
    let sandbox = Sandbox::new();
    sandbox.write("D.JSON", format!("\u{feff}{document:#}").replace('\n', "\r\n"));
    assert_eq!(sandbox.succeeds("convert D.JSON").json(), document);
    insta::assert_snapshot!("outline", sandbox.succeeds("convert D.JSON --to outline").stdout);
}

#[test]
fn a_graph_that_is_no_tree_is_refused_with_its_node() {
    // Edges 2n - 2 and 2n - 1 are the `parent` and `next` edges into node n.
    let changes = [
        ("/edges/4/src_ix", "d_4", "node `d_3` does not come after its parent `d_4`"),
        ("/edges/5/etype", "link", "no `next` edges lead from the root `d_0` to node `d_3`"),
        ("/edges/4/etype", "link", "node `d_3` has no parent"),
        ("/edges/4/tgt_ix", "d_2", "node `d_2` has two parents"),
        ("/edges/13/tgt_ix", "d_0", "the `next` edges form a cycle"),
        ("/edges/0/tgt_ix", "x", "`edges[0]` names no node: `x`"),
        ("/nodes/1/ix", "d_0", "two nodes have the id `d_0`"),
    ];
    let sandbox = Sandbox::new();
    for (pointer, value, message) in changes {
        let mut document = small_document();
        *document.pointer_mut(pointer).unwrap() = value.into();
        sandbox.write("d.json", document.to_string());
        assert_eq!(sandbox.fails(2, "convert d.json"), format!("error: d.json: {message}\n"));
    }
}

#[test]
fn unreadable_documents_are_named_with_their_place() {
    let sandbox = Sandbox::new();
    let files: [(&str, &[u8], &str); 5] = [
        ("cut.json", b"{\n\"nodes\": [", "at line 2 column 10"),
        ("empty.json", br#"{"nodes": [], "edges": []}"#, "the document has no nodes"),
        ("latin.json", b"{\n\"caf\xe9\"}", "latin.json: line 2: not UTF-8"),
        ("nan.json", br#"{"meta": NaN}"#, "JSON has no `NaN`; write `null`"),
        ("paper.odt", b"", "unknown document format"),
    ];
    for (name, content, message) in files {
        sandbox.write(name, content);
        assert_says(&sandbox.fails(2, &format!("convert {name}")), message);
    }
    assert_says(&sandbox.fails(2, "convert absent.json"), "absent.json: No such file");
}

#[test]
fn an_empty_file_is_refused_and_a_title_alone_is_encoded() {
    let sandbox = Sandbox::new();
    for (name, text) in
        [("d.md", " \n"), ("d.html", ""), ("d.txt", "\u{feff}"), ("d.xml", "<article/>")]
    {
        sandbox.write(name, text);
        let expected = format!("error: {name}: the document is empty\n");
        assert_eq!(sandbox.fails(2, &format!("convert {name}")), expected);
    }
    for title in ["Title", ""] {
        sandbox.write("d.json", itg(&[("article-title", title, 0)]).to_string());
        sandbox.succeeds(&format!("encode {} d.json --out e --device cpu", tiny("led-vanilla")));
    }
}

#[test]
fn each_infusions_input_is_as_recorded() {
    let sandbox = with_document();
    for model in ["led", "longt5"] {
        let show = |row| {
            format!(
                "== {row}\n{}",
                sandbox
                    .succeeds(&format!(
                        "inspect {} d.json --question What␣data?",
                        tiny(&format!("{model}-{row}"))
                    ))
                    .stdout
            )
        };
        insta::assert_snapshot!(format!("{model}-inputs"), ROWS_OF_TABLE_2.map(show).concat());
    }
}

#[test]
fn emb_marks_a_nodes_tokens_but_sep_only_its_first() {
    let input = inspect("led-tok-type", "--question Why? --set infusion.emb=['depth','sep']");
    let length = input["input_ids"].as_array().unwrap().len();
    let (mut depths, mut starts) = (vec![0; length], vec![0; length]);
    for (node, depth) in input["nodes"].as_array().unwrap().iter().zip([1, 2, 3, 2, 3, 4, 4]) {
        let [start, end] = ["start", "end"].map(|key| node[key].as_u64().unwrap() as usize);
        depths[start..end].fill(depth);
        starts[start] = 1;
    }
    assert_eq!(input["emb"], json!({"depth": depths, "sep": starts}));
    let question_end =
        input["tokens"].as_array().unwrap().iter().position(|token| token == "</s>").unwrap();
    assert_eq!(
        input["global_attention"],
        json!((0..length).map(|index| u8::from(index <= question_end)).collect::<Vec<_>>())
    );
    // The paper's order after the 400 ordinary tokens: <p>, <title>, <article-title>, <abstract>.
    assert_eq!(input["input_ids"][question_end + 1], 402);
}

#[test]
fn settings_decide_which_nodes_are_read_and_may_be_evidence() {
    let candidates = |flags: &str| {
        let input = inspect("led-vanilla", flags);
        let nodes =
            input["nodes"].as_array().unwrap().iter().filter(|node| node["candidate"] == true);
        nodes.map(|node| node["node"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(candidates(""), ["d_2", "d_7"]);
    assert_says(
        &with_document().succeeds(&format!("inspect {} d.json", tiny("led-vanilla"))).stderr,
        "left out by type: 1 `list`",
    );
    assert_eq!(candidates("--set input.aliases.list=p"), ["d_2", "d_6", "d_7"]);
    assert_eq!(
        candidates("--set tasks.qasper.input.evidence=['title'] --task qasper"),
        ["d_3", "d_4"]
    );
}

#[test]
fn truncation_keeps_the_end_token_and_is_counted() {
    let [whole, cut] =
        ["", "--set encoder.max_tokens=8"].map(|flags| inspect("led-tok-sep", flags));
    let ids = whole["input_ids"].as_array().unwrap();
    assert_eq!(cut["input_ids"], json!([&ids[..7], &[json!(2)]].concat()));
    let lost = whole["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|node| node["end"].as_u64() > Some(7))
        .count();
    assert_eq!(cut["cut"], json!({"tokens": ids.len() - 8, "nodes": lost}));
    let command = format!(
        "inspect {} d.json --set encoder.max_tokens=8 --question a␣b␣c␣d␣e␣f",
        tiny("led-vanilla")
    );
    assert_says(
        &with_document().fails(2, &command),
        "leaves the document none of `encoder.max_tokens` = 8",
    );
}

#[test]
fn encode_writes_what_inspect_shows() {
    let sandbox = with_document();
    sandbox.succeeds(&format!(
        "encode {} d.json --question Why? --device cpu --out e.safetensors",
        tiny("led-tok-type")
    ));
    let tensors: HashMap<_, _> =
        Tensor::read_safetensors(sandbox.path("e.safetensors")).unwrap().into_iter().collect();
    let input = inspect("led-tok-type", "--question Why?");
    for name in ["input_ids", "global_attention"] {
        assert_eq!(json!(Vec::<i64>::try_from(&tensors[name]).unwrap()), input[name]);
    }
    let spans: Vec<_> = input["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| [&node["start"], &node["end"]])
        .collect();
    assert_eq!(json!(Vec::<Vec<i64>>::try_from(&tensors["node_spans"]).unwrap()), json!(spans));
    assert_eq!(tensors["hidden"].size(), [tensors["input_ids"].size()[0], 16]);
}

#[test]
fn the_manual_names_every_key_of_the_json_and_segments_lie_end_to_end() {
    let input = inspect("led-control-atomic", "");
    let manual = include_str!("../../docs/commands.md").split("## The keys of").nth(1).unwrap();
    let manual = manual.split("\n## ").next().unwrap();
    for table in [&input, &input["nodes"][0], &input["sections"][0], &input["cut"]] {
        for key in table.as_object().unwrap().keys() {
            assert_says(manual, &format!("`{key}`"));
        }
    }
    let mut end = 0;
    for (index, length) in input["segments"].as_array().unwrap().iter().enumerate() {
        let start = end;
        end += length.as_u64().unwrap();
        assert_eq!(input["segment_spans"][index], json!({"start": start, "end": end}));
    }
    assert_eq!(end as usize, input["input_ids"].as_array().unwrap().len());
}

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use flate2::write::GzEncoder;
use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Jsonl, holds_examples};
use crate::Registry;
use crate::data::dataset::{
    Answer, Data, DataFiles, DataSettings, Location, Reference, Split, fingerprint,
};

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn load_with(folder: &TempDir, mut settings: Value) -> Result<Data, String> {
    settings["path"] = json!(folder.path().join(settings["path"].as_str().unwrap_or_default()));
    let settings: DataSettings = serde_json::from_value(settings).unwrap();
    settings
        .load(&Jsonl {}, &[], &Registry::builtin().formats)
        .map_err(|error| format!("{error:#}"))
}

fn load(files: &[(&str, &[u8])]) -> Result<Data, String> {
    load_with(&folder(files), json!({}))
}

fn ids(data: &Data) -> String {
    let of_split = |(split, examples): (_, &Vec<crate::data::dataset::Example>)| {
        format!("{split} {}", examples.iter().map(|example| &example.id).join(" "))
    };
    data.splits.iter().map(of_split).join("; ")
}

/// The annotation of a line with these entries.
fn reference(entries: &str) -> Result<Reference, String> {
    let line = format!(r#"{{"text": "Keep it dry.\n\nIt lasts 2 years.", {entries}}}"#);
    let data = load(&[("train.jsonl", line.as_bytes())])?;
    Ok(data.splits[&Split::Train][0].references[0].clone())
}

fn gzipped(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

const A: &[u8] = br#"{"text": "A."}"#;
const B: &[u8] = br#"{"text": "B."}"#;

#[test]
fn numbers_stay_as_they_are_written() {
    let answers =
        reference(r#""answers": [1.50, 2, -0.10, 1e3, "a \" 1.0", 12345678901234567890123]"#);
    let expected = ["1.50", "2", "-0.10", "1e3", "a \" 1.0", "12345678901234567890123"];
    assert_eq!(answers.unwrap().answers, expected.map(Answer::new));
}

#[test]
fn answers_in_columns_are_the_same_as_in_rows() {
    let rows = r#""answers": [{"text": "yes", "conditions": ["dry"]}, "no"]"#;
    let columns =
        r#""answers": {"Text": ["yes", "no"], "conditions": [["dry"], []], "id": [1, 2]}"#;
    let answers = reference(columns).unwrap().answers;
    assert_eq!(answers[0].conditions, ["Keep it dry."]);
    assert_eq!(answers, reference(rows).unwrap().answers);
    assert!(reference(r#""answers": {"text": [], "answer_start": []}"#).unwrap().has("answers"));
}

#[test]
fn what_would_be_misread_is_refused_with_its_cause() {
    for (entries, cause) in [
        (r#""answers": "['2 years', 'two years']""#, "turned into a string"),
        (r#""answers": "[]""#, "turned into a string"),
        (r#""answers": "[\"a\"]""#, "turned into a string"),
        (r#""answers": "{'text': array(['a'], dtype=object)}""#, "turned into a string"),
        (r#""evidence": "['Keep it dry.']""#, "turned into a string"),
        (r#""answers": {"text": ["a"], "conditions": ["dry", "lasts"]}"#, "have 1 and 2 items"),
        (r#""label": ["a", "b"]"#, "`label`: expected one value, not a list of 2"),
        (r#""evidence": NaN"#, "no `NaN`; write `null`"),
    ] {
        let error = reference(entries).unwrap_err();
        assert!(error.contains("train.jsonl:1: ") && error.contains(cause), "{error}");
    }
    for (entries, answer) in [(r#""answers": "[0, 1]""#, "[0, 1]"), (r#""answers": ["[]"]"#, "[]")]
    {
        assert_eq!(reference(entries).unwrap().answers, [Answer::new(answer)]);
    }
}

#[test]
fn blank_annotations_are_counted_with_the_way_to_say_none() {
    let lines = b"{\"text\": \"a\", \"answers\": []}\n{\"text\": \"b\", \"answers\": null}\n{\"text\": \"c\", \"answer\": \"\"}";
    let data = load(&[("train.jsonl", lines)]).unwrap();
    assert_eq!(data.counts["blank_answers"], 2);
    assert!(data.notes[0].contains("2 lines, such as train.jsonl:2; write `[]`"), "{data:?}");
}

#[test]
fn squads_layout_gives_an_example_per_question() {
    let questions = json!([
        { "id": "k", "question": "When?", "answers": [{ "text": "1990", "answer_start": 0 }] },
        { "question": "Why?", "is_impossible": true },
    ]);
    let paragraphs = json!([{ "context": "1990. A *key* year.", "qas": questions }]);
    let squad = json!({ "version": "v2.0", "data": [{ "title": "T", "paragraphs": paragraphs }] });
    for text in [format!("{squad}"), format!("{squad:#}")] {
        let data = load(&[("dev-v2.0.json", text.as_bytes())]).unwrap();
        assert_eq!(ids(&data), "dev k dev-v2.0.json:1.2");
        let [first, second] = &data.splits[&Split::Dev][..] else { panic!() };
        assert!(first.document.outline().ends_with("[p] 1990. A *key* year.\n"));
        assert_eq!(first.references[0].answers, [Answer::new("1990")]);
        assert!(second.references[0].has("answers") && second.references[0].answers.is_empty());
    }
}

#[test]
fn splits_may_be_zipped_sharded_or_arrays_and_other_forms_are_named() {
    let data = load(&[
        ("train-00000-of-00002.jsonl", A),
        ("train-00001-of-00002.jsonl", A),
        ("Validation.JSONL.GZ", &gzipped(B)),
        ("test.json", br#"[{"text": "C."}, {"text": "D."}]"#),
    ]);
    assert_eq!(
        ids(&data.unwrap()),
        "train train-00000-of-00002.jsonl:1 train-00001-of-00002.jsonl:1; dev Validation.JSONL.GZ:1; test test.json:1 test.json:2"
    );
    let data = load(&[("train.jsonl", A), ("train.json", B), ("dev.xlsx", B)]).unwrap();
    assert_eq!(ids(&data), "train train.jsonl:1");
    assert!(data.notes[0].contains("dev.xlsx is not read; if it is the dev split"));
    assert!(load(&[("train-0-of-2.jsonl", A)]).unwrap_err().contains("has 2 shards"));
    assert!(
        load(&[("train.jsonl.gz", &gzipped(A)[..20])]).unwrap_err().contains("not a whole gzip")
    );
}

#[test]
fn only_the_named_folder_holds_splits() {
    let folder = folder(&[
        ("train.jsonl", A),
        ("old/test.jsonl", B),
        ("runs/r/t/seed-1/predicting/dev.jsonl", B),
    ]);
    symlink(".", folder.path().join("loop")).unwrap();
    let data = load_with(&folder, json!({})).unwrap();
    assert_eq!((ids(&data).as_str(), data.notes.len()), ("train train.jsonl:1", 0));
    assert!(load(&[("old/train.jsonl", A)]).unwrap_err().contains("are not searched"));
}

#[test]
fn copies_of_training_examples_leave_dev_and_test() {
    let train = br#"{"document": "a.md", "question": "How long?"}"#;
    let lines = br#"{"document": "copy.html", "question": "how  long?"}
{"text": "It lasts\n**2** years.", "question": "How long?"}
{"document": "a.md", "question": "Why?"}"#;
    let load = |dev: &[u8], test: &[u8]| {
        let (markdown, html) = (b"It lasts 2 years.", b"<p>It lasts <b>2</b> years.");
        load(&[
            ("a.md", markdown),
            ("copy.html", html),
            ("train.jsonl", train),
            ("dev.jsonl", dev),
            ("test.jsonl", test),
        ])
    };
    let data = load(lines, lines).unwrap();
    assert_eq!(ids(&data), "train train.jsonl:1; test test.jsonl:3");
    let counts = ["test_examples_in_train", "dev_examples_in_train", "dev_examples_in_test"];
    assert_eq!(counts.map(|name| data.counts[name]), [2, 2, 1]);
    assert!(load(B, train).unwrap_err().contains("none is left to score"));
    assert!(load(train, B).unwrap().notes[0].contains("every dev example is also in train"));
}

#[test]
fn a_title_is_content_even_if_the_file_is_named_after_it() {
    let data = load(&[
        ("Lamp.md", b"# Lamp\n\nIt is on."),
        ("Lamp copy.md", b"# Lamp\n\nIt is on."),
        ("Fan.md", b"# Fan\n\nIt is on."),
        ("train.jsonl", br#"{"document": "Lamp.md"}"#),
        ("test.jsonl", br#"[{"document": "Lamp copy.md"}, {"document": "Fan.md"}]"#),
    ]);
    assert_eq!(ids(&data.unwrap()), "train train.jsonl:1; test test.jsonl:2");
}

#[test]
fn resplit_pools_copies_before_any_is_left_out() {
    let lines = (0..10).map(|number| json!({ "text": format!("Text {number}.") })).join("\n");
    let folder = folder(&[("train.jsonl", lines.as_bytes()), ("test.jsonl", lines.as_bytes())]);
    let data = load_with(&folder, json!({ "resplit": {} })).unwrap();
    assert_eq!(data.splits.values().map(Vec::len).collect_vec(), [12, 4, 4]);
}

#[test]
fn items_are_quoted_with_or_without_their_numbers_and_released_runs_see_none() {
    let project = |marks: [&str; 3]| {
        let manual = format!("{} Rinse\n{} Rinse the lid\n{} Dry it", marks[0], marks[1], marks[2]);
        let line = json!({ "document": "a.md", "answers": "yes", "conditions": "Rinse", "evidence": "the lid\nDry" });
        folder(&[("a.md", manual.as_bytes()), ("train.jsonl", line.to_string().as_bytes())])
    };
    let (numbered, bulleted) = (project(["1.", "2.", "3."]), project(["-"; 3]));
    let data = load_with(&numbered, json!({})).unwrap();
    let reference_read = &data.splits[&Split::Train][0].references[0];
    assert_eq!(reference_read.answers[0].conditions, ["1. Rinse"]);
    assert_eq!(reference_read.evidence.len(), 2);
    let line = br#"{"text": "1. Rinse\n2. Rinse", "evidence": "2. Rinse"}"#;
    let data = load(&[("train.jsonl", line)]).unwrap();
    assert_eq!(json!(data.splits[&Split::Train][0].references[0].evidence), json!([2]));

    // Version 0.1.0 read both kinds of list alike.
    let released = [numbered, bulleted].map(|folder| {
        let settings: DataSettings =
            serde_json::from_value(json!({ "path": folder.path() })).unwrap();
        let data = settings.load_as_released(&Jsonl {}, &Registry::builtin().formats).unwrap();
        fingerprint(&data.splits[&Split::Train]).unwrap()
    });
    assert_eq!(released[0], released[1]);
}

#[test]
fn published_layouts_are_told_from_own_examples() {
    for (name, text, is_own) in [
        ("test.json", r#"[{"context": "a", "question": "b"}]"#, true),
        ("mine.jsonl", "{", true),
        ("dev.json", r#"[{"url": "u", "scenario": "a", "question": "b"}]"#, false),
        ("validation.jsonl", r#"{"full_text": {}, "qas": {}}"#, false),
        ("deep-dev.jsonl", r#"{"nodes": []}"#, false),
    ] {
        let folder = folder(&[(name, text.as_bytes())]);
        let files = DataFiles::gather(&[Location(folder.path().display().to_string())]).unwrap();
        assert_eq!(holds_examples(&files).unwrap(), is_own, "{name}");
    }
}

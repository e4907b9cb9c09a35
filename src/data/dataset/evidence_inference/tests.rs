use std::fs;
use std::path::Path;

use itertools::Itertools;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::BadInput;
use crate::data::dataset::{Example, Location, Split};
use crate::testing::real_data;

const PROMPTS: &str = "PromptID,PMCID,Outcome,Intervention,Comparator\n1,7,pain ,tea,water\n";
const ANNOTATIONS_HEADER: &str = "UserID,PromptID,PMCID,Valid Label,Valid Reasoning,Label,\
    Annotations,Label Code,In Abstract,Evidence Start,Evidence End\n";
const PAIN_FELL: &str = "0,1,7,True,True,significantly decreased,Pain fell.,-1,UNK,5,15\n";
const XML: &str = "<article><body><sec><title>Résumé</title><p>Pain fell.</p></sec></body>\
    <floats-group><fig><caption><p>Mood rose.</p></caption></fig></floats-group></article>";

/// One article with one prompt, in the official layout under `annotations`.
struct Fixture(TempDir);

impl Fixture {
    fn with_rows(rows: &str) -> Self {
        Self(TempDir::new().unwrap())
            .with("annotations_merged.csv", &format!("{ANNOTATIONS_HEADER}{rows}"))
            .with("prompts_merged.csv", PROMPTS)
            .with("splits/train_article_ids.txt", "7")
            .with("xml_files/PMC7.nxml", XML)
            .with("txt_files/PMC7.txt", "ééé:\nPain fell.\nMood rose.")
    }

    fn with(self, relative: &str, text: &str) -> Self {
        let path = self.0.path().join("annotations").join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    fn load(&self, skip_broken: bool) -> Result<Data> {
        load(self.0.path(), Tree::Sections, skip_broken)
    }

    /// The message, with paths relative to the data.
    fn error(&self) -> String {
        let error = self.load(false).unwrap_err();
        assert!(error.is::<BadInput>());
        error.to_string().replace(&format!("{}/annotations/", self.0.path().display()), "")
    }
}

fn load(folder: &Path, tree: Tree, skip_broken: bool) -> Result<Data> {
    let files = DataFiles::gather(&[Location(folder.display().to_string())])?;
    EvidenceInference { tree, skip_broken, is_for_scoring: false }.load(&files, &Default::default())
}

/// Each reference's label and the text of its evidence.
fn references(example: &Example) -> Vec<(&str, Vec<&str>)> {
    let references = example.references.iter().map(|reference| {
        let evidence = reference.evidence.iter().map(|&id| example.document.node(id).text());
        (reference.label.as_deref().unwrap(), evidence.collect())
    });
    references.collect()
}

fn only_example(data: &Data) -> &Example {
    data.splits.values().flatten().exactly_one().ok().unwrap()
}

fn assert_is_the_plain_example(data: &Data) {
    let example = only_example(data);
    assert_eq!((example.id.as_str(), example.document.id()), ("1", "PMC7"));
    let question = "With respect to pain, characterize the reported difference between patients \
        receiving tea and those receiving water.";
    assert_eq!(example.question.as_deref(), Some(question));
    assert_eq!(references(example), [(LABELS[0], vec!["Pain fell."])]);
}

#[test]
fn the_sample_loads_in_both_trees() {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("recipes/sample/evidence-inference");
    for tree in [Tree::Sections, Tree::Authors] {
        let data = load(&sample, tree, false).unwrap();
        assert_eq!(data.splits.values().map(Vec::len).collect_vec(), [18, 6, 6]);
        let example = &data.splits[&Split::Train][0];
        assert!(references(example)[0].1[0].starts_with("Cough frequency was significantly lower"));
        assert_eq!(
            example.document.outline().matches("Methods").count() > 1,
            tree == Tree::Authors
        );
    }
}

#[test]
fn rows_of_one_user_are_one_reference_and_quirks_are_not_broken() {
    let rows = [
        PAIN_FELL,
        "1,1,7,1,1,significantly increase,\"a\nb\",1,0,-1,-1\n",
        "0,1,7,TRUE,TRUE,significantly decreased,Mood rose.,-1,UNK,16,29\n",
        "2,1,7,True,False,no significant difference,,0,UNK,5,15\n",
        "3,1,7,True,True,invalid prompt,,,UNK,,\n",
        "0,911,7,True,True,significantly decreased,Pain fell.,-1,UNK,5,15\n",
        "0,3,8,True,True,significantly decreased,Pain fell.,-1,UNK,5,15\n",
    ];
    let prompts = format!("{PROMPTS}2,7,a,b,c\n911,7,a,b,c\n3,8,a,b,c\n");
    let data = Fixture::with_rows(&rows.concat())
        .with("prompts_merged.csv", &prompts)
        .load(false)
        .unwrap();
    let expected = [(LABELS[0], vec!["Pain fell.", "Mood rose."]), (LABELS[2], vec![])];
    assert_eq!(references(only_example(&data)), expected);
    assert_eq!(
        (data.counts["rows_marked_invalid"], data.counts["evidence_without_offsets"]),
        (2, 1)
    );
    let notes = [
        "left out 1 prompt that the data set's README warns against, 1 prompt without a valid \
         annotation, 1 prompt whose article is in no split",
        "of 3 evidence spans, 66.67% match one node, 33.33% none and 0.00% several \
         (the paper: 92.03%, 5.10% and 2.07%)",
    ];
    assert_eq!(data.notes, notes);
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let tables = [
        PROMPTS.to_owned(),
        PROMPTS.replace(',', ";"),
        PROMPTS.replace("1,7,", "1.0,7.0,").replace('\n', "\r"),
        format!("\u{feff}{}", PROMPTS.replace(',', "\t").replace('\n', "\r\n")),
        "Prompts, 2020\n\n prompt_id ,pmcid,Note,OUTCOME,Intervention,Comparator,\n,,,\n1,PMC7,,pain,tea,water,\n".to_owned(),
    ];
    for table in tables {
        let fixture = Fixture::with_rows(PAIN_FELL)
            .with("prompts_merged.csv", &table)
            .with("txt_files/PMC7.txt", "ééé:\r\nPain fell.");
        assert_is_the_plain_example(&fixture.load(false).unwrap());
    }
}

#[test]
fn the_official_place_wins_over_files_of_the_same_name() {
    let fixture = Fixture::with_rows(PAIN_FELL).with("other/PMC7.txt", "").with("../PMC7.nxml", "");
    assert_is_the_plain_example(&fixture.load(false).unwrap());
}

#[test]
fn an_empty_text_file_gives_way_to_the_quotations_of_its_rows() {
    for empty in ["", "\n"] {
        let fixture = Fixture::with_rows(PAIN_FELL).with("txt_files/PMC7.txt", empty);
        let data = fixture.load(false).unwrap();
        assert_is_the_plain_example(&data);
        assert!(data.notes[0].starts_with("PMC7.txt is empty"), "{:?}", data.notes);
        assert_eq!(fixture.load(true).unwrap().counts["broken_rows_skipped"], 1);
    }
}

#[test]
fn a_wrong_header_is_named() {
    let error =
        |table: &str| Fixture::with_rows(PAIN_FELL).with("prompts_merged.csv", table).error();
    assert_eq!(
        error(&PROMPTS.replace("Outcome", "Result")),
        "prompts_merged.csv: the header lacks `Outcome`"
    );
    assert_eq!(
        error("PromptID,PMCID,Outcome,Intervention,Comparator,pmcid"),
        "prompts_merged.csv: the header repeats `PMCID`"
    );
    assert!(error("").starts_with("prompts_merged.csv: no header with the columns `PromptID`"));
}

#[test]
fn what_a_failed_export_leaves_empty_is_named() {
    let error = Fixture::with_rows(PAIN_FELL).with("splits/test_article_ids.txt", "\n").error();
    assert!(error.starts_with("splits/test_article_ids.txt: the file is empty"), "{error}");
    let fixture =
        Fixture::with_rows(PAIN_FELL).with("prompts_merged.csv", &PROMPTS.replace("water", ""));
    assert!(
        fixture.load(false).unwrap().notes[0].starts_with("kept 1 prompt with an empty outcome")
    );
}

#[test]
fn all_that_is_broken_is_listed_and_stops_the_run_unless_skipped() {
    let rows = [
        "0,1,7,True,True,x,\"two\nlines\",-1,UNK,5,15\n\n",
        "1,1,7,maybe,True,x,x,-1,UNK,5,15\n",
        "1,1,7,True,True,x,x,2,UNK,5,15\n",
        "1,1,7,True,True,x,x,1,UNK,15,5\n",
        "1,1,7,True,True,x,a,b,1,UNK,5,15\n",
        "1,5,7,True,True,x,x,1,UNK,5,15\n",
        "1,1,8,True,True,x,x,1,UNK,5,15\n",
        "0,1,7,True,True,x,x,1,UNK,5,15\n",
        "1,1,7,True,True,x,x,1,UNK,500,515\n",
        "0,2,8,True,True,x,x,1,UNK,5,15\n",
        "0,3,9,True,True,x,x,1,UNK,5,15\n",
    ];
    let fixture = Fixture::with_rows(&rows.concat().replace('\n', "\r\n"))
        .with("prompts_merged.csv", &format!("{PROMPTS}2,8,a,b,c\n3,9,a,b,c\n1,7,a,b,c\n"))
        .with("splits/test_article_ids.txt", "8\n9\n7\nten")
        .with("xml_files/PMC8.nxml", "<article>\n<body>");
    let expected = "\
11 broken rows and 2 broken articles:
  splits/test_article_ids.txt:3: article 7 is also in the train split
  splits/test_article_ids.txt:4: `ten` is not an article's number
  prompts_merged.csv:5: an earlier row also has `PromptID` 1
  annotations_merged.csv:5: `Valid Label` is `maybe`; expected True, False, 1 or 0
  annotations_merged.csv:6: the label code is `2`; expected -1, 0 or 1
  annotations_merged.csv:7: the evidence cannot run from 15 to 5; write -1 for unknown offsets
  annotations_merged.csv:8: the row has 12 cells, but the header has 11; check its quotes and separators
  annotations_merged.csv:9: no prompt has the id `5`
  annotations_merged.csv:10: `PMCID` is 8, but prompt 1 is about 7
  annotations_merged.csv:11: an earlier row of this user and prompt says `significantly decreased`
  annotations_merged.csv:12: the evidence starts at 500, but PMC7.txt has 26 characters
  xml_files/PMC8.nxml: line 2, column 7: the file ends in the middle of the XML
  xml_files/PMC9.nxml: no such file
mend them, or leave them out with `skip_broken = true` in the recipe's `data`";
    assert_eq!(fixture.error(), expected);

    let data = fixture.load(true).unwrap();
    assert_is_the_plain_example(&data);
    assert_eq!(
        (data.counts["broken_rows_skipped"], data.counts["broken_articles_skipped"]),
        (11, 2)
    );
    assert!(data.notes[0].starts_with("skipped 11 broken rows and 2 broken articles:\n"));
}

#[test]
fn converted_files_give_the_evidence_that_they_mark() {
    let prompt = json!({"outcome": "pain", "intervention": "tea", "comparator": "water"});
    let mark = json!({"prompt_id": "1", "user_id": "0", "evidence_ix": 0});
    let edge = |kind| json!({"src_ix": "7_0", "tgt_ix": "7_1", "etype": kind});
    let document = json!({
        "nodes": [
            {"ix": "7_0", "content": "Title", "ntype": "article-title", "meta": {"is_evidence_for": []}},
            {"ix": "7_1", "content": "Pain fell.", "ntype": "p", "meta": {"is_evidence_for": [mark]}},
        ],
        "edges": [edge("parent"), edge("next")],
        "prefix": "7",
        "meta": {
            "pmc_id": "7",
            "prompts": {"1": prompt, "2": prompt},
            "annotations": {"1": [{"user_id": "0", "label_code": -1, "evidence_text": ["Pain", ""]}]},
        },
    });
    let empty = Fixture(TempDir::new().unwrap());
    assert!(empty.error().contains("no Evidence Inference files"));

    let fixture = empty.with("deep-dev.jsonl", &format!("{document}\n\n{{\n{document}"));
    let error = fixture.error();
    assert!(error.contains("deep-dev.jsonl:3: EOF while parsing an object"), "{error}");
    assert!(error.contains("deep-dev.jsonl:4: an earlier document also has prompt 1"), "{error}");
    let data = fixture.load(true).unwrap();
    assert_is_the_plain_example(&data);
    assert_eq!((data.counts["evidence_one_match"], data.counts["evidence_no_match"]), (1, 1));
    assert!(data.notes[0].starts_with("converted files keep the authors' tree"));
}

#[test]
#[ignore = "needs real data"]
fn nine_tenths_of_real_evidence_match() {
    for tree in [Tree::Sections, Tree::Authors] {
        let data = load(&real_data().join("evidence-inference"), tree, false).unwrap();
        let matched = data.counts["evidence_one_match"] + data.counts["evidence_several_matches"];
        assert!(matched >= 9 * data.counts["evidence_no_match"], "{tree:?}: {:?}", data.notes);
        assert_eq!(data.splits.len(), 3);
    }
}

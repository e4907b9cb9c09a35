//! A data set is refused, or gives the same examples with other line ends.

use std::fs;

use proptest::prelude::*;

use super::{accepted, config, from_windows, mutated};
use crate::Registry;
use crate::data::dataset::{DataFiles, Location, fingerprint};

const MANUAL: &str = "# Kettle\n\n## Care\n\nUnplug it first.\n\n- Wipe the lid\n- Boil 1.5 l\n";
const LINES: &str = r##"{"id": 1, "document": "manual.md", "question": "How?", "answers": ["wipe"], "evidence": ["first. Wipe", "manual_4"]}
{"text": "# T\n\na b\n\nc", "format": "markdown", "label": "x", "evidence": {"text": "a"}}
{"document": "manual.md", "Answer": [{"text": "yes", "conditions": ["1.5 l"]}], "conditions": "lid"}
{"text": "<p>a", "format": "html", "answers": {"text": ["a"], "answer_start": [0]}}
"##;
const JSON_PIECES: &str =
    "[]¦{}¦\"\"¦true¦\\n¦\\u0000¦\\ud800¦\"text\": 1, ¦<p>¦</p>¦h0¦h7¦h18446744073709551615¦ ::: ";

const DIS: &str = "( Root (span 1 4)
( Satellite (leaf 1) (rel2par organization-heading) (text _!Fees ( in euros ) :_!) )
( Nucleus (span 2 4) (rel2par span)
( Nucleus (leaf 2) (rel2par Joint) (text _!a_b )_!) )
( Nucleus (leaf 3) (rel2par Joint) (text _!( Root_!) )
( Nucleus (leaf 4) (rel2par Joint) (text _!d_!) )
)
)
";
const DIS_PIECES: &str =
    "(¦)¦( Nucleus ¦( Satellite ¦_!¦(text _!a_!)¦(text _!_!)¦(rel2par span)¦(rel2par Cause)";
const SENTENCES: &str = "document\tfirst_edu\tlast_edu\nd\t1\t1\nd\t2\t3\nd\t4\t4\n";

const PAGES: &str = r#"[{"title": "T", "url": "u", "contents": [
"<h1>Fees</h1>",
"<p>You pay & go.</p>",
"<h3>Who</h3>",
"<li>over 18</li>",
"<tr>a | b</tr>"]}]
"#;
const QUESTIONS: &str = r#"[{"id": "1", "url": "u", "scenario": "I am 20.", "question": "Do I pay?",
"answers": [["yes", ["<li>over 18</li>"]]], "evidences": ["<p>You pay & go.</p>"]}]
"#;

const PROMPTS: &str =
    "PromptID,PMCID,Outcome,Intervention,Comparator\n1,7,pain,\"a, b\",c\n2,7,sleep,a,c\n";
const ANNOTATIONS: &str = "\
UserID,PromptID,PMCID,Valid Label,Valid Reasoning,Label,Label Code,Evidence Start,Evidence End
0,1,7,True,True,significantly decreased,-1,0,9
0,1,7,1,1,significantly decreased,-1,-1,-1
1,2,7,True,True,no significant difference,0,11,20
";
const TABLE_PIECES: &str = ";¦\"\"¦1.0¦9¦99999¦9223372036854775807¦False¦PMC7";

fn check(dataset: &str, files: &[(&str, &str)]) {
    thread_local!(static REGISTRY: Registry = Registry::builtin());
    let folder = tempfile::tempdir().unwrap();
    let name = folder.path().display().to_string();
    let load = |save: fn(&str) -> String| {
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, save(text)).unwrap();
        }
        let files = DataFiles::gather(&[Location(name.clone())]).unwrap();
        let data = REGISTRY.with(|registry| {
            registry.datasets.build_default(dataset).unwrap().load(&files, &registry.formats)
        });
        let examples: Vec<_> = accepted(data, &name)?.splits.into_values().flatten().collect();
        Some(fingerprint(&examples).unwrap())
    };
    assert_eq!(load(str::to_owned), load(from_windows));
}

fn check_rst(tree: &str, sentences: &str) {
    check("rst", &[("train/d.dis", tree), ("sentences.tsv", sentences)]);
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn fuzzed_json_lines(lines in mutated(LINES, JSON_PIECES, 2)) {
        check("jsonl", &[("train.jsonl", &lines), ("manual.md", MANUAL)]);
    }

    #[test]
    fn fuzzed_discourse_trees(tree in mutated(DIS, DIS_PIECES, 3)) {
        check_rst(&tree, SENTENCES);
    }

    #[test]
    fn fuzzed_sentence_tables(sentences in mutated(SENTENCES, TABLE_PIECES, 3)) {
        check_rst(DIS, &sentences);
    }

    #[test]
    fn fuzzed_conditionalqa(pages in mutated(PAGES, JSON_PIECES, 2), questions in mutated(QUESTIONS, JSON_PIECES, 1)) {
        check("conditionalqa", &[("documents.json", &pages), ("dev.json", &questions)]);
    }

    #[test]
    fn fuzzed_annotation_tables(prompts in mutated(PROMPTS, TABLE_PIECES, 1), annotations in mutated(ANNOTATIONS, TABLE_PIECES, 2)) {
        check("evidence-inference", &[
            ("prompts_merged.csv", &prompts),
            ("annotations_merged.csv", &annotations),
            ("splits/train_article_ids.txt", "7\n"),
            ("xml_files/PMC7.nxml", "<article><body><p>Pain fell.</p><p>Sleep too.</p></body></article>"),
            ("txt_files/PMC7.txt", "Pain fell.\nSleep too.\n"),
        ]);
    }
}

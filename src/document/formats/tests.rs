//! Documents as users bring them, in every format.

use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;

use crate::Registry;
use crate::document::{Document, DocumentBuilder, kind};
use crate::testing::real_data;

fn read(name: &str) -> Document {
    Registry::builtin().formats.read(&real_data().join("documents").join(name)).unwrap()
}

/// The number of nodes of each type, and the tree of headings.
fn summary(document: &Document) -> String {
    let kinds = document.reading_order().iter().map(|&id| document.node(id).kind()).sorted();
    let counts = kinds.dedup_with_count().map(|(count, kind)| format!("{count} {kind}")).join(", ");
    let marks = [kind::ARTICLE_TITLE, kind::ABSTRACT, kind::TITLE].map(|kind| format!("[{kind}]"));
    let is_heading = |line: &&str| marks.iter().any(|mark| line.trim_start().starts_with(mark));
    format!("{counts}\n{}", document.outline().lines().filter(is_heading).join("\n"))
}

/// A row of `tests/fixtures/markup/cases.json`, whose documents are model-written.
#[derive(Deserialize)]
struct Case {
    file: String,
    /// Phrases that some node has, and that none has.
    #[serde(default)]
    has: Vec<String>,
    #[serde(default)]
    lacks: Vec<String>,
    headings: Option<Vec<String>>,
    /// With the title.
    #[serde(default)]
    min_nodes: usize,
}

impl Case {
    fn failures(&self, folder: &Path) -> Vec<String> {
        let document = match Registry::builtin().formats.read(&folder.join(&self.file)) {
            Ok(document) => document,
            Err(error) => return vec![format!("refused: {error}")],
        };
        let nodes = document.reading_order().iter().map(|&id| document.node(id)).collect_vec();
        let is_read = |phrase: &String| nodes.iter().any(|node| node.text().contains(phrase));
        let missing = self.has.iter().filter(|phrase| !is_read(phrase));
        let unwanted = self.lacks.iter().filter(|phrase| is_read(phrase));
        let mut failures = missing.map(|phrase| format!("no node has {phrase:?}")).collect_vec();
        failures.extend(unwanted.map(|phrase| format!("a node has {phrase:?}")));
        let headings = nodes.iter().filter(|node| node.kind() == kind::TITLE);
        let headings = headings.map(|node| node.text().split_whitespace().join(" ")).collect_vec();
        if self.headings.as_ref().is_some_and(|wanted| *wanted != headings) {
            failures.push(format!("the headings are {headings:?}"));
        }
        if nodes.len() < self.min_nodes {
            failures.push(format!("only {} nodes", nodes.len()));
        }
        failures
    }
}

#[test]
fn documents_read_as_a_person_sees_them() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/markup");
    let cases = std::fs::read_to_string(folder.join("cases.json")).unwrap();
    let cases: Vec<Case> = serde_json::from_str(&cases).unwrap();
    let failures = cases.iter().flat_map(|case| {
        case.failures(&folder).into_iter().map(|failure| format!("{}: {failure}", case.file))
    });
    assert_eq!(failures.collect_vec(), [""; 0]);
}

#[test]
fn a_file_is_read_in_the_encoding_that_it_declares() {
    let (folder, registry) = (tempfile::tempdir().unwrap(), Registry::builtin());
    let read = |name: &str, parts: &[&[u8]]| {
        std::fs::write(folder.path().join(name), parts.concat()).unwrap();
        let document = registry.formats.read(&folder.path().join(name));
        document.map(|document| document.node(document.reading_order()[1]).text().to_owned())
    };
    let script = format!("<script>{}</script>", " ".repeat(2000));
    let pages: [(&[&[u8]], &str); 7] = [
        (&[b"<META CHARSET=koi8-r><p>\xc4\xc1"], "да"),
        (&[script.as_bytes(), b"<meta charset='gb2312'><p>\xd6\xd0"], "中"),
        (&[b"<?xml version='1.0' encoding='ISO-8859-2'?><p>\xb3</p>"], "ł"),
        (&[b"<!-- <meta charset=latin1> --><p>\xc3\xa9"], "é"),
        (&[b"\xef\xbb\xbf<meta charset=latin1><p>\xc3\xa9"], "é"),
        (&[b"<meta charset=utf-16><p>\xc3\xa9"], "é"),
        (&[b"---\nlayout: a\n---\n<meta charset=latin1><p>\xe9"], "é"),
    ];
    for (parts, text) in pages {
        assert_eq!(read("a.html", parts).unwrap(), text);
    }
    // Markdown has no declaration, so this is a page's example.
    assert_eq!(
        read("a.md", &[b"`<meta charset=latin1>` \xc3\xa9"]).unwrap(),
        "<meta charset=latin1> é"
    );
    let error = read("a.html", &[b"<meta charset=sjis>\n<p>\x81 "]).unwrap_err().to_string();
    assert!(error.contains("a.html: line 2: not Shift_JIS text"), "{error}");
    for (name, text) in STALE_DECLARATIONS {
        let error = read(&format!("a.{name}"), &[text.as_bytes()]).unwrap_err().to_string();
        assert!(
            error.contains("line 2: the file declares windows-1252, but this line is UTF-8"),
            "{error}"
        );
    }
}

/// Documents that were converted to UTF-8 and still declare their old encoding.
const STALE_DECLARATIONS: [(&str, &str); 2] = [
    ("html", "<meta charset=windows-1252>\n<p>crêpe"),
    (
        "xml",
        "<?xml version='1.0' encoding='latin1'?>\n<article><body><p>crêpe</p></body></article>",
    ),
];

#[test]
fn a_document_given_as_text_is_not_decoded_again() {
    for (format, (_, text)) in ["html", "jats"].into_iter().zip(STALE_DECLARATIONS) {
        let format = Registry::builtin().formats.build_default(format).unwrap();
        assert!(format.parse_text(text, "a").unwrap().outline().ends_with("[p] crêpe\n"));
    }
}

#[test]
fn a_page_number_survives_itg_and_pruning_and_adds_nothing_where_it_is_absent() {
    let mut builder = DocumentBuilder::new("d", "T");
    let node = builder.push(builder.root(), kind::PARAGRAPH, "a");
    builder.set_page(node, 7);
    let itg = builder.finish().unwrap().to_itg().unwrap();
    assert!(itg["nodes"][0]["meta"].is_null() && itg["nodes"][1]["meta"]["page"] == 7);
    let format = Registry::builtin().formats.build_default("itg").unwrap();
    let (copy, _) = format.parse_text(&itg.to_string(), "d").unwrap().pruned(|_| true).unwrap();
    assert_eq!([copy.root(), node].map(|id| copy.node(id).page()), [None, Some(7)]);
}

#[test]
#[ignore = "needs real data"]
fn real_documents_have_the_outline_that_a_reader_sees() {
    let files = std::fs::read_dir(real_data().join("documents")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap()).sorted();
    let outlines = names.map(|name| format!("== {name}: {}", summary(&read(&name)))).join("\n\n");
    insta::assert_snapshot!("outlines", outlines);
}

#[test]
#[ignore = "needs real data"]
fn saved_pages_lose_their_chrome() {
    let chrome = [
        "From Wikipedia",
        "Jump to",
        "[edit]",
        "[1]",
        "Retrieved from",
        "Categories",
        "Privacy policy",
        "6 languages",
        "mw-parser-output",
        "displaystyle",
    ];
    for page in ["mozilla", "hermitian-matrix", "time-loop-films"] {
        let name = format!("wikipedia-{page}.html");
        let document = read(&name);
        let mut texts = document.reading_order().iter().map(|&id| document.node(id).text());
        let text = texts.join("\n");
        assert_eq!(chrome.iter().find(|phrase| text.contains(**phrase)), None, "{name}");
    }
}

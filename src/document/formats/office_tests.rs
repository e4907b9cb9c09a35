//! PDF, Word, docling and TEI files become the trees that a reader sees in them.

use std::path::Path;

use itertools::Itertools;

use crate::Registry;
use crate::document::Document;
use crate::testing::office::{self, BODY, NUMBERING, STYLES, line, manual_pages, pdf};

fn parse(name: &str, bytes: impl AsRef<[u8]>) -> crate::Result<Document> {
    Registry::builtin().formats.parse(Path::new(name), bytes.as_ref())
}

/// For each node, a `>` per ancestor, its type, any page and its text.
fn tree(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    let document = parse(name, bytes).unwrap();
    let describe = |&id| {
        let (node, indent) = (document.node(id), ">".repeat(document.depth(id) - 1));
        let page = node.page().map(|page| format!("@{page}")).unwrap_or_default();
        format!("{indent}{}{page} {}", node.kind(), node.text())
    };
    document.reading_order().iter().map(describe).collect()
}

fn refusal(name: &str, bytes: impl AsRef<[u8]>) -> String {
    parse(name, bytes).unwrap_err().to_string()
}

#[test]
fn fonts_give_headings_and_a_paragraph_runs_across_columns_and_pages() {
    let joined = ">>p@1 Unplug the kettle and let it cool before you start to clean it. Then fill it to the \
        upper mark with white vinegar and water in equal parts, and leave it for as long as it takes \
        for the scale to come loose from the inner wall of the kettle, which in most homes is no more \
        than one hour. Rinse it well before you use it again.";
    let expected = [
        "article-title Kettle manual",
        ">title@1 1 Cleaning",
        joined,
        ">>title@2 1.1 Filter",
        ">>>p@2 The filter needs care of its own, in these two steps:",
        ">>>li@2 Lift it out.",
        ">>>li@2 Brush it.",
        ">title@3 2 Warranty",
        ">>p@3 The warranty lasts 2 years from the day of purchase.",
    ];
    assert_eq!(tree("d.pdf", pdf(&manual_pages(), &[])), expected);
}

#[test]
fn an_outline_finds_headings_in_the_bodys_font_unless_it_only_counts_pages() {
    let page = |heading, text| line('R', 10, [72, 700], heading) + &line('R', 10, [72, 688], text);
    let pages = [
        page("Care", "Rinse the kettle once a week."),
        page("Signals", "A red light asks for water."),
    ];
    let headings = |outline: &[_]| {
        tree("d.pdf", pdf(&pages, outline))
            .into_iter()
            .filter(|it| it.starts_with(">title"))
            .collect_vec()
    };
    assert_eq!(headings(&[("Care", 0), ("Signals", 1)]), [">title@1 Care", ">title@2 Signals"]);
    assert_eq!(headings(&[("Page 1", 0), ("Page 2", 1)]), [""; 0]);
}

#[test]
fn a_browsers_tagged_pdf_gives_the_tree_of_its_html() {
    let without_pages = |all: Vec<String>| {
        all.iter().map(|it| regex::regex!(r"@\d+").replace(it, "").into_owned()).collect_vec()
    };
    let printed = tree("d.pdf", include_bytes!("../../../examples/kettle.pdf"));
    assert!(printed.contains(&">title@2 Warranty".to_owned()), "{printed:?}");
    assert_eq!(
        without_pages(printed),
        tree("d.html", include_bytes!("../../../tests/fixtures/office/kettle.html"))
    );
}

#[test]
fn an_unreadable_file_is_refused_with_its_cause_and_remedy() {
    let (locked, whole) = (
        include_bytes!("../../../tests/fixtures/office/encrypted.pdf"),
        office::docx(BODY, "", ""),
    );
    for (error, phrases) in [
        (refusal("d.pdf", pdf(&["0 0 99 99 re f".into()], &[])), ["probably a scan", "ocrmypdf"]),
        (refusal("d.pdf", locked), ["encrypted", "qpdf --decrypt"]),
        (refusal("d.pdf", "<html>"), ["d.pdf", "not a PDF"]),
        (refusal("d.pdf", pdf(&vec![String::new(); 10_001], &[])), ["d.pdf", "10,000 pages"]),
        (refusal("d.docx", b"\xd0\xcf\x11\xe0"), ["encrypted", "without a password"]),
        (refusal("d.docx", &whole[..whole.len() / 2]), ["d.docx", "not a whole Word file"]),
        (refusal("d.docx", office::docx("<w:p>", "", "")), ["word/document.xml", "line 1"]),
    ] {
        assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{error}");
    }
}

#[test]
fn word_is_read_with_its_numbers_notes_merged_cells_and_changes_accepted() {
    let expected = [
        "article-title Kettle",
        ">title 1 Care",
        ">>p Wait ten minutes.[1]",
        ">>p [1] In winter.",
        ">>title 1.1 Filter",
        ">>>li b) Lift it.",
        ">>>>li Gently.",
        ">title 2 Signals",
        ">>tr Light | red",
        ">>tr Light | blue",
    ];
    assert_eq!(tree("d.docx", office::docx(BODY, STYLES, NUMBERING)), expected);
}

#[test]
fn docling_and_tei_are_told_from_itg_and_jats_and_nest_by_their_numbers() {
    let docling = [
        "article-title Kettle",
        ">title@1 1 Care",
        ">>title@2 1.1 Filter",
        ">>>li@2 1. Lift it.",
        ">>>tr@3 Light | red",
    ];
    assert_eq!(tree("d.json", office::DOCLING), docling);
    let tei = [
        "article-title Kettles",
        ">abstract Abstract",
        ">>p We boil.",
        ">title@2 1 Methods",
        ">>title 1.1 Water",
        ">>>p@3 It is hard. Very.",
        ">>>p Table 1",
        ">>>tr pH | 8",
    ];
    assert_eq!(tree("d.xml", office::TEI), tei);
}

//! A damaged document is refused, or gives a tree that is the same with CRLF and after ITG.

use std::fs;

use proptest::prelude::*;

use super::{accepted, config, from_windows, mutated};
use crate::Registry;
use crate::document::Document;
use crate::document::formats::jats::{self, Layout};
use crate::testing::office::{self, BODY, DOCLING, NUMBERING, STYLES, TEI, manual_pages, pdf};

const MARKDOWN: &str = "\
# Guide {#top}
Opening *words*[^n], [a link](to), `Vec<T>`, <b>bold</b> and $a^2$.

Use
---
- one
  1. two
> quoted
```sh
code
```
| a | b |
|---|:-:|
| c<br>d | e |

term
: meaning

<details><summary>More</summary>

[^n]: A note.
</details>
";
const MARKDOWN_PIECES: &str = "\n# ¦\n###### ¦\n---\n¦\n+++\n¦\n...\n¦\ntitle: ¦\ntitle = ¦\n- ¦\n> ¦```¦|¦|-|-|\n¦$$¦*¦~~¦[^n]¦![a](b)¦\n: ¦<script>¦</script>¦<title>¦<table><td>¦<!--¦&#0;¦{#a}¦&a¦*a¦!!int ¦>-¦\n!!! tip \"é\"\n    ¦\n:::note[é]\n¦\n```{tip}\n¦<Tab label={'é'}>¦</Tab>¦<a b=\"¦{/*¦*/}¦{% tab é %}¦{--é--}¦\n\timport a from 'a'\n¦-->";

const HTML: &str = "<!DOCTYPE html>
<html><head><title>Guide | Site</title><style>p {}</style></head>
<body><header><h1>Site</h1></header><nav><a href=\"#a\">¶</a></nav>
<main><h1>Guide</h1><p>x<sup>2</sup> &amp; <b>y<br>z</b></p>
<h2><button>Use</button></h2><ul><li>one<ol><li>two</ol></ul>
<div role=\"heading\" aria-level=\"3\">Fees</div><blockquote><pre>code</pre></blockquote>
<table><caption>Fees</caption><tr><th colspan=\"2\">a<tr><td rowspan=\"2\">b<td><img alt=\"c\"><tr><td>d</table>
<math><mfrac><msub><mi>x</mi><mn>1</mn></msub><msqrt><mo>+</mo></msqrt></mfrac></math>
</main></body></html>
";
const HTML_PIECES: &str = "<?xml ?>¦<p/>¦<main>¦</main>¦<article>¦<table>¦</table>¦<tr>¦<td colspan=3 rowspan=0>¦<td rowspan=3>¦<li>¦</li>¦<a href=#>¦</a>¦<b>¦</b>¦<h1>¦<math>¦<mtable><mtr>¦<mroot>¦<svg>¦<template>¦<select>¦<ol reversed start=-1>¦<iframe srcdoc='<li>a'></iframe>¦<frameset>¦<plaintext>¦<!--¦ hidden ¦ caption=a ¦<sup>¦<sub>¦<del>¦<pre>¦<style>¦{top:1em;display:none}¦ role=tab aria-controls=a ¦ id=a ¦ role=table ¦<ac:link>¦<![CDATA[¦<template shadowrootmode=open>¦<input type=checkbox>¦&shy;¦<¦>¦/";

const JATS: &str = "<?xml version=\"1.0\"?>
<!DOCTYPE article PUBLIC \"-//NLM//DTD JATS\" \"absent.dtd\">
<article><front><article-meta>
<title-group><article-title>On <italic>E. coli</italic></article-title></title-group>
<abstract><sec><title>Aim</title><p>To see</p></sec></abstract>
</article-meta></front>
<body>
<p>Opening&#160;words</p>
<sec><label>1</label><title>A vs. B</title>
<p>It<fig><label>Fig. 1</label><caption><p>Plot</p></caption></fig> is</p>
<sec><p>Do<list><list-item><p>this</p></list-item></list>now</p></sec>
<p><alternatives><tex-math>x</tex-math><math>y</math></alternatives></p>
<preformat>a  b</preformat>
</sec>
</body>
<floats-group><table-wrap><table><tr><td>a</td></tr></table></table-wrap></floats-group>
</article>
";
const JATS_PIECES: &str = "<sec/>¦<sec><title>body.abstract</title><p>a</p></sec>¦<sec><title>.</title><p/></sec>¦<title/>¦<title>a</title>¦<p/>¦<label/>¦<abstract/>¦<body/>¦<alternatives/>¦<sup>é</sup>¦<td rowspan='0' colspan='9'/>¦<boxed-text><sec/></boxed-text>¦<code> a </code>¦<![CDATA[&a;]]>¦<!-- a -->¦<?a b?>¦&alpha;¦&own;¦&#0;¦[<!ENTITY own 'a'>]¦<¦&¦.";

const ITG: &str = r#"{"prefix": "d", "meta": {"ix_counter": 3},
"span_nodes": [{"ix": "s", "content": "a", "ntype": "s", "src_ix": "d2", "start": 0}],
"nodes": [
{"ix": "d0", "content": "T", "ntype": "article-title", "meta": null},
{"ix": "d1", "content": "A", "ntype": "title"},
{"ix": "d2", "content": "a b", "ntype": "p"},
{"ix": "d3", "content": "c", "ntype": "p"},
{"ix": "r", "content": "R", "ntype": "ref"}],
"edges": [
{"src_ix": "d0", "tgt_ix": "d1", "etype": "parent"},
{"src_ix": "d1", "tgt_ix": "d2", "etype": "parent"},
{"src_ix": "d0", "tgt_ix": "d3", "etype": "parent"},
{"src_ix": "d0", "tgt_ix": "d1", "etype": "next"},
{"src_ix": "d1", "tgt_ix": "d2", "etype": "next"},
{"src_ix": "d2", "tgt_ix": "d3", "etype": "next"},
{"src_ix": "s", "tgt_ix": "r", "etype": "link"}]}
"#;

const PDF_PIECES: &str = " 2 0 R ¦ 3 0 R ¦<<¦>>¦(¦)¦/Kids¦/Parent¦/Length¦stream¦ 99999999999 ¦/Filter /FlateDecode¦/Encrypt 4 0 R";
const PAGE_PIECES: &str = " 0 0 0 0 0 0 Tm ¦ 0 1 -1 0 9 9 Tm ¦ 1e30 ¦ -7 ¦ q ¦ Q ¦ BT ¦ ET ¦ /B 99 Tf ¦ /R 0 Tf ¦\\225 ¦(1.) Tj ¦ .... 2¦-";
const WORD_PIECES: &str = "<w:p/>¦<w:tr/>¦<w:tc/>¦<w:tbl/>¦<w:vMerge/>¦<w:del/>¦<w:gridSpan w:val='65535'/>¦<w:basedOn w:val='Own'/>¦<w:footnoteReference w:id='7'/>¦%9¦2147483647";

/// The depth, type and text of each node.
fn nodes(document: &Document) -> Vec<(usize, &str, &str)> {
    let describe = |&id| (document.depth(id), document.node(id).kind(), document.node(id).text());
    document.reading_order().iter().map(describe).collect()
}

fn check(name: &str, text: &str) {
    thread_local!(static REGISTRY: Registry = Registry::builtin());
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        accepted(REGISTRY.with(|registry| registry.formats.read(&path)), name)
    };
    let (document, saved_again) = (read(name, text), read(name, &from_windows(text)));
    assert_eq!(document.as_ref().map(nodes), saved_again.as_ref().map(nodes));
    if let Some(document) = document {
        let copy = read("copy.json", &document.to_itg().unwrap().to_string()).unwrap();
        assert_eq!(nodes(&copy), nodes(&document));
        let mut below_root = document.reading_order()[1..].iter();
        assert!(below_root.all(|&id| document.ancestors(id).last() == Some(document.root())));
    }
}

fn check_bytes(name: &str, bytes: &[u8]) {
    thread_local!(static REGISTRY: Registry = Registry::builtin());
    let parse = |name: &str, bytes: &[u8]| {
        accepted(REGISTRY.with(|it| it.formats.parse(name.as_ref(), bytes)), name)
    };
    if let Some(document) = parse(name, bytes) {
        let copy = parse("copy.json", document.to_itg().unwrap().to_string().as_bytes()).unwrap();
        assert_eq!(nodes(&copy), nodes(&document));
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn fuzzed_markdown(text in mutated(MARKDOWN, MARKDOWN_PIECES, 12)) {
        check("d.md", &text);
        check("d.mdx", &text);
    }

    #[test]
    fn fuzzed_front_matter(text in prop_oneof![
        mutated("---\n# a\ntitle: 'It''s'\ntags: [a]\n---\nx", MARKDOWN_PIECES, 4),
        mutated("+++\ntitle = \"T\"\n[a]\nb = 1\n+++\nx", MARKDOWN_PIECES, 4),
    ]) {
        check("d.md", &text);
    }

    #[test]
    fn fuzzed_html(text in mutated(HTML, HTML_PIECES, 12)) {
        check("d.html", &text);
    }

    #[test]
    fn fuzzed_jats(text in mutated(JATS, JATS_PIECES, 3)) {
        check("d.xml", &text);
        let layouts = [Layout::Sections, Layout::SectionsOfParagraphs, Layout::Authors];
        let is_read = layouts.map(|layout| jats::parse(&text, "d", layout).is_ok());
        prop_assert_eq!(is_read, [is_read[0]; 3]);
    }

    #[test]
    fn fuzzed_pdf(file in mutated(&pdf(&manual_pages(), &[("Cleaning", 0), ("Warranty", 2)]), PDF_PIECES, 6)) {
        check_bytes("d.pdf", file.as_bytes());
    }

    #[test]
    fn fuzzed_pdf_pages(contents in mutated(&manual_pages().join("\u{c}"), PAGE_PIECES, 12)) {
        let pages: Vec<_> = contents.split('\u{c}').map(String::from).collect();
        check_bytes("d.pdf", pdf(&pages, &[]).as_bytes());
        check_bytes("d.pdf", pdf(&pages, &[("Cleaning", 0), ("Filter", pages.len() / 2)]).as_bytes());
    }

    #[test]
    fn fuzzed_bytes(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..9)) {
        let tagged = include_bytes!("../../../examples/kettle.pdf").to_vec();
        for (name, mut bytes) in [("d.pdf", tagged), ("d.docx", office::docx(BODY, STYLES, NUMBERING))] {
            changes.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            check_bytes(name, &bytes);
        }
    }

    #[test]
    fn fuzzed_word(
        body in mutated(BODY, WORD_PIECES, 2),
        styles in mutated(STYLES, WORD_PIECES, 1),
        numbering in mutated(NUMBERING, WORD_PIECES, 2),
    ) {
        for parts in [[&body, STYLES, NUMBERING], [BODY, &styles, NUMBERING], [BODY, STYLES, &numbering]] {
            check_bytes("d.docx", &office::docx(parts[0], parts[1], parts[2]));
        }
    }

    #[test]
    fn fuzzed_docling(text in mutated(DOCLING, "body¦groups¦texts¦inline¦list¦table¦4294967296", 3)) {
        check("d.json", &text);
    }

    #[test]
    fn fuzzed_tei(text in mutated(TEI, "<div/>¦<head/>¦<list><item/></list>¦<cell rows='9' cols='0'/>¦<biblStruct when='é'/>", 3)) {
        check("d.xml", &text);
    }

    #[test]
    fn fuzzed_itg(text in mutated(ITG, "d0¦d1¦d2¦d3¦r¦s¦next¦parent", 3)) {
        check("d.json", &text);
    }
}

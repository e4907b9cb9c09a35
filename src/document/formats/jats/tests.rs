use itertools::Itertools;

use super::*;
use crate::document::formats::itg::Itg;
use crate::support::files::read_text;
use crate::support::limits::NESTING;
use crate::testing::real_data;

const ARTICLE: &str = r#"<?xml version="1.0"?>
<!DOCTYPE article PUBLIC "-//NLM//DTD JATS" "absent.dtd">
<article><front><article-meta>
  <title-group><article-title>On <italic>E. coli</italic></article-title></title-group>
  <abstract abstract-type="toc"><p>Teaser</p></abstract>
  <abstract><sec><title>Aim</title><p>To see</p></sec></abstract>
</article-meta></front>
<body>
  <p>Opening</p>
  <sec><label>1</label><title>Methods</title>
    <sec><title>A vs. B</title><p>It&#x2019;s<fig><label>Fig. 1</label><caption><p>Plot</p></caption></fig> &#xfb01;ne</p></sec>
    <sec><title>Steps</title><sec><p>Do<list><list-item><p>this</p></list-item></list>now</p></sec></sec>
  </sec>
</body>
<back><ack><p>Thanks</p></ack></back>
<floats-group><table-wrap><table><tr><td>a</td><td>b</td></tr></table></table-wrap></floats-group>
<sub-article><body><p>Review</p></body></sub-article>
</article>"#;

fn outline(text: &str, layout: Layout) -> String {
    parse(text, "a", layout).unwrap().outline()
}

fn with_body(body: &str) -> String {
    format!("<article><body>{body}</body></article>")
}

fn texts(text: &str) -> Vec<String> {
    let document = parse(text, "a", Layout::Sections).unwrap();
    document.reading_order()[1..].iter().map(|&id| document.node(id).text().to_owned()).collect()
}

fn error(text: &str) -> String {
    parse(text, "a", Layout::Sections).unwrap_err().to_string()
}

#[test]
fn sections_nest_and_blocks_have_their_own_types() {
    let expected = "\
[article-title] On E. coli
  [abstract] Abstract
    [title] Aim
      [p] To see
  [abstract] Abstract
    [p] Teaser
  [p] Opening
  [title] 1 Methods
    [title] A vs. B
      [p] It’s ﬁne
      [label] Fig. 1
        [fig] Plot
    [title] Steps
      [p] Do
      [list] this
      [p] now
  [table-wrap] a | b
  [p] Thanks
  [title] sub-article
    [p] Review
";
    assert_eq!(outline(ARTICLE, Layout::Sections), expected);
}

#[test]
fn evidence_inference_has_one_abstract_and_the_body_in_characters_alone() {
    let expected = "\
[article-title] On E. coli
  [abstract] Abstract
    [title] Aim
      [p] To see
  [p] Opening
  [title] Methods
    [title] A vs. B
      [p] It’s ﬁne
      [p] Fig. 1 Plot
    [title] Steps
      [p] Do
      [p] this
      [p] now
  [p] a b
";
    assert_eq!(outline(ARTICLE, Layout::SectionsOfParagraphs), expected);
    let body =
        with_body("<p>10<sup>6</sup> <strike>a</strike><xref><sup>4</sup></xref> 保\n修</p>");
    assert_eq!(
        outline(&body, Layout::SectionsOfParagraphs),
        "[article-title]\n  [p] 106 a4 保 修\n"
    );
}

#[test]
fn the_authors_tree_repeats_headings_and_divides_them_at_full_stops() {
    let expected = "\
[article-title] On
  [abstract] abstract
    [p] Teaser
  [p] Opening
  [title] Methods
    [p] 1
  [title] Methods
    [title] A vs
      [title] B
        [p] It'sFig. 1Plot fine
  [title] Methods
    [title] Steps
      [p] Dothisnow
";
    assert_eq!(outline(ARTICLE, Layout::Authors), expected);
}

#[test]
fn the_authors_tree_shares_the_abstract_heading_and_merges_equal_paths() {
    let section =
        |title: &str, text: &str| format!("<sec><title>{title}</title><p>{text}</p></sec>");
    let summary =
        format!("<p>0</p>{}{}{}", section("A", "1"), section("B", "2"), section("A", "3"));
    let article = format!(
        "<article><front><article-meta><abstract>{summary}</abstract></article-meta></front></article>"
    );
    let expected = "\
[article-title]
  [abstract] abstract
    [p] 0
  [abstract] abstract
    [title] A
      [p] 1
      [p] 3
    [title] B
      [p] 2
";
    assert_eq!(outline(&article, Layout::Authors), expected);
    let without_abstract = outline(&with_body(""), Layout::Authors);
    assert_eq!(without_abstract, "[article-title]\n  [abstract] abstract\n    [p]\n");
}

#[test]
fn text_reads_as_it_is_printed() {
    let body = "<p>H<sub>2</sub>O,\n   <!-- note -->5&#160;ml <alternatives><tex-math>\\x</tex-math><math>x</math></alternatives></p>\
        <table-wrap><object-id>doi</object-id><caption><title>T</title><p>c</p></caption>\
        <table><tr><th>a</th><th>b</th></tr><tr><td>1</td><td>2</td></tr></table></table-wrap>\
        <preformat>if a:\n    b</preformat><p> </p>";
    assert_eq!(texts(&with_body(body)), ["H2O, 5\u{a0}ml x", "T c\na | b\n1 | 2", "if a:\n    b"]);
}

#[test]
fn a_formula_in_tex_alone_loses_its_preamble() {
    let formula = |tex| {
        let forms = format!("<tex-math>{tex}</tex-math><inline-graphic/>");
        texts(&with_body(&format!("<p>So <alternatives>{forms}</alternatives>.</p>")))
    };
    let wrapped = "\\documentclass[12pt]{minimal}\n\\usepackage{amsmath}\n\
        \\begin{document}$$a^2$$\n\\end{document}";
    assert_eq!(formula(wrapped), ["So $$a^2$$."]);
    assert_eq!(formula("$a^2$"), ["So $a^2$."]);
}

#[test]
fn custom_entities_are_never_expanded() {
    let declared =
        |body| format!("<!DOCTYPE article [<!ENTITY own \"text\">]>\n{}", with_body(body));
    assert_eq!(texts(&declared("<p>a &amp; &beta;</p>")), ["a & β"]);
    let message = error(&declared("<p>&own;</p>"));
    assert!(message.starts_with("line 2, column 19: custom entities such as `&own;`"), "{message}");
    let message = error(&with_body("<p>&own;</p>"));
    assert!(message.starts_with("line 1, column 19: custom entities such as `&own;`"), "{message}");
}

#[test]
fn the_character_names_of_the_dtd_are_read() {
    let body = "<p>&alpha;&nbsp;&ndash; &nvlt; &amp;beta; <![CDATA[&beta;]]></p>";
    assert_eq!(texts(&with_body(body)), ["α\u{a0}– <\u{20d2} &beta; &beta;"]);
    let body = "<p>&bgr; &OHgr; &aacgr; &b.alpha; &thetas; &rarr2; &franc;</p>";
    assert_eq!(texts(&with_body(body)), ["β Ω ά α θ ⇉ ₣"]);
}

#[test]
fn the_cells_of_an_oasis_table_stay_apart() {
    let table = "<table-wrap xmlns:o='oasis'><o:table><o:tgroup><o:tbody>\
        <o:row><o:entry>1</o:entry><o:entry>2</o:entry></o:row><o:row><o:entry>3</o:entry></o:row>\
        </o:tbody></o:tgroup></o:table></table-wrap>";
    assert_eq!(texts(&with_body(table)), ["1 | 2\n3"]);
}

#[test]
fn scripts_citations_formulas_and_struck_text_keep_their_meaning() {
    for (xml, expected) in [
        ("10<sup>6</sup> and 10<sup>&#x2212;</sup><sup>3</sup>", "10^6 and 10^−3"),
        ("2<sup><italic>n</italic>+1</sup>, 2<sup>nd</sup>, A<sup>®</sup>", "2^(n+1), 2nd, A®"),
        ("101<sub>2</sub>, log<sub>2</sub>8, C<sub>max</sub>", "101_2, log2 8, C_max"),
        ("1<sup>1</sup>/<sub>2</sub> cups", "1 1/2 cups"),
        (
            "1998<sup><xref>1</xref>,<xref>2</xref></sup>, 37<xref><sup>4</sup></xref>.",
            "1998[1,2], 37[4].",
        ),
        ("5 m<sup>2</sup><sup><xref>7</xref></sup>", "5 m^2[7]"),
        (
            "in 1998.<xref ref-type='bibr'>12</xref> [<xref ref-type='bibr'>3</xref>]",
            "in 1998.[12] [3]",
        ),
        (
            "<strike>200</strike> 150 <named-content style='text-decoration: line-through'>not</named-content>",
            "150",
        ),
        ("<math><mfrac><mn>1</mn><msup><mn>10</mn><mn>3</mn></msup></mfrac></math>", "1/(10^3)"),
        ("a<index-term><term>b</term></index-term> 保\n修", "a 保修"),
        ("<uri xmlns:x='http://www.w3.org/1999/xlink' x:href='https://a.org'/>", "https://a.org"),
    ] {
        assert_eq!(texts(&with_body(&format!("<p>{xml}</p>"))), [expected]);
    }
}

#[test]
fn the_items_of_an_ordered_list_are_numbered_but_not_for_evidence_inference() {
    let list = |kind: &str, items: &[&str]| {
        let items = items.iter().map(|item| format!("<list-item>{item}</list-item>")).join("");
        format!("<list list-type='{kind}'>{items}</list>")
    };
    let flat = with_body(&list("order", &["<p>a</p>", "<label>(2)</label><p>b</p>", "<p>c</p>"]));
    assert_eq!(texts(&flat), ["1. a\n(2) b\n3. c"]);
    assert!(outline(&flat, Layout::SectionsOfParagraphs).ends_with("[p] a (2) b c\n"));
    let nested =
        list("roman-lower", &[&format!("<p>a</p>{}", list("bullet", &["<p>b</p>"])), "<p>c</p>"]);
    assert_eq!(texts(&with_body(&nested)), ["i. a", "b", "ii. c"]);
}

#[test]
fn cells_keep_their_columns() {
    let xhtml = "<table><tfoot><tr><td>Sum</td></tr></tfoot><tbody>\
        <tr><th colspan='2'>Roost</th><th>June</th></tr>\
        <tr><td rowspan='2'>Barn</td><td/><td>14</td></tr><tr><td>2</td><td>3<break/>4</td></tr>\
        </tbody></table>";
    let oasis = "<table><tgroup><colspec colname='a'/><colspec colname='b'/><colspec colname='c'/><tbody>\
        <row><entry namest='a' nameend='b'>Roost</entry><entry>June</entry></row>\
        <row><entry morerows='1'>Barn</entry><entry colname='c'>14</entry></row>\
        <row><entry>2</entry><entry>3 4</entry></row><row><entry>Sum</entry></row></tbody></tgroup></table>";
    for table in [xhtml, oasis] {
        let texts = texts(&with_body(&format!("<table-wrap>{table}</table-wrap>")));
        assert_eq!(texts, ["Roost |  | June\nBarn |  | 14\nBarn | 2 | 3 4\nSum"]);
    }
}

#[test]
fn front_matter_boxes_lists_notes_and_back_matter_are_read() {
    let article = "<article><front><article-meta>\
        <title-group><article-title>Walking</article-title><subtitle>a trial</subtitle></title-group>\
        <contrib-group><contrib><name><surname>Ng</surname><given-names>Al</given-names></name></contrib>\
        <contrib><collab>Team</collab></contrib></contrib-group>\
        <abstract><title>Summary</title><p>Short</p></abstract>\
        <kwd-group><kwd>gait</kwd><kwd>age</kwd></kwd-group></article-meta></front><body>\
        <p>We saw 12<fn><label>1</label><p>Or 13.</p></fn> adults.</p>\
        <boxed-text><label>Box 1</label><caption><title>Who</title><p>In brief</p></caption>\
        <sec><title>Joined</title><p>Adults</p></sec></boxed-text>\
        <list><list-item><p>Tools<list><list-item><p>Saw</p></list-item></list></p></list-item>\
        <list-item><p>Wood</p></list-item></list>\
        <def-list><def-item><term>D1</term><def><p>20 mg</p></def></def-item></def-list>\
        <fig-group><caption><p>Both</p></caption><fig><label>A</label><caption><p>One</p></caption></fig></fig-group>\
        </body><back><app-group><app><label>A</label><title>Meters</title><p>Two</p></app></app-group>\
        <fn-group><fn><p>None</p></fn></fn-group><ref-list><title>References</title><ref><label>1</label>\
        <element-citation><source>Gait</source><year>2001</year><volume>7</volume></element-citation></ref>\
        </ref-list></back></article>";
    let expected = "\
[article-title] Walking: a trial
  [contrib-group] Ng Al; Team
  [abstract] Summary
    [p] Short
  [kwd-group] gait; age
  [p] We saw 12 adults.
  [fn] 1 Or 13.
  [title] Box 1 Who
    [boxed-text] In brief
    [title] Joined
      [boxed-text] Adults
  [list] Tools
    [list] Saw
  [list] Wood
  [def-list] D1: 20 mg
  [fig-group] Both
  [label] A
    [fig] One
  [title] A Meters
    [p] Two
  [fn] None
  [title] References
    [ref] 1 Gait 2001 7
";
    assert_eq!(outline(article, Layout::Sections), expected);
}

#[test]
fn errors_give_the_place_and_the_cause() {
    assert_eq!(
        error("<article>\n <body></p>"),
        "line 2, column 8: not well-formed XML: expected 'body' tag, not 'p'"
    );
    assert_eq!(
        error("<article>\n<body>cut"),
        "line 2, column 10: the file ends in the middle of the XML"
    );
    assert_eq!(error(""), "line 1, column 1: the file holds no XML element");
    assert_eq!(
        error("<html/>"),
        "not a JATS article: the root element is `<html>`, not `<article>`"
    );
}

#[test]
fn an_article_set_must_hold_one_article() {
    let set = |articles| {
        format!("<pmc-articleset>{}</pmc-articleset>", with_body("<p>a</p>").repeat(articles))
    };
    assert_eq!(texts(&set(1)), ["a"]);
    assert_eq!(
        error(&set(2)),
        "`<pmc-articleset>` holds 2 articles; save each in a file of its own"
    );
}

#[test]
fn nesting_is_limited() {
    let nested = |tag, depth| {
        with_body(&format!(
            "{}x{}",
            format!("<{tag}>").repeat(depth),
            format!("</{tag}>").repeat(depth)
        ))
    };
    for tag in ["sec", "list"] {
        for layout in [Layout::Sections, Layout::Authors] {
            assert!(parse(&nested(tag, NESTING.most - 2), "a", layout).is_ok());
        }
        for depth in [NESTING.most - 1, 100_000] {
            assert!(error(&nested(tag, depth)).contains("more than 200 levels"));
        }
    }
}

#[test]
#[ignore = "needs real data"]
fn an_f1000_article_has_the_headings_and_paragraphs_of_its_published_graph() {
    let read = |format: &dyn Format, path| {
        let document =
            format.parse_text(&read_text(&real_data().join(path)).unwrap(), "a").unwrap();
        let describe = |&id| {
            let node = document.node(id);
            // The published graph has raw XML for these, and no marks for superscripts.
            let is_raw = matches!(node.kind(), "fig" | "boxed-text" | "supplementary-material");
            let letters = node.text().chars().filter(|c| c.is_alphanumeric() && !is_raw);
            let text: String = letters.collect();
            (document.depth(id), node.kind().to_owned(), text)
        };
        document.reading_order().iter().map(describe).collect_vec()
    };
    let ours = read(&Jats {}, "documents/f1000research-6-229-v1.xml");
    // The published graph lacks front and back matter and the addresses of empty links, and it has
    // a box as a label and one node.
    let (mut ours, published) = (ours.iter(), read(&Itg {}, "f1000rd/6-229.json"));
    for (depth, kind, text) in &published {
        let is_same = |own: &(usize, String, String)| {
            let rest = own.2.strip_prefix(text).filter(|_| (&own.0, &own.1) == (depth, kind));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("http"))
        };
        let is_box = kind == "boxed-text" || kind == "label" && text.starts_with("Box");
        assert!(is_box || ours.any(is_same), "{kind}: {text}");
    }
}

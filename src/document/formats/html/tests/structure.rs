//! The tree: nested lists, and headings, items and tables that have no tags of their own.

use super::{assert_reads, nodes, read};

/// The outline below the title.
fn outline(html: &str) -> String {
    read(html).outline().lines().skip(1).map(|line| format!("{}\n", &line[2..])).collect()
}

#[test]
fn an_item_is_the_child_of_the_item_that_it_stands_under() {
    let word = |level, mark, text| {
        format!(
            "<p style='mso-list:l0 level{level} lfo1'><span style='mso-list:Ignore'>{mark}&nbsp;&nbsp; </span>{text}"
        )
    };
    let filtered = |inches, text| {
        format!("<p class=MsoListParagraph style='margin-left:{inches}in'>·&nbsp; {text}")
    };
    for html in [
        "<ul><li>a<ul><li>b<ul><li>c</ul></ul><li>d</ul><p>e",
        "<ul><li>a</li><ul><li>b</li><ul><li>c</ul></ul><li>d</ul><p>e",
        "<ul class=lst-kix_x-0><li>a</ul><ul class=lst-kix_x-1><li>b</ul><ul><li aria-level=3>c<li>d</ul><p>e",
        &[
            word(1, "·", "a"),
            word(2, "o", "b"),
            word(3, "§", "c"),
            word(1, "·", "d"),
            "<p>e".into(),
        ]
        .concat(),
        &[
            filtered(0.5, "a"),
            filtered(1.0, "b"),
            filtered(1.5, "c"),
            filtered(0.5, "d"),
            "<p>e".into(),
        ]
        .concat(),
    ] {
        assert_eq!(outline(html), "[li] a\n  [li] b\n    [li] c\n[li] d\n[p] e\n", "{html}");
    }
    let html = "<ul><li>a<pre>b</pre>c<li><pre>d</pre><li>e<h2>F</h2>g</ul>";
    assert_eq!(
        outline(html),
        "[li] a\n  [code] b\n  [p] c\n[code] d\n[li] e\n[title] F\n  [p] g\n"
    );
}

#[test]
fn items_have_the_numbers_that_a_browser_shows() {
    assert_reads(&[
        (
            "<ol><li>a<ol type=a><li>b<li><p>c</ol><li>d<ul><li>e</ul></ol>",
            "1. a ¦ a. b ¦ b. c ¦ 2. d ¦ e",
        ),
        (
            "<ol start=4><li>a<li hidden>no<li><s>no</s><li>b<li value=9>c<li>d</ol>",
            "4. a ¦ 6. b ¦ 9. c ¦ 10. d",
        ),
        (
            "<ol reversed><li>a<li>b</ol><ol type=I start=1994><li>c</ol>",
            "2. a ¦ 1. b ¦ MCMXCIV. c",
        ),
        (
            "<style>ol {list-style: inside upper-alpha}</style><ol start=26><li>a<li>b</ol>",
            "Z. a ¦ AA. b",
        ),
        (
            "<ol style='list-style-type:none'><li>a</ol><ol><li>1. b<li style='display:flex'>c</ol>",
            "a ¦ 1. b ¦ c",
        ),
        ("<table><tr><th>a<td><ol><li>b<li>c</ol></table>", "a | 1. b; 2. c"),
        ("<ol><li><pre>a</pre></ol><ul><li>b</ul><pre><ol><li>c</ol></pre>", "a ¦ b ¦ c"),
        ("<p style='mso-list:l0 level1'><span>(iv)&nbsp;&nbsp; </span>a", "(iv) a"),
    ]);
}

#[test]
fn an_item_above_a_node_is_not_one_of_its_headings() {
    let document = read("<h1>T</h1><h2>A</h2><ul><li>b<ul><li>c");
    let [_, heading, _, inner] = document.reading_order()[..] else { panic!("four nodes") };
    assert_eq!(document.heading_path(inner), ["A"]);
    assert_eq!((document.section_of(inner), document.depth(inner)), (heading, 4));
}

#[test]
fn lists_that_are_never_closed_stay_within_the_depth_of_a_tree() {
    assert_eq!(nodes(&"<ul><li>a".repeat(400)).len(), 400);
}

#[test]
fn lines_that_stand_out_are_headings() {
    let two_levels = "[title] A\n  [title] B\n    [p] We do.\n[title] C\n  [p] We go.\n";
    for html in [
        "<p style='font-size:16pt'>A<p><b>B</b><p>We do.<p style='font-size:16pt'>C<p>We go.",
        "<font size=5>A</font><br><br><strong>B</strong><br><br>We do.<p><font size=5>C</font><p>We go.",
        "<p class=h2>A<div class=h3>B</div><p>We do.<p style='mso-outline-level:2'>C<p>We go.",
    ] {
        assert_eq!(outline(html), two_levels, "{html}");
    }
    for html in
        ["<p><b>FEES</b><br>We do.<p><b>TERM</b><br>We go.", "<p>FEES<p>We do.<p>TERM<p>We go."]
    {
        assert_eq!(outline(html), "[title] FEES\n  [p] We do.\n[title] TERM\n  [p] We go.\n");
    }
    let law = "<p>CHAPTER I<p>Article 1<p>Article 2 applies.<p>Article 2 – Fees<p>None.<p>CHAPTER II<p>All.";
    let expected = "[title] CHAPTER I\n  [title] Article 1\n    [p] Article 2 applies.\n  \
        [title] Article 2 – Fees\n    [p] None.\n[title] CHAPTER II\n  [p] All.\n";
    assert_eq!(outline(law), expected);
    let filing = "<table><tr><td>Item 1.<td>Business</table><p>a.<table><tr><td>Item 2.<td>Mines</table><p>b.";
    assert_eq!(
        outline(filing),
        "[title] Item 1. Business\n  [p] a.\n[title] Item 2. Mines\n  [p] b.\n"
    );
}

#[test]
fn emphasis_steps_and_tables_of_contents_are_not_headings() {
    for html in [
        "<p><b>Do not open it.</b><p>a.<p><b>Never!</b><p>b.",
        "<p>a.<p><b>Note</b><p>b.",
        "<p>1. Boil water<p>2. Add tea<p>3. Wait<p>a.",
        "<p><a href=#a><b>Item 1. Business</b></a><p><a href=#b><b>Item 2. Mines</b></a><p>a.",
        "<b><p>One<p>a.<p>Two<p>b.</b>",
    ] {
        assert!(!outline(html).contains("[title]"), "{html}");
    }
    let html = "<h2>A</h2><p><b>x</b><p>a.<p><b>y</b><p>b.<h2>B</h2>";
    assert_eq!(outline(html).matches("[title]").count(), 2);
}

#[test]
fn a_typed_document_in_a_pre_has_sections_and_paragraphs() {
    let html = "<title>T</title><pre><span class=h2>1.  Aim</span>\n\n  To\n  ring.\n\n  +--+\n  |  |\n</pre>\
        <pre class=newpage><span class=grey>Page 2</span>\n\n  Twice.</pre>";
    assert_eq!(nodes(html), ["title: 1. Aim", "p: To ring.", "code: +--+\n  |  |", "p: Twice."]);
    assert_eq!(nodes("<pre>We\nring.\n\nThey come.</pre>"), ["p: We ring.", "p: They come."]);
    assert_eq!(nodes("<pre>a = 1\n\nb = 2</pre>"), ["code: a = 1\n\nb = 2"]);
}

#[test]
fn roles_and_styles_make_tables_too() {
    assert_reads(&[
        (
            "<div role=table><div role=row><span role=cell></span><span role=cell>2</span><span role=cell>300</span></div></div>",
            "| 2 | 300",
        ),
        (
            "<style>.t{display:table}.r{display:table-row}.r div{display:table-cell}</style><div class=t><div class=r><div>a</div><div>b</div></div></div>",
            "a | b",
        ),
        (
            "<div role=grid>a<div role=row><div role=cell>b</div><div role=cell>c</div></div></div>",
            "a ¦ b ¦ c",
        ),
    ]);
}

#[test]
fn front_matter_gives_the_title_and_no_text() {
    for matter in ["---\nlayout: page\ntitle: Fees\n---\n", "+++\r\ntitle = 'Fees'\r\n+++\r\n"] {
        let html = format!("{matter}<title>Site</title><p>a");
        assert_eq!(read(&html).outline(), "[article-title] Fees\n  [p] a\n");
    }
    assert_eq!(read("---\n---\n<h1>T</h1>a").outline(), "[article-title] T\n  [p] a\n");
}

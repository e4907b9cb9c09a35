mod structure;
mod visibility;
mod wording;

use itertools::Itertools;
use proptest::prelude::*;

use super::*;
use crate::testing::seeded_cases;

fn read(html: &str) -> Document {
    Html {}.parse_text(html, "file").unwrap()
}

/// The nodes below the root, as `type: text`.
fn nodes(html: &str) -> Vec<String> {
    let document = read(html);
    let nodes = document.reading_order()[1..].iter().map(|&id| document.node(id));
    nodes.map(|node| format!("{}: {}", node.kind(), node.text())).collect()
}

/// Checks pairs of a page and its nodes' texts, with ` ¦ ` between nodes.
#[track_caller]
fn assert_reads(cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|&(html, expected)| {
        let document = read(html);
        let texts = document.reading_order()[1..].iter().map(|&id| document.node(id).text());
        let found = texts.format(" ¦ ").to_string();
        (found != expected).then(|| format!("{html}\n  reads {found:?}\n    not {expected:?}"))
    });
    let wrong = wrong.format("\n").to_string();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn headings_nest_by_rank_also_where_levels_are_skipped() {
    let html = "Opening<h3>A</h3><h2>B</h2><h5>C</h5><p>c<h4>D</h4><h3> </h3><p>d\
        <div role=heading aria-level=3>E<br>F</div><h2><img alt=G><img alt=g.png></h2>";
    let expected = "\
[article-title] file
  [p] Opening
  [title] A
  [title] B
    [title] C
      [p] c
    [title] D
      [p] d
    [title] E F
  [title] G
";
    assert_eq!(read(html).outline(), expected);
}

#[test]
fn the_title_is_a_heading_over_everything_or_the_tabs_or_the_files_name() {
    let cases = [
        ("<title>Site: T</title><p>x<h1>T</h1><h2>A</h2>", "T", "p: x,title: A"),
        ("<title>T</title><h2>A</h2><p>x", "T", "title: A,p: x"),
        ("<title>T</title><h1>A</h1><p>x<h1>B</h1>", "T", "title: A,p: x,title: B"),
        ("<title>t | Site</title><h1>T</h1><p>x<h1>B</h1>", "T", "p: x,title: B"),
        ("<title>Tea</title><h1>T</h1><p>x<h1>B</h1>", "Tea", "title: T,p: x,title: B"),
        ("<title> </title><h1>A</h1><p>x<h1>B</h1>", "file", "title: A,p: x,title: B"),
        ("<h1>T</h1><h1>A</h1><p>x", "T", "title: A,p: x"),
        ("<h2>T</h2><h3>A</h3>", "T", "title: A"),
        ("<p>x<h2>A</h2>", "file", "p: x,title: A"),
        ("<h2>A</h2><h1>B</h1>", "file", "title: A,title: B"),
    ];
    for (html, title, rest) in cases {
        let document = read(html);
        assert_eq!(document.node(document.root()).text(), title, "{html}");
        assert_eq!(nodes(html).join(","), rest, "{html}");
    }
}

#[test]
fn each_item_is_one_node_and_quotes_keep_their_paragraphs() {
    let html = "<ul><li><p>a</p><p>b</p><ol><li>c<li><ul><li>d</ul></ol>e<li>f<pre>\ng\n  h<br>i\n</pre></ul>\
        <blockquote><p>j</p>k<ul><li>l</ul><footer>m</footer></blockquote>\
        <dl><dt>n<dd>o</dl><figure><img alt=unseen><figcaption>p</figcaption></figure>";
    let expected = [
        "li: a\nb",
        "li: 1. c",
        "li: d",
        "p: e",
        "li: f",
        "code: g\n  h\ni",
        "quote: j",
        "quote: k",
        "li: l",
        "quote: m",
        "p: n",
        "p: o",
        "p: p",
    ];
    assert_eq!(nodes(html), expected);
}

#[test]
fn text_reads_as_in_a_browser() {
    let html = "<P>un<B>bro</B>&shy;ken \n a&nbsp;b<!-- c --> &lt;script&gt;<BR>\nline<br> <br>next\
        <p>&nbsp;<p>10<sup>3</sup> x<sup>n+1</sup> 2<sup>nd</sup> H<sub>2</sub>O<sup><a href=#n>1</a></sup>";
    let expected = ["p: unbroken a\u{a0}b <script>\nline", "p: next", "p: 10^3 x^(n+1) 2nd H2O"];
    assert_eq!(nodes(html), expected);
}

#[test]
fn rows_keep_their_columns() {
    let html = "<table><caption>Fees</caption><tr><th>a<th><button>b</button><th>c\
        <tr><td rowspan=2>d<td><p>e<p>f<td rowspan=3><ul><li>g<li>h</ul><tr><td><img alt=yes>\
        <tr><td colspan=2><table><tr><td>i<td>j</table><tr><td>k<td><td><tr><td> </table>";
    let expected = [
        "p: Fees",
        "tr: a | b | c",
        "tr: d | e f | g; h",
        "tr: d | yes | g; h",
        "tr: i j |  | g; h",
        "tr: k",
    ];
    assert_eq!(nodes(html), expected);
}

#[test]
fn a_table_that_lays_out_the_page_has_no_rows() {
    let html = "<table><tr><td>a<td><h2>B</h2><table><tr><td>c<td>d</table></table>\
        <table role=presentation><tr><td>e<td>f</table>";
    assert_eq!(nodes(html), ["p: a", "title: B", "tr: c | d", "p: e", "p: f"]);
}

#[test]
fn a_formula_is_read_once() {
    let html = "<p>So <span style='display: none'><math alttext=tex><semantics><mrow>
        <msubsup><mi> x </mi><mi>i</mi><mn>2</mn></msubsup><mi>y</mi><mo>=</mo>
        <mfrac><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow><msqrt><mn>2</mn></msqrt></mfrac></mrow>
        <annotation>tex</annotation></semantics></math></span><span aria-hidden=true>x2</span>.
        <p><math><mtable><mtr><mtd>1</mtd><mtd>0</mtd></mtr><mtr><mtd>0</mtd><mtd>
        <mover><mi>z</mi><mo>¯</mo></mover></mtd></mtr></mtable></math> <math alttext=y></math>";
    assert_eq!(nodes(html), ["p: So x_i^2 y = (a + b)/(√2).", "p: 1, 0; 0, z¯ y"]);
}

#[test]
fn only_the_main_content_is_read() {
    let html = "<h1>Site</h1><p>no<main hidden>no</main><div aria-hidden=true><main>
        <header><h1>T</h1>a</header><nav>no</nav><div class='x TOC'><a href=#b>no</a></div><ul role=navigation><li>no</ul>
        <h2 id=navigation>B<a href=#b>¶</a><button>Copy</button><span class=mw-editsection>[edit]</span></h2>
        <script>no</script><style>no</style><noscript><p>no</noscript><svg><desc>no</desc></svg>
        <template><p>no</template><p hidden>no<p style='DISPLAY:none'>no</p><button>no</button>
        <aside>c</aside><div role=tabpanel hidden>d</div><h2><button><a href=#e>§ 5</a></button></h2>
        <footer>no</footer></main></div>";
    assert_eq!(nodes(html), ["p: a", "title: B", "p: c", "p: d", "title: § 5"]);
}

#[test]
fn without_main_the_pages_margins_are_left_out() {
    let margins = "<aside><a href=/>no</a></aside><div id=sidebar><h1>no</h1></div><div class=footer>no</div>";
    for page in [
        "<header><h1>Site</h1></header><h1>T</h1><form><p>a</form>",
        "<header><h1>T</h1></header><section><aside>a</aside></section>",
        "<div id=header>no</div><h1>T</h1><div class=section id=menu>a</div>",
        "<p>x</p><article><header><h1>T</h1></header>a</article>",
    ] {
        assert_eq!(
            read(&format!("{page}{margins}")).outline(),
            "[article-title] T\n  [p] a\n",
            "{page}"
        );
    }
    assert_eq!(nodes("<article>a</article><article>b</article>"), ["p: a", "p: b"]);
}

#[test]
fn xhtml_may_close_any_tag_at_once() {
    let html = "<?xml version='1.0'?><html><head><title/><script src='a.js'/></head><body><p>a<br/>b</p></body></html>";
    assert_eq!(nodes(html), ["p: a\nb"]);
}

#[test]
fn a_page_without_text_is_refused() {
    let error = Html {}.parse_text("<title>App</title><script>start()</script>", "a").unwrap_err();
    assert!(error.to_string().starts_with("no text to read"));
}

#[test]
fn deep_nesting_needs_no_deep_stack() {
    for (start, tag) in [("<p>", "<span>"), ("<p><math>", "<mrow>"), ("<p>", "<table><td>")] {
        let html = format!("{start}{}deep", tag.repeat(if tag.contains("td") { 240 } else { 990 }));
        let thread = std::thread::Builder::new().stack_size(128 << 10);
        assert_eq!(thread.spawn(move || nodes(&html)).unwrap().join().unwrap(), ["p: deep"]);
    }
}

proptest! {
    #![proptest_config(seeded_cases(200))]

    #[test]
    fn tag_soup_keeps_each_word_once_and_only_under_headings_and_items(tags in prop::collection::vec(
        (prop::sample::select(&[
            "p", "div", "ul", "li", "blockquote", "pre", "h1", "h3", "table", "caption", "tr",
            "td", "th", "dl", "dd", "b", "br",
        ][..]), prop::bool::weighted(0.3)),
        1..40,
    )) {
        let piece = |(word, (tag, ends))| format!("<{}{tag}> w{word} ", if ends { "/" } else { "" });
        let document = read(&tags.iter().copied().enumerate().map(piece).join(""));
        let texts = document.reading_order().iter().map(|&id| document.node(id).text());
        let words = texts.flat_map(|text| text.split([' ', '\n', ';']));
        let numbers = words.filter_map(|word| word.strip_prefix('w')?.parse::<usize>().ok());
        prop_assert_eq!(numbers.sorted().collect_vec(), (0..tags.len()).collect_vec());
        for &id in &document.reading_order()[1..] {
            prop_assert!(["title", "li"].contains(&document.node(id).kind()) || document.children(id).is_empty());
        }
    }
}

use super::*;

fn outline(markdown: &str) -> String {
    Markdown {}.parse(markdown, "file").unwrap().outline()
}

/// The texts of all nodes, the title first.
fn texts(markdown: &str) -> Vec<String> {
    let document = Markdown {}.parse(markdown, "file").unwrap();
    document.reading_order().iter().map(|&id| document.node(id).text().to_owned()).collect()
}

#[test]
fn every_kind_of_block_has_its_type_whatever_the_line_ends() {
    let markdown = "\
Guide
=====
Opening *words*[^n] with
[a link](to) and $a*b*c$.

Use `it` {#use}
---
- one

  more
  1. two
```sh
# not a heading
<script>x</script>
```
> quoted
#### GET /users/{id}
| a | b |
|---|---|
| `\\|` | d<br>e |

term
: meaning

[^n]: A note.
";
    let expected = "\
[article-title] Guide
  [p] Opening words with a link and $a*b*c$.
  [title] Use it
    [li] one more
      [li] two
    [code] # not a heading <script>x</script>
    [quote] quoted
    [title] GET /users/{id}
      [tr] a | b
      [tr] | | d e
      [p] term
      [p] meaning
      [p] A note.
";
    for end in ["\n", "\r\n", "\r"] {
        assert_eq!(outline(&markdown.replace('\n', end)), expected);
    }
}

#[test]
fn front_matter_gives_the_title_and_no_text() {
    for settings in [
        "---\ntitle: It's 1.0 # short\ndate: {{ now }}\n---",
        "\n--- \n# settings\nseo:\n  title: no\nTitle: 'It''s 1.0'\n...",
        "---\ntitle: >\n  It's\n\n  1.0\ntags: [a]\n---",
        "+++\ntitle = \"It's 1.0\"\n[seo]\ntitle = 'no'\n+++",
    ] {
        assert_eq!(texts(&format!("{settings}\n# A\nx")), ["It's 1.0", "A", "x"], "{settings}");
        assert_eq!(texts(&format!("{settings}\n# It's 1.0\nx")), ["It's 1.0", "x"]);
    }
    for settings in ["layout: page", "title:", "title: ''"] {
        assert_eq!(texts(&format!("---\n{settings}\n---\n# A\nx")), ["A", "x"]);
    }
}

#[test]
fn a_no_break_space_may_follow_a_mark() {
    assert_eq!(
        outline(&"x\n\n##_A_b\n-_c\n\n1._d".replace('_', "\u{a0}")),
        "[article-title] file\n  [p] x\n  [title] A b\n    [li] c\n    [li] d\n"
    );
}

#[test]
fn rules_are_not_front_matter() {
    assert_eq!(texts("---\nx\n\n---\ny"), ["file", "x", "y"]);
    assert_eq!(texts("x\n\n---\ntitle: y\n---\nz"), ["file", "x", "title: y", "z"]);
}

#[test]
fn broken_front_matter_is_refused_with_its_line() {
    let error = |text| Markdown {}.parse(text, "a").unwrap_err().to_string();
    assert_eq!(
        error("---\na: 1\ntitle: b: c\n---\nx"),
        "line 3: front matter: the title is not YAML text; put it in quotes"
    );
    assert!(error("+++\na = 1\ntitle = b\n+++\nx").starts_with("line 3: front matter: not TOML"));
}

#[test]
fn raw_html_is_read_as_html() {
    let markdown = "<h1 align=center>T</h1>\n\n<!--\n# no\n-->\n<script>\nno\n</script>\n\n\
        <details><summary>a</summary>\n\nb <kbd>c</kbd><!-- no --> &lt;script&gt;\n\n</details>\n\n\
        <Listing caption=\"e\">\n\n    d\n\n</Listing>\n\n<table><tr><td>f<td>g</table>";
    let expected = "\
[article-title] T
  [p] a
  [p] b c <script>
  [code] d
  [p] e
  [tr] f | g
";
    assert_eq!(outline(markdown), expected);
}

#[test]
fn words_in_angle_brackets_stay_and_hide_nothing() {
    let markdown = "A Vec<String> in a <script> tag<br>b\n\n<script>no</script>\n\n<title>\n\nend";
    assert_eq!(texts(markdown), ["file", "A Vec<String> in a <script> tag\nb", "<title>", "end"]);
}

#[test]
fn deep_quotes_are_one_node() {
    assert_eq!(
        outline(&format!("{} deep", ">".repeat(500))),
        "[article-title] file\n  [quote] deep\n"
    );
}

use super::*;

fn outline(markdown: &str) -> String {
    Markdown {}.parse_text(markdown, "file").unwrap().outline()
}

/// The texts of all nodes, the title first.
fn texts(markdown: &str) -> Vec<String> {
    let document = Markdown {}.parse_text(markdown, "file").unwrap();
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
      [li] 1. two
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
        "[article-title] file\n  [p] x\n  [title] A b\n    [li] c\n    [li] 1. d\n"
    );
}

#[test]
fn rules_are_not_front_matter() {
    assert_eq!(texts("---\nx\n\n---\ny"), ["file", "x", "y"]);
    assert_eq!(texts("x\n\n---\ntitle: y\n---\nz"), ["file", "x", "title: y", "z"]);
}

#[test]
fn broken_front_matter_is_refused_with_its_line() {
    let error = |text| Markdown {}.parse_text(text, "a").unwrap_err().to_string();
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

/// The type and text of each node below the title.
#[track_caller]
fn assert_reads(format: &dyn Format, markdown: &str, expected: &[&str]) {
    for end in ["\n", "\r\n"] {
        let document = format.parse_text(&markdown.replace('\n', end), "file").unwrap();
        let nodes = document.reading_order()[1..].iter().map(|&id| document.node(id));
        let nodes = nodes.map(|node| match node.kind() {
            "p" => node.text().to_owned(),
            kind => format!("[{kind}] {}", node.text()),
        });
        assert_eq!(nodes.collect::<Vec<_>>(), expected, "{markdown}");
    }
}

#[test]
fn placeholders_and_comparisons_stay_as_typed_wherever_they_stand() {
    for words in [
        "<title of the release>",
        "<select one>",
        "<script src=\"app.js\">",
        "<style>",
        "<textarea rows=3>",
        "<pre>",
        "<s>",
        "<input file>",
        "<source>",
        "<option>",
        "<table of contents>",
        "<path/to/file>",
        "<user's name>",
        "<?php",
        "<![CDATA[",
        "Dear <first name>,",
        "If a<b and c>d then",
        "Vec<std::string> and List<?>",
        "between <title> and </title>",
        "the <p> or <td> tag",
        "add <link rel=\"icon\"> and <script src=\"a.js\"></script>",
        "a <div class=\"a\"> or an <a href=\"b\">",
    ] {
        let markdown = format!(
            "# T\n{words} *a*\n\nSay {words} b\n\n## H\n\n`</script>` <b>c</b>\n\n<script>no</script>"
        );
        let expected =
            [&format!("{words} a"), &format!("Say {words} b"), "[title] H", "</script> c"];
        assert_reads(&Markdown {}, &markdown, &expected);
    }
}

#[test]
fn true_html_stays_html_beside_words_in_angle_brackets() {
    let markdown = "# T\n<a name=\"top\">a <https://b.org> [c](<my file.md>) \\<d> $x<y z>0$\n\n\
        <div>\nUse `<script>` for <your name>\n</div>\n\n<iframe src=\"x\" />\n\n\
        <details open>\n<summary>e</summary>\n\nf\n\n</details>\n\n<p>$5<p>$6\n\n\
        |g|\n|-|\n|<ul><li>h<li>i</ul>|";
    let expected = [
        "a https://b.org c <d> $x<y z>0$",
        "Use `<script>` for <your name>",
        "e",
        "f",
        "$5",
        "$6",
        "[tr] g",
        "[tr] h; i",
    ];
    assert_reads(&Markdown {}, markdown, &expected);
}

#[test]
fn an_unclosed_comment_hides_nothing_and_is_found_at_its_line() {
    let markdown = "# T\n!!! note\n    a\n\n<!-- to do\n\n## B\n`<!--` c\n\n<!-- no\n\nno -->\nd";
    let expected = ["Note", "a", "<!-- to do", "[title] B", "<!-- c", "d"];
    assert_reads(&Markdown {}, markdown, &expected);
    let source = directives::rewrite(markdown, false);
    let offset = raw_html::rewrite(&source.text, false).1.unwrap();
    assert_eq!(source.line_of(offset), 4);
    assert_eq!(raw_html::rewrite("<!-- a --> `<!--`\n\n    <!--", false).1, None);
}

#[test]
fn attribute_lists_are_left_out() {
    for list in
        ["{.h4}", "{ #a .b c=\"d e\" }", "{: .no_toc}", "{-}", "{#a} {.b}", "## {#a}", "{/* #a */}"]
    {
        assert_reads(&Markdown {}, &format!("x\n\n## Title {list}"), &["x", "[title] Title"]);
    }
    let markdown = "[a](b){.button} ![c](d){ width=30 } [e]{.smallcaps} {.f} {:.2f} 10{sup}`6` {ref}`g`\n\
        {: .note}\n\n[TOC]\n\n(target)=\n## Sets {x} {a=1}";
    assert_reads(&Markdown {}, markdown, &["a c e {.f} {:.2f} 10^6 g", "[title] Sets {x} {a=1}"]);
}

#[test]
fn a_box_or_tab_of_any_dialect_is_its_title_and_its_prose() {
    for markdown in [
        "!!! warning \"Hot water\"\n\n    Let it **cool**\n    down.\nEnd",
        "???+ warning inline end \"Hot water\"\n\tLet it **cool** down.\n\nEnd",
        "=== \"Hot water\"\n\n    Let it **cool** down.\n\nEnd",
        "/// details | Hot water\n    type: warning\n\nLet it **cool** down.\n///\nEnd",
        ":::warning[Hot water]\nLet it **cool** down.\n:::\nEnd",
        "::: warning Hot water\nLet it **cool** down.\n:::\nEnd",
        "::: {.callout-warning title=\"Hot water\"}\nLet it **cool** down.\n:::\nEnd",
        "::::{tab-set}\n:::{tab-item} Hot water\n:sync: a\nLet it **cool** down.\n:::\n::::\nEnd",
        "```{admonition} Hot water\n:class: tip\n\nLet it **cool** down.\n```\nEnd",
        "{% tabs %}\n{% tab title=\"Hot water\" %}\nLet it **cool** down.\n{% endtab %}\n{% endtabs %}\nEnd",
        "{{< tabs >}}\n{{% tab \"Hot water\" %}}\nLet it **cool** down.\n{{% /tab %}}\n{{< /tabs >}}\nEnd",
        "<Tabs>\n  <Tab title=\"Hot water\">\n    Let it **cool** down.\n  </Tab>\n</Tabs>\nEnd",
        "<Note title='Hot water'>Let it **cool** down.</Note>\nEnd",
    ] {
        assert_reads(&Markdown {}, markdown, &["Hot water", "Let it cool down.", "End"]);
    }
    for markdown in [
        "??? tip\n    Use *vinegar*.",
        ":::tip\n\nUse *vinegar*.\n\n:::",
        "```{tip}\nUse *vinegar*.\n```",
        "{{< tip >}}Use *vinegar*.{{< /tip >}}",
    ] {
        assert_reads(&Markdown {}, markdown, &["Tip", "Use vinegar."]);
    }
    assert_reads(&Markdown {}, "> [!TIP]\n> a", &["[quote] Tip", "[quote] a"]);
}

#[test]
fn boxes_nest_and_code_keeps_their_marks() {
    let markdown = "\
=== \"1. One\"

    !!! note \"\"

        a

            code

    ```md
    !!! tip
        <Tab title=\"b\"> {/* c */}
    ```

!!! Watch out !!!

    ::: d

```{code-block} sh
:::
```
{% highlight html %}
# e <b>
{% endhighlight %}
{% if f %} {{ g }} [h]({{< ref \"i\" >}})";
    let expected = [
        "1. One",
        "a",
        "[code] code",
        "[code] !!! tip\n    <Tab title=\"b\"> {/* c */}",
        "!!! Watch out !!!",
        "[code] ::: d",
        "[code] :::",
        "[code] # e <b>",
        "{% if f %} {{ g }} h",
    ];
    assert_reads(&Markdown {}, &format!("x\n\n{markdown}"), &[&["x"], &expected[..]].concat());
    let in_list = "- a\n\n    !!! note\n        *b*\n- c";
    assert_reads(&Markdown {}, in_list, &["[li] a\nNote\nb", "[li] c"]);
}

#[test]
fn mdx_shows_labels_and_content_but_no_javascript() {
    let mdx = "\
import {
  Tabs,
} from '@theme/Tabs';
export const rows = [
  1,

  2,
];

# Watering

{/* ask the
nursery */}

<Tabs
  values={[
    {label: 'In summer', value: 'warm'},
  ]}
  onChange={(tab) => tab > 1}>
    <TabItem value=\"warm\">

        Water <Em color={blue}>daily</Em>.{' '}

        - Ferns
    </TabItem>
    <TabItem value=\"cold\" label=\"In winter\">
    ```js
    import a from 'a'
    ```
    </TabItem>
</Tabs>

<Chart year={2021} />

<div style={{color: 'red'}}>Dry</div>

import duties are due.";
    let expected = [
        "In summer",
        "Water daily.",
        "[li] Ferns",
        "In winter",
        "[code] import a from 'a'",
        "Dry",
        "import duties are due.",
    ];
    assert_reads(&Mdx {}, mdx, &expected);
    let with_one_import = mdx.replace("{\n  Tabs,\n}", "Tabs");
    assert_reads(&Markdown {}, &with_one_import, &expected);
    assert_reads(&Markdown {}, "import a from 'a'", &["import a from 'a'"]);
}

#[test]
fn only_a_colon_before_a_space_starts_a_definition() {
    let markdown =
        "Type:\n\n:wq\n\nIt is\n::1 here\n:-)\n\n> a\n> :b\n\nc | d\n:-|-:\n\n```\n:e\n```";
    let expected =
        ["Type:", ":wq", "It is ::1 here :-)", "[quote] a :b", "[tr] c | d", "[code] :e"];
    assert_reads(&Markdown {}, markdown, &expected);
}

#[test]
fn tracked_changes_give_the_text_in_force_and_tildes_in_words_strike_nothing() {
    let markdown =
        "Pay {--200--}{++150++} in {~~May~>June~~}{>>ask<<}. H~2~O, 1~2 or 3~4, ~5 to ~6 `{--a--}`";
    assert_reads(&Markdown {}, markdown, &["Pay 150 in June. H~2~O, 1~2 or 3~4, ~5 to ~6 {--a--}"]);
}

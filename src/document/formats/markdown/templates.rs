//! Syntax in braces: comments, CriticMarkup's changes, Hugo's shortcodes and Liquid's tags.

use std::collections::HashSet;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Regex, regex};

use super::attributes;
use super::prose::{self, Prose};

/// The marks around comments and deletions.
const UNSEEN: [(&str, &str); 5] = [
    ("{/*", "*/}"),
    ("{% comment %}", "{% endcomment %}"),
    ("{%- comment -%}", "{%- endcomment -%}"),
    ("{>>", "<<}"),
    ("{--", "--}"),
];
/// The marks around insertions, highlights and replacements (`{~~old~>new~~}`).
const SEEN: [(&str, &str); 3] = [("{++", "++}"), ("{==", "==}"), ("{~~", "~~}")];
/// Control-flow tags stay as typed, since a template's branches would otherwise read as one text.
const LOGIC: [&str; 4] = ["if", "unless", "for", "case"];
const BOXES: [&str; 6] = ["note", "tip", "important", "caution", "warning", "danger"];

/// A shortcode or a tag: the mark of a closing one, its name, and its arguments.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{(?:\{[<%]|%-?)\s*(/|end|)\s*([\w/-]*\w)([^{}]*?)(?:[>%]\}|-?%)\}")
        .expect("a valid pattern")
});
/// MDX writes a space at the end of a line as `{" "}`.
static STRING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^\{(?:"([^"\n]*)"|'([^'\n]*)')\}"#).expect("a valid pattern"));

pub(super) fn rewrite(text: &str, is_mdx: bool) -> String {
    if !text.contains('{') {
        return text.to_owned();
    }
    let mut tags =
        TAG.captures_iter(text).map(|tag| (tag.get_match().start(), tag.extract().1)).peekable();
    let closed: HashSet<_> = TAG
        .captures_iter(text)
        .map(|tag| tag.extract().1)
        .filter_map(|[closing, name, _]| (!closing.is_empty()).then_some(name))
        .collect();
    let (mut prose, mut edits, mut end) = (Prose::new(text), Vec::new(), 0);
    for (start, _) in text.match_indices('{') {
        let tag = tags.next_if(|&(at, _)| at == start).map(|(_, parts)| parts);
        if start < end || !prose.is_markup(start) {
            continue;
        }
        let edit = enclosed(text, start, &mut prose).or_else(|| link_target(text, start));
        let edit = edit.or_else(|| match tag {
            Some(parts) => {
                let end = TAG.find_at(text, start)?.end();
                Some((end, in_place_of(text, start..end, labels(parts, &closed)?)))
            }
            None => {
                let (whole, [string]) =
                    STRING.captures(&text[start..]).filter(|_| is_mdx)?.extract();
                Some((start + whole.len(), attributes::escaped(string)))
            }
        });
        if let Some((edit_end, replacement)) = edit {
            end = edit_end;
            edits.push((start..end, replacement));
        }
    }
    prose::edited(text, edits)
}

/// The end of a comment or a change at `start`, and the text that remains once it is accepted.
fn enclosed(text: &str, start: usize, prose: &mut Prose) -> Option<(usize, String)> {
    let marks = UNSEEN.iter().chain(&SEEN).find(|(open, _)| text[start..].starts_with(open))?;
    let (open, close) = *marks;
    let end = prose.find(close, start + open.len())?;
    let inside = &text[start + open.len()..end];
    let kept = match open {
        "{~~" => inside.split_once("~>").map_or("", |(_, new)| new),
        _ if SEEN.contains(marks) => inside,
        _ => "",
    };
    Some((end + close.len(), kept.to_owned()))
}

/// The spaces of `[text]({{ site.url }}/page)` would keep the parser from seeing a link.
fn link_target(text: &str, start: usize) -> Option<(usize, String)> {
    let template_tag = regex!(r"^\{[{%][^{}\n]*[}%]\}");
    let template = template_tag.find(&text[start..]).filter(|_| text[..start].ends_with("]("))?;
    Some((start + template.len(), "target".to_owned()))
}

/// What a tag shows, or `None` if the tag is to stay as it is typed.
fn labels([closing, name, arguments]: [&str; 3], closed: &HashSet<&str>) -> Option<Vec<String>> {
    let named = |key| attributes::value(arguments, key);
    let mut labels = attributes::labels(arguments);
    labels.extend(named("caption"));
    if name == "tab" && labels.is_empty() {
        let unnamed = arguments.split('"').nth(1).unwrap_or(arguments).trim();
        labels.extend(named("name").or(Some(unnamed)).filter(|label| !label.is_empty()));
    }
    let mut labels = labels.into_iter().map(attributes::escaped).collect_vec();
    if labels.is_empty() && closing.is_empty() {
        let kinds = [Some(name), named("style"), named("type")];
        let kind = kinds.into_iter().flatten().find(|kind| BOXES.contains(kind));
        labels.extend(kind.map(attributes::capitalized));
    }
    let is_known = closed.contains(name) || !labels.is_empty();
    (is_known && !LOGIC.contains(&name)).then_some(labels)
}

/// The Markdown that replaces a tag. A tag on a line of its own separates paragraphs.
fn in_place_of(text: &str, tag: std::ops::Range<usize>, labels: Vec<String>) -> String {
    match prose::indentation_before(text, tag.start) {
        Some(indentation) if !labels.is_empty() || prose::ends_line(text, tag.end) => {
            labels.iter().map(|label| format!("\n{indentation}{label}\n\n{indentation}")).join("")
        }
        _ => labels.iter().map(|label| format!(" {label} ")).join(""),
    }
}

//! Tells HTML from words in angle brackets, such as `Vec<String>`, `<your name>` or "the `<script>`
//! tag". As HTML the words would vanish, and some would take the rest of the document with them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::LITERAL_ANGLE;
use super::components::Components;
use super::prose::{self, Prose};
use super::tag::Tag;
use crate::document::formats::html::{NOT_TEXT, VOID};

/// The elements whose end tag is optional.
const END_IS_OPTIONAL: &str = "caption colgroup dd dt li option p rp rt tbody td tfoot th thead tr";
/// The parents of the elements whose end tag is optional.
const STRUCTURES: &str = "dl ol ruby select table ul";
const STRUCK: &str = "del s strike";

/// A link in angle brackets, or the first line of an HTML or XML file.
static NO_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)^<(?:(?:[a-z][a-z0-9+.-]+://|mailto:)[^\s<>]*>|[\w.+-]+@[\w.-]+>|!doctype\s[^<>]*>|\?xml\s[^<>]*>)";
    Regex::new(pattern).expect("a valid pattern")
});

type Edits = Vec<(Range<usize>, String)>;

/// Escapes each `<` that does not open real HTML. Also returns the offset of the first unclosed comment.
pub(super) fn rewrite(text: &str, is_mdx: bool) -> (String, Option<usize>) {
    let (mut prose, mut edits) = (Prose::new(text), Edits::new());
    let (tags, unclosed_comment) = scan(text, &mut prose, &mut edits);
    let mut components = Components::default();
    let mut structures = 0usize;
    for (tag, is_paired) in tags.iter().zip(pair(text, &tags, &prose)) {
        if tag.is(STRUCTURES) && is_paired && !tag.is_component() {
            structures = if tag.is_end { structures - 1 } else { structures + 1 };
        }
        let is_markup = if tag.is_component() {
            let is_bare = tag.attributes.is_empty() && tag.indentation.is_none();
            is_paired || tag.is_self_closing && (is_mdx || !is_bare)
        } else {
            is_paired || stands_alone(text, tag, structures > 0)
        };
        let is_empty_element = tag.is_self_closing && !VOID.contains(&tag.element.as_str());
        let replacement = if !is_markup {
            text[tag.range.clone()].replace('<', LITERAL_ANGLE)
        } else if tag.is_component() {
            components.replace(text, tag)
        } else if is_empty_element || tag.attributes.contains("={") {
            // HTML knows neither JSX's expressions nor `<iframe />`, which it would never close.
            let attributes = if tag.attributes.contains("={") { "" } else { tag.attributes };
            let end = if is_empty_element { format!("</{}>", tag.name) } else { String::new() };
            format!("<{} {attributes}>{end}", tag.name)
        } else {
            continue;
        };
        edits.push((tag.range.clone(), replacement));
    }
    (prose::edited(text, edits), unclosed_comment)
}

/// The tags outside code and comments, and the first unclosed comment. Any other `<` is made literal.
fn scan<'a>(text: &'a str, prose: &mut Prose, edits: &mut Edits) -> (Vec<Tag<'a>>, Option<usize>) {
    let (mut tags, mut unclosed_comment) = (Vec::<Tag>::new(), None);
    let (mut end, mut nests_from) = (0, 0);
    for (start, _) in text.match_indices('<') {
        let (before, rest) = text.split_at(start);
        let is_other_syntax = || {
            let is_destination = before.ends_with("](") || before.ends_with("]: ");
            is_destination || before.ends_with("{{") || NO_TAG.is_match(rest)
        };
        let literal = (start..start + 1, LITERAL_ANGLE.to_owned());
        if start < end {
            continue;
        } else if prose.is_in_code_span(start) {
            // Inside a block of raw HTML, the parser would not see the backticks.
            edits.extend(rest[1..].starts_with(char::is_alphabetic).then_some(literal));
        } else if !prose.is_markup(start) || is_other_syntax() {
            continue;
        } else if rest.starts_with("<!--") {
            let (close, next) = (prose.find("-->", start + 2), prose.find("<!--", start + 4));
            match close.filter(|&close| next.is_none_or(|next| close < next)) {
                Some(close) => end = close + 3,
                None => {
                    unclosed_comment.get_or_insert(start);
                    edits.push(literal);
                }
            }
        } else if let Some(mut tag) = Tag::at(text, start, &mut nests_from) {
            let follows_tag =
                |last: &&Tag| text[last.range.end..start].bytes().all(|byte| byte == b' ');
            tag.indentation = prose::indentation_before(text, start)
                .or_else(|| tags.last().filter(follows_tag)?.indentation);
            end = tag.range.end;
            tags.push(tag);
        } else if rest[1..].starts_with(|next: char| next.is_alphabetic() || "/?!".contains(next)) {
            edits.push(literal);
        }
    }
    (tags, unclosed_comment)
}

/// For each tag, whether it has a matching start or end tag.
fn pair(text: &str, tags: &[Tag], prose: &Prose) -> Vec<bool> {
    let mut is_paired = vec![false; tags.len()];
    let mut open: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, tag) in tags.iter().enumerate() {
        let starts = open.entry((&tag.element, tag.is_component())).or_default();
        if tag.is_end {
            let Some(first) = starts.pop() else { continue };
            let start = &tags[first];
            // Unknown tags and those that hide their content may span paragraphs only if they are set like a block.
            let may_span = start.is_component()
                || start.is_html() && !hides_content(start)
                || start.indentation.is_some()
                    && (!start.is(STRUCK) || prose::ends_line(text, start.range.end));
            if may_span || prose.block_at(start.range.start) == prose.block_at(tag.range.start) {
                (is_paired[first], is_paired[index]) = (true, true);
            }
        } else if !tag.is_self_closing && !is_only_mentioned(tag) {
            starts.push(index);
        }
    }
    is_paired
}

/// Whether a sentence only mentions the tag, as in "the <title> element", so that it has no end tag.
fn is_only_mentioned(tag: &Tag) -> bool {
    let is_out_of_place = tag.has_words() && tag.is_html()
        || tag.is("base head link meta template textarea title")
        || tag.is("script") && tag.attributes.contains("src");
    is_out_of_place && tag.indentation.is_none() && !tag.is_component()
}

fn hides_content(tag: &Tag) -> bool {
    NOT_TEXT.contains(&tag.element.as_str()) || tag.is(STRUCK)
}

/// Whether a tag is real HTML although it has no matching start or end tag.
fn stands_alone(text: &str, tag: &Tag, is_in_structure: bool) -> bool {
    let starts_line = tag.indentation.is_some();
    let is_words =
        if tag.has_words() { !tag.attributes.contains("=\"") } else { is_only_mentioned(tag) };
    if is_words {
        false
    } else if tag.is_self_closing || tag.is("br hr wbr") {
        true
    } else if tag.is(END_IS_OPTIONAL) {
        // In a table's cell, `<p>` often stands for a line break.
        let is_set_tight = tag.is_end || !text[..tag.range.start].ends_with([' ', '(']);
        is_in_structure || starts_line && !tag.is("option") || is_set_tight && tag.is("p li")
    } else if VOID.contains(&tag.element.as_str()) {
        // A bare `<input>` or `<source>` is a placeholder.
        !tag.attributes.is_empty() || tag.is_end
    } else if !tag.is_html() || hides_content(tag) || tag.is("pre") {
        false
    } else if tag.is_end {
        starts_line || prose::ends_line(text, tag.range.end)
    } else if tag.attributes.is_empty() {
        starts_line && tag.is("body center details div html ol table ul")
    } else {
        let is_anchor = tag.is("a") && !tag.attributes.contains("href");
        let hides = tag.attributes.contains("hidden") || tag.attributes.contains("none");
        (starts_line || is_in_structure || is_anchor || tag.is("font span")) && !hides
    }
}

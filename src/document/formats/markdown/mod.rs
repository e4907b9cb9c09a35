//! Markdown. It may hold any HTML, so it is rendered and then read as HTML.
//!
//! Site generators add syntax of their own. Three passes over the text rewrite it as CommonMark:
//! `directives` for whole lines, `raw_html` for angle brackets, and `templates` for braces.

mod attributes;
mod components;
mod directives;
mod prose;
mod raw_html;
mod tag;
mod templates;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, TextMergeStream};
use regex::{Captures, regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Format, decode_text, front_matter, html, plain};
use crate::Result;
use crate::document::Document;
use crate::support::{files, limits, progress};

/// Noncharacters that stand for `<` and `:` where the parser must not take them for markup. A
/// backslash would not do, since it shows in raw HTML and in formulas.
const LITERAL_ANGLE: &str = "\u{fdd0}";
const LITERAL_COLON: &str = "\u{fdd1}";

/// CommonMark with tables, footnotes, raw HTML, front matter, and the boxes and tabs of site generators.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Markdown {}

impl Format for Markdown {
    fn endings(&self) -> &[&str] {
        &[".md", ".markdown"]
    }

    fn parse(&self, bytes: &[u8], id: &str) -> Result<Document> {
        parse(bytes, id, false)
    }
}

/// Markdown with JSX components, whose labels and content are read. No JavaScript is run.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Mdx {}

impl Format for Mdx {
    fn endings(&self) -> &[&str] {
        &[".mdx"]
    }

    fn parse(&self, bytes: &[u8], id: &str) -> Result<Document> {
        parse(bytes, id, true)
    }
}

fn parse(bytes: &[u8], id: &str, is_mdx: bool) -> Result<Document> {
    let text = plain::normalize_lines(&decode_text(bytes)?)?;
    check_markup(&text)?;
    let (title, body) = front_matter::split(&text)?;
    let source = directives::rewrite(&space_after_marks(body), is_mdx);
    let (markdown, unclosed_comment) = raw_html::rewrite(&source.text, source.is_mdx);
    if let Some(offset) = unclosed_comment {
        let line = files::line_at(&text, text.len() - body.len()) + source.line_of(offset);
        progress::note(format!(
            "warning: {id}: line {line}: `<!--` is never closed, so what follows is read as text"
        ));
    }
    let markdown = templates::rewrite(&markdown, source.is_mdx);
    html::parse_content(&render(&protect_colons(&markdown)), id, title.as_deref())
}

/// Bounds the parser's memory. Any line end or punctuation mark may become a node of its tree, as
/// does each cell that a table row leaves out.
fn check_markup(markdown: &str) -> Result<()> {
    let (mut pieces, mut columns) = (0, 0);
    for line in markdown.lines() {
        if line.trim().is_empty() {
            columns = 0;
        } else if line.bytes().all(|byte| b"|-:> \t".contains(&byte)) {
            columns = columns.max(line.matches('|').count());
        }
        let signs = line.bytes().filter(u8::is_ascii_punctuation).take(limits::MARKUP.most);
        pieces += 1 + signs.count().max(columns);
        limits::MARKUP.check(pieces)?;
    }
    Ok(())
}

/// Text from a web page or a Mac's keyboard may have a no-break space after `##` or a bullet.
fn space_after_marks(markdown: &str) -> Cow<'_, str> {
    let marker = regex!(r"(?m)^( *(?:#{1,6}|[-+*]|[0-9]+[.)]))\xA0");
    marker.replace_all(markdown, "$1 ")
}

/// A definition has a space after its colon, but the parser would also take `:wq` for one.
fn protect_colons(markdown: &str) -> Cow<'_, str> {
    let leading_colon = regex!(r"(?m)^([ \t>]*):(\S.*)?$");
    leading_colon.replace_all(markdown, |line: &Captures| {
        match line.get(2).map(|rest| rest.as_str()) {
            Some(rest)
                if rest.starts_with('-') && rest.bytes().all(|byte| b"|-: \t".contains(&byte)) =>
            {
                line[0].to_owned()
            }
            rest => format!("{}{LITERAL_COLON}{}", &line[1], rest.unwrap_or_default()),
        }
    })
}

fn render(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_DEFINITION_LIST
        | Options::ENABLE_MATH;
    let events = Parser::new_ext(markdown, options).into_offset_iter().map(|(event, range)| {
        // Between two words, single tildes mark a subscript or a range, as in `H~2~O` and `1~2, 3~4`.
        let is_within_word = || {
            !markdown[range.start..].starts_with("~~")
                && markdown[..range.start].ends_with(char::is_alphanumeric)
        };
        match event {
            Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough)
                if is_within_word() =>
            {
                Event::Text("~".into())
            }
            other => other,
        }
    });
    let mut events: Vec<_> = TextMergeStream::new(events).collect();
    attributes::remove(&mut events);
    let events = events.into_iter().filter_map(|event| match event {
        Event::InlineMath(tex) => Some(Event::Text(format!("${tex}$").into())),
        Event::DisplayMath(tex) => Some(Event::Text(format!("$${tex}$$").into())),
        // As in HTML, footnotes are kept and the references to them are removed.
        Event::FootnoteReference(_)
        | Event::Start(Tag::FootnoteDefinition(_))
        | Event::End(TagEnd::FootnoteDefinition) => None,
        other => Some(other),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html.replace(LITERAL_ANGLE, "&lt;").replace(LITERAL_COLON, ":")
}

//! Markdown. It may hold any HTML, so it is rendered and then read as HTML.

mod raw_html;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, TextMergeStream};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Format, front_matter, html, plain};
use crate::Result;
use crate::document::Document;
use crate::support::limits;

/// CommonMark with tables, footnotes, raw HTML, and front matter in YAML or TOML.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Markdown {}

impl Format for Markdown {
    fn endings(&self) -> &[&str] {
        &[".md", ".markdown"]
    }

    fn parse(&self, text: &str, id: &str) -> Result<Document> {
        let text = plain::lines(text)?;
        check_markup(&text)?;
        let (title, body) = front_matter::split(&text)?;
        html::parse_content(&render(&space_after_marks(body)), id, title.as_deref())
    }
}

/// Any line end or sign may become a node of the parser's tree, as does each cell that a table's
/// row leaves out.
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
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^( *(?:#{1,6}|[-+*]|[0-9]+[.)]))\xA0").expect("a valid pattern")
    });
    MARK.replace_all(markdown, "$1 ")
}

fn render(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_DEFINITION_LIST
        | Options::ENABLE_MATH;
    let mut events: Vec<_> = TextMergeStream::new(Parser::new_ext(markdown, options)).collect();
    raw_html::keep_unclosed_tags_as_text(&mut events);
    remove_heading_ids(&mut events);
    let events = events.into_iter().filter_map(|event| match event {
        Event::InlineMath(tex) => Some(Event::Text(format!("${tex}$").into())),
        Event::DisplayMath(tex) => Some(Event::Text(format!("$${tex}$$").into())),
        // As in HTML, the notes stay and their marks go.
        Event::FootnoteReference(_)
        | Event::Start(Tag::FootnoteDefinition(_))
        | Event::End(TagEnd::FootnoteDefinition) => None,
        other => Some(other),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

/// Removes `{#id}`. The parser's own option would also take the end of `GET /users/{id}`.
fn remove_heading_ids(events: &mut [Event]) {
    static ID: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{:? *#[^{}]+\}$").expect("a valid pattern"));
    for index in 1..events.len() {
        if let [Event::Text(text), Event::End(TagEnd::Heading(_))] = &mut events[index - 1..=index]
        {
            *text = ID.replace(text, "").into_owned().into();
        }
    }
}

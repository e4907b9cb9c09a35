//! HTML pages and fragments. Markdown is read through here too.

mod alt_text;
mod block;
mod boilerplate;
mod collapsed;
mod confluence;
mod css;
mod edit;
mod flatten;
mod hidden;
mod implied;
mod lists;
mod math;
mod parser;
mod preformatted;
mod property;
mod restyle;
mod stats;
mod streamed;
mod style;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod title;
mod tree;

use std::borrow::Cow;

use regex::{Captures, regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Format, front_matter, plain};
use crate::Result;
use crate::document::Document;
use crate::support::{files, limits};
use block::Block;
use style::Styles;
use title::MetaTitle;
use tree::selector;

/// The main content of an HTML page or fragment, without navigation, scripts and hidden text.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Html {}

impl Format for Html {
    fn endings(&self) -> &[&str] {
        &[".html", ".htm", ".xhtml"]
    }

    fn parse(&self, bytes: &[u8], id: &str) -> Result<Document> {
        let declared = parser::declared_encoding(bytes).or_else(|| xmldecl::parse(bytes));
        self.parse_text(&files::decode(bytes, declared)?, id)
    }

    fn parse_text(&self, text: &str, id: &str) -> Result<Document> {
        let text = plain::normalize_lines(text)?;
        // Jekyll processes only pages with front matter, so authors often add an empty block.
        let (title, text) = front_matter::split(text.strip_prefix("---\n---\n").unwrap_or(&text))?;
        let mut page = parser::page(&from_xhtml(text))?;
        let tab = page.select(selector!("head > title")).next().map(text::line);
        streamed::assemble(&mut page)?;
        if confluence::is_storage_format(text) {
            confluence::expand(&mut page);
        }
        let styles = keep_visible_text(&mut page);
        let content = boilerplate::main_content(&mut page);
        restyle::apply(&mut page, &styles);
        let content = content.into_iter().filter_map(|id| page.tree.get(id));
        let mut blocks = expand_frames(flatten::blocks(content, &styles)?)?;
        preformatted::reflow_page(&mut blocks);
        implied::find_items(&mut blocks);
        implied::find_headings(&mut blocks);
        let title = title.as_deref().filter(|title| !title.is_empty()).map(MetaTitle::Title);
        title::document(id, title.or(tab.as_deref().map(MetaTitle::Tab)), blocks)
    }
}

/// Reads rendered Markdown: HTML with no boilerplate, and with real tags for its headings and lists.
pub(super) fn parse_content(html: &str, id: &str, title: Option<&str>) -> Result<Document> {
    title::document(id, title.map(MetaTitle::Title), expand_frames(content_blocks(html)?)?)
}

fn content_blocks(html: &str) -> Result<Vec<Block>> {
    let mut page = parser::fragment(html)?;
    let styles = keep_visible_text(&mut page);
    restyle::apply(&mut page, &styles);
    flatten::blocks([*page.root_element()], &styles)
}

/// Replaces each frame's block by the blocks of its `srcdoc`. A frame is parsed on its own, so
/// that its stylesheets do not apply to the page around it.
fn expand_frames(mut pending: Vec<Block>) -> Result<Vec<Block>> {
    let (mut blocks, mut frames, mut bytes) = (Vec::new(), 0, 0);
    pending.reverse();
    while let Some(block) = pending.pop() {
        limits::NODES.check(blocks.len() + frames)?;
        if block.kind != block::FRAME {
            blocks.push(block);
            continue;
        }
        // Nested frames are parsed once at each level, so the limit is on their sum.
        (frames, bytes) = (frames + 1, bytes + block.text.len());
        limits::DOCUMENT_BYTES.check(bytes)?;
        for mut inner in content_blocks(&block.text)?.into_iter().rev() {
            inner.level += if inner.is_heading() { 0 } else { block.level };
            pending.push(inner);
        }
    }
    Ok(blocks)
}

/// Keeps the text that is visible or that a click shows, and adds text for icons and controls.
fn keep_visible_text(page: &mut scraper::Html) -> Styles {
    let styles = Styles::compute(page);
    math::expand_scripts(page);
    hidden::remove(page, &styles);
    alt_text::apply(page);
    collapsed::label_panels(page);
    styles
}

/// The elements that have no end tag.
pub(super) const VOID: [&str; 13] = [
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track",
    "wbr",
];

/// The elements whose content is not running text.
pub(super) const NOT_TEXT: [&str; 18] = [
    "head", "title", "script", "style", "template", "noscript", "noembed", "noframes", "iframe",
    "svg", "canvas", "audio", "video", "select", "datalist", "textarea", "dialog", "rp",
];

/// In XHTML `<script/>` is complete and CDATA is text. An HTML parser would put the rest of the page
/// into the first, and take the second for a comment.
fn from_xhtml(text: &str) -> Cow<'_, str> {
    let xhtml = regex!(r"^\s*<\?xml|<html\s[^>]*/1999/xhtml");
    let xml_syntax = regex!(
        r"(?xs)
            <(?<tag>[\w:-]+) (?<attributes>\s[^<>]*)? />
          | <!\[CDATA\[ (?<text>.*?) (?:\]\]>|\z)
          | <(?:script|style) [\s>] .*? (?:</(?:script|style)|\z)"
    );
    if !xhtml.is_match(text) && !confluence::is_storage_format(text) {
        return text.into();
    }
    xml_syntax.replace_all(text, |piece: &Captures| {
        let part = |name| piece.name(name).map(|part| part.as_str());
        match (part("tag"), part("text")) {
            (Some(tag), _) if !VOID.contains(&tag.to_lowercase().as_str()) => {
                format!("<{tag}{}></{tag}>", part("attributes").unwrap_or_default())
            }
            (_, Some(text)) => text.replace('&', "&amp;").replace('<', "&lt;"),
            _ => piece[0].to_owned(),
        }
    })
}

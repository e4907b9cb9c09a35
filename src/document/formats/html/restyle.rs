//! Rewrites CSS styles and ARIA roles as plain tags and characters, which is all that flattening reads.

use scraper::{ElementRef, Html, Node};

use super::edit::{Edit, rewrite};
use super::lists;
use super::property::{Display, Font, WhiteSpace};
use super::style::{Style, Styles};
use super::tree::{
    HEADINGS, has_words, heading_rank, is_block, is_small, length, name, parent, selector,
};
use crate::document::formats::text_buffer::LINE_BREAK;

/// The code boxes of GitHub, SyntaxHighlighter, CodeMirror, Monaco and Ace, and HTML's old ones.
const CODE_BOXES: &str = "table.js-file-line-container, table.highlight, table.hljs-ln, \
    .syntaxhighlighter td.code, .CodeMirror-code, .cm-content, .view-lines, .ace_text-layer, \
    xmp, plaintext";

/// Elements that only style their text.
const PHRASES: [&str; 10] =
    ["span", "font", "small", "a", "i", "em", "b", "strong", "var", "label"];

const MAX_HEADING_BYTES: usize = 300;

pub(super) fn apply(page: &mut Html, styles: &Styles) {
    resolve_characters(page, styles);
    rewrite(page, |element| tag(element, styles).map(Edit::Rename));
    rewrite(page, |element| match name(element) {
        "pre" => Some(Edit::Keep),
        "q" => Some(Edit::Surround("“", "”")),
        "sup" | "sub" => None,
        _ if is_block(element) => None,
        _ => styles.of(element).is_set_apart.then_some(Edit::Surround(" ", " ")),
    });
    lists::number_items(page, styles);
}

fn tag(element: ElementRef, styles: &Styles) -> Option<&'static str> {
    let (style, own) = (styles.of(element), name(element));
    if selector!(CODE_BOXES).matches(&element) || is_code(element, style) {
        return Some("pre");
    }
    if heading_rank(element).is_some() {
        return None;
    }
    let is_in_pre = || parent(element).is_some_and(|parent| name(parent) == "pre");
    if let Some(level) = style.outline_level
        && (matches!(own, "p" | "div") || own == "span" && is_in_pre())
        && is_one_line(element)
        && length(element) <= MAX_HEADING_BYTES
    {
        return Some(HEADINGS[usize::from(level).clamp(1, HEADINGS.len()) - 1]);
    }
    let is_phrase =
        PHRASES.contains(&own) || own == "div" && style.display == Some(Display::Inline);
    if !is_phrase && !matches!(own, "div" | "p") {
        return None;
    }
    let has_rows =
        || element.child_elements().any(|row| styles.of(row).display == Some(Display::Row));
    match (element.attr("role"), style.display) {
        (Some("table" | "grid" | "treegrid"), _) => Some("table"),
        (_, Some(Display::Table)) if has_rows() => Some("table"),
        (Some("row"), _) | (_, Some(Display::Row)) => Some("tr"),
        (Some("columnheader" | "rowheader"), _) => Some("th"),
        (Some("cell" | "gridcell"), _) => Some("td"),
        (_, Some(Display::Cell)) if own == "div" => Some("td"),
        (Some("listitem"), _) => Some("li"),
        (_, Some(Display::Block)) if is_phrase => Some("div"),
        _ if is_phrase && style.script.is_some() => style.script,
        (_, Some(Display::Inline)) if own == "div" => Some("span"),
        (_, Some(Display::InlineBox)) if own == "div" && !has_words(element) => Some("span"),
        _ => None,
    }
}

fn is_one_line(element: ElementRef) -> bool {
    is_small(element) && !element.descendent_elements().skip(1).any(is_block)
}

/// Whether the element has several preformatted lines, and is not prose that just keeps its line breaks.
fn is_code(element: ElementRef, style: Style) -> bool {
    let keeps_spaces = match style.text_style.white_space {
        WhiteSpace::Pre => true,
        WhiteSpace::Wrapped => style.text_style.font == Font::Monospace,
        WhiteSpace::Collapsed => false,
    };
    let is_line = |child: ElementRef| matches!(name(child), "div" | "br");
    let has_lines = || {
        let mut texts = element.children().filter_map(|child| child.value().as_text());
        texts.any(|text| text.contains(LINE_BREAK)) || element.child_elements().any(is_line)
    };
    keeps_spaces
        && matches!(name(element), "code" | "div" | "p" | "tt" | "samp")
        && has_lines()
        && element.child_elements().all(|child| is_line(child) || !is_block(child))
}

/// Marks the line breaks that a style keeps, and spells out the characters of symbol fonts.
fn resolve_characters(page: &mut Html, styles: &Styles) {
    let changed = page.root_element().descendants().filter_map(|node| {
        let text = node.value().as_text()?;
        let text_style = styles.of(ElementRef::wrap(node.parent()?)?).text_style;
        let keeps_lines = text_style.white_space != WhiteSpace::Collapsed;
        let shown = |character| match character {
            '\n' if keeps_lines => LINE_BREAK,
            _ => glyph(character, text_style.font),
        };
        (keeps_lines || matches!(text_style.font, Font::Symbol | Font::Wingdings))
            .then(|| (node.id(), text.chars().map(shown).collect::<String>()))
    });
    for (id, shown) in changed.collect::<Vec<_>>() {
        if let Some(mut node) = page.tree.get_mut(id)
            && let Node::Text(text) = node.value()
        {
            text.text = shown.into();
        }
    }
}

/// Word writes μg as `mg` with the `m` in the font Symbol, and a ticked box as `þ` in Wingdings.
fn glyph(character: char, font: Font) -> char {
    let (typed, shown) = match font {
        Font::Symbol => (
            "abcdefghijklmnopqrstuwxyzDFGLPQSWXY£³¹»´¸®¬¥Ö-",
            "αβχδεφγηιϕκλμνοπθρστυωξψζΔΦΓΛΠΘΣΩΞΨ≤≥≠≈×÷→←∞√−",
        ),
        Font::Wingdings => ("üûþýxo¨§àèJL", "✓✗☑☒☒☐☐▪→→☺☹"),
        _ => return character,
    };
    // Word also writes these fonts' characters at U+F000 and above.
    let code = u32::from(character).checked_sub(0xf000).and_then(|code| u8::try_from(code).ok());
    let character = code.map_or(character, char::from);
    let pair = typed.chars().zip(shown.chars()).find(|&(typed, _)| typed == character);
    pair.map_or(character, |(_, shown)| shown)
}

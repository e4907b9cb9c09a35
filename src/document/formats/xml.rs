//! Parses untrusted XML, and finds elements by their local names.

use std::sync::LazyLock;

use anyhow::anyhow;
use regex::Regex;
use roxmltree::{Document, Error, Node, ParsingOptions, TextPos};

use super::tags;
use crate::Result;
use crate::support::limits::NESTING;

pub(super) const PREDEFINED: [&str; 5] = ["amp", "lt", "gt", "quot", "apos"];

static NAMED_ENTITY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("&([^#;&< \t\r\n]+);").expect("a valid pattern"));

/// Allows a DOCTYPE, but reads no DTD and expands none of its entities.
pub(super) fn parse(text: &str) -> Result<Document<'_>> {
    tags::check(text)?;
    refuse_declared_entities(text)?;
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let xml = Document::parse_with_options(text, options).map_err(|error| explain(error, text))?;
    let is_too_deep =
        |node: &Node| node.is_element() && node.ancestors().nth(NESTING.most + 1).is_some();
    if let Some(node) = xml.descendants().find(is_too_deep) {
        let position = xml.text_pos_at(node.range().start);
        return Err(at(position, &NESTING.refusal()));
    }
    Ok(xml)
}

/// Refuses any use of an entity that the file declares, which the parser would expand.
fn refuse_declared_entities(text: &str) -> Result<()> {
    if text.contains("<!ENTITY") {
        let mut uses = NAMED_ENTITY.captures_iter(text);
        if let Some(used) = uses.find(|used| !PREDEFINED.contains(&&used[1])) {
            return Err(custom_entity(&used[1], position_after(&text[..used.get_match().start()])));
        }
    }
    Ok(())
}

fn explain(error: Error, text: &str) -> anyhow::Error {
    match error {
        Error::UnknownEntityReference(name, position) => custom_entity(&name, position),
        Error::NoRootNode => at(error.pos(), "the file holds no XML element"),
        // The parser gives these errors no position.
        Error::UnclosedRootNode | Error::UnexpectedEndOfStream => {
            at(position_after(text), "the file ends in the middle of the XML")
        }
        _ => {
            let cause = error.to_string().replace(&format!(" at {}", error.pos()), "");
            at(error.pos(), &format!("not well-formed XML: {cause}"))
        }
    }
}

fn custom_entity(name: &str, position: TextPos) -> anyhow::Error {
    let help = "write the character itself, or its number as in `&#160;`";
    at(position, &format!("custom entities such as `&{name};` are not expanded; {help}"))
}

fn at(position: TextPos, cause: &str) -> anyhow::Error {
    anyhow!("line {}, column {}: {cause}", position.row, position.col)
}

fn position_after(text: &str) -> TextPos {
    let column = text.chars().rev().take_while(|&character| character != '\n').count();
    TextPos::new(text.matches('\n').count() as u32 + 1, column as u32 + 1)
}

/// The tag's local name: `math` for `mml:math`. It is empty for a node that is not an element.
pub(super) fn name<'a>(node: Node<'a, 'a>) -> &'a str {
    node.tag_name().name()
}

pub(super) fn child<'a>(parent: Node<'a, 'a>, wanted: &'a str) -> Option<Node<'a, 'a>> {
    children(parent, wanted).next()
}

pub(super) fn children<'a>(
    parent: Node<'a, 'a>,
    wanted: &'a str,
) -> impl Iterator<Item = Node<'a, 'a>> {
    parent.children().filter(move |&node| name(node) == wanted)
}

/// The element's descendant text nodes, unchanged.
pub(super) fn pieces<'a>(element: Node<'a, 'a>) -> impl Iterator<Item = &'a str> {
    element.descendants().filter(Node::is_text).filter_map(|node| node.text())
}

pub(super) fn is_among(element: &str, names: &str) -> bool {
    names.split(' ').any(|name| name == element)
}

/// The first element at the end of this path of children.
pub(super) fn descend<'a>(parent: Node<'a, 'a>, path: &[&'a str]) -> Option<Node<'a, 'a>> {
    path.iter().try_fold(parent, |node, name| child(node, name))
}

/// An attribute's value, in whichever namespace.
pub(super) fn attribute<'a>(element: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    element.attributes().find(|it| it.name() == name).map(|it| it.value())
}

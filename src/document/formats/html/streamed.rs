//! Puts content where a browser shows it: what React streams, and declarative shadow trees.

use std::collections::HashMap;
use std::sync::LazyLock;

use ego_tree::iter::Edge;
use ego_tree::{NodeId, NodeRef};
use regex::Regex;
use scraper::{Html, Node};

use super::tree::selector;
use crate::Result;
use crate::support::limits;

/// `$RC` and `$RR` name a placeholder and then its content; `$RS` names them the other way round.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\$R([CRS])\(\s*["']([^"']+)["']\s*,\s*["']([^"']+)["']"#)
        .expect("a valid pattern")
});

pub(super) fn assemble(page: &mut Html) -> Result<()> {
    let shadows = page.select(selector!("template[shadowrootmode], template[shadowroot]"));
    let mut moves: Vec<_> = shadows
        .filter_map(|template| Some((template.first_child()?.id(), template.id())))
        .collect();
    moves.extend(streamed(page));
    if moves.is_empty() {
        return Ok(());
    }
    for (source, place) in moves {
        let (Some(content), Some(placeholder)) = (page.tree.get(source), page.tree.get(place))
        else {
            continue;
        };
        limits::HTML_NESTING.check_count(placeholder.ancestors())?;
        if source == place
            || placeholder.parent().is_none()
            || placeholder.ancestors().any(|above| above == content)
        {
            continue;
        }
        let parts: Vec<_> = content.children().map(|part| part.id()).collect();
        for id in fallback(placeholder) {
            if let Some(mut node) = page.tree.get_mut(id) {
                node.detach();
            }
        }
        if let Some(mut placeholder) = page.tree.get_mut(place) {
            for part in parts {
                placeholder.insert_id_before(part);
            }
            placeholder.detach();
        }
    }
    let mut depth = 0;
    page.root_element().traverse().try_for_each(|edge| {
        depth = if matches!(edge, Edge::Open(_)) { depth + 1 } else { depth - 1 };
        limits::HTML_NESTING.check(depth)
    })
}

/// Each hidden box that a script empties, and the placeholder that gets its content.
fn streamed(page: &Html) -> Vec<(NodeId, NodeId)> {
    let scripts = page.select(selector!("script")).flat_map(|script| script.text());
    let calls: Vec<_> = scripts.flat_map(|script| CALL.captures_iter(script)).collect();
    if calls.is_empty() {
        return Vec::new();
    }
    let elements = page.root_element().descendent_elements();
    let mut by_id: HashMap<_, _> =
        elements.filter_map(|one| Some((one.value().id()?, one.id()))).collect();
    let pairs = calls.iter().filter_map(|call| {
        let [kind, first, second] = call.extract().1;
        let (source, place) = if kind == "S" { (first, second) } else { (second, first) };
        Some((by_id.remove(source)?, by_id.remove(place)?))
    });
    pairs.collect()
}

/// React's fallback, which shows while content loads: the nodes from the placeholder to the comment `/$`.
fn fallback(placeholder: NodeRef<Node>) -> Vec<NodeId> {
    fn mark<'a>(node: NodeRef<'a, Node>) -> &'a str {
        node.value().as_comment().map_or("", |comment| &**comment)
    }
    if placeholder.prev_sibling().map(mark) != Some("$?") {
        return Vec::new();
    }
    let mut depth = 1;
    let inside = placeholder.next_siblings().take_while(|&node| {
        depth += i32::from(mark(node).starts_with('$')) - i32::from(mark(node) == "/$");
        depth > 0
    });
    inside.map(|node| node.id()).collect()
}

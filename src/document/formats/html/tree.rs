//! Traverses and queries a parsed page. Nothing here recurses, since unclosed tags nest deeply.

use std::collections::HashSet;
use std::sync::LazyLock;

use ego_tree::NodeRef;
use scraper::{ElementRef, Node};

/// A CSS selector, parsed once.
macro_rules! selector {
    ($css:expr) => {{
        static SELECTOR: std::sync::LazyLock<scraper::Selector> =
            std::sync::LazyLock::new(|| scraper::Selector::parse($css).expect("a valid selector"));
        &*SELECTOR
    }};
}
pub(super) use selector;

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Open(ElementRef<'a>),
    Text(&'a str),
    Close(ElementRef<'a>),
}

/// What a walk does after [`Step::Open`]. A skipped element gets no [`Step::Close`].
#[derive(PartialEq)]
pub(super) enum Visit {
    Enter,
    Skip,
}

/// Visits `root` and its descendants in document order.
pub(super) fn walk<'a>(root: NodeRef<'a, Node>, mut visit: impl FnMut(Step<'a>) -> Visit) {
    let step = |node: NodeRef<'a, Node>| match node.value() {
        Node::Text(text) => Some(Step::Text(text)),
        _ => ElementRef::wrap(node).map(Step::Open),
    };
    let mut steps = Vec::from_iter(step(root));
    while let Some(next) = steps.pop() {
        if let (Visit::Enter, Step::Open(element)) = (visit(next), next) {
            steps.push(Step::Close(element));
            steps.extend(element.children().rev().filter_map(step));
        }
    }
}

/// The descendants of `root` that are `wanted` and have no wanted ancestor below `root`.
pub(super) fn outermost<'a>(
    root: ElementRef<'a>,
    wanted: impl Fn(ElementRef<'a>) -> bool,
) -> Vec<ElementRef<'a>> {
    let mut found = Vec::new();
    walk(*root, |step| match step {
        Step::Open(element) if element != root && wanted(element) => {
            found.push(element);
            Visit::Skip
        }
        _ => Visit::Enter,
    });
    found
}

/// The tag's name: `math` for `mml:math`. Other vocabularies keep their prefix, as `o:p` is no `p`.
pub(super) fn name<'a>(element: ElementRef<'a>) -> &'a str {
    match element.value().name().split_once(':') {
        Some(("mml" | "m" | "math" | "mathml" | "html" | "xhtml" | "h" | "svg", local)) => local,
        _ => element.value().name(),
    }
}

pub(super) fn parent(element: ElementRef<'_>) -> Option<ElementRef<'_>> {
    element.parent().and_then(ElementRef::wrap)
}

/// The nearest few ancestors, so that checking them for every element takes linear time.
pub(super) fn close_ancestors(element: ElementRef<'_>) -> impl Iterator<Item = ElementRef<'_>> {
    element.ancestors().take(6).filter_map(ElementRef::wrap)
}

/// The siblings before and after the element, past any white space and comments.
pub(super) fn neighbours(element: ElementRef<'_>) -> [Option<NodeRef<'_, Node>>; 2] {
    let counts = |node: &NodeRef<Node>| match node.value() {
        Node::Text(text) => !text.trim().is_empty(),
        other => other.is_element(),
    };
    [element.prev_siblings().take(8).find(counts), element.next_siblings().take(8).find(counts)]
}

/// Whether the element is cheap to measure. Measuring a large one again for each of its parts
/// would take quadratic time.
pub(super) fn is_small(element: ElementRef) -> bool {
    let size = |node: NodeRef<Node>| node.value().as_text().map_or(0, |text| text.len());
    element.descendants().nth(100).is_none()
        && element.descendants().map(size).sum::<usize>() < 10_000
}

/// The bytes of the element's text, without the white space around its pieces.
pub(super) fn length(element: ElementRef) -> usize {
    element.text().map(|text| text.trim().len()).sum()
}

pub(super) fn has_words(element: ElementRef) -> bool {
    !is_small(element) || element.text().any(|text| text.contains(char::is_alphanumeric))
}

/// Whether the element's class or id contains one of `parts`, which are in lower case.
pub(super) fn is_named(element: ElementRef, parts: &[&str]) -> bool {
    let mut labels = element.value().classes().chain(element.value().id()).map(str::to_lowercase);
    labels.any(|label| parts.iter().any(|part| label.contains(part)))
}

/// Whether the element is inline, next to words.
pub(super) fn is_in_sentence(element: ElementRef) -> bool {
    let block = close_ancestors(element).find(|&above| is_block(above));
    if block.is_some_and(|block| heading_rank(block).is_some() || name(block) == "pre") {
        return false;
    }
    // Elsewhere, elements side by side tend to be a bar of tools.
    let is_prose = block.is_some_and(|block| matches!(name(block), "p" | "li" | "td" | "dd"));
    let is_wording = |node: NodeRef<Node>| match (node.value(), ElementRef::wrap(node)) {
        (Node::Text(text), _) => text.contains(char::is_alphanumeric),
        (_, Some(other)) if is_block(other) || matches!(name(other), "button" | "svg") => false,
        (_, other) => is_prose && other.is_some_and(has_words),
    };
    let inline = close_ancestors(element).take_while(|&above| !is_block(above));
    std::iter::once(element).chain(inline).flat_map(neighbours).flatten().any(is_wording)
}

pub(super) fn is_inside(element: ElementRef, names: &[&str]) -> bool {
    element.ancestors().filter_map(ElementRef::wrap).any(|above| names.contains(&name(above)))
}

pub(super) const HEADINGS: [&str; 6] = ["h1", "h2", "h3", "h4", "h5", "h6"];

/// A heading's rank, from 1 for `h1`, or `None` if the element is not a heading.
pub(super) fn heading_rank(element: ElementRef) -> Option<usize> {
    if element.attr("role") == Some("heading") {
        // ARIA's default level is 2.
        return Some(element.attr("aria-level").and_then(|level| level.parse().ok()).unwrap_or(2));
    }
    HEADINGS.iter().position(|&heading| heading == name(element)).map(|index| index + 1)
}

/// The elements that a browser sets on lines of their own, besides headings.
const BLOCKS: &str = "address article aside blockquote body caption center dd details \
    dialog div dl dt fieldset figcaption figure footer form header hgroup hr legend li \
    listing main menu nav ol p pre section summary table td th tr ul";

pub(super) fn is_block(element: ElementRef) -> bool {
    static NAMES: LazyLock<HashSet<&str>> =
        LazyLock::new(|| BLOCKS.split(' ').chain(HEADINGS).collect());
    NAMES.contains(name(element))
}

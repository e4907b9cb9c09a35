//! The text of JATS's elements, and which of them part words and lines.

use roxmltree::Node;

use super::xml::name;
use crate::document::formats::words::{Gap, Words};

/// Identifiers, and second renderings of a formula.
const HIDDEN: [&str; 3] = ["object-id", "annotation", "annotation-xml"];
/// JATS has two table models: XHTML's, and that of OASIS with `row` and `entry`.
const LINES: [&str; 7] =
    ["tr", "row", "list-item", "def-item", "caption", "table-wrap-foot", "verse-line"];
/// Elements whose text would otherwise run into their neighbours'.
const SET_APART: [&str; 15] = [
    "p",
    "title",
    "label",
    "td",
    "th",
    "entry",
    "term",
    "def",
    "break",
    "fn",
    "attrib",
    "alt-text",
    "long-desc",
    "disp-formula",
    "copyright-statement",
];

/// Gathers the text of consecutive nodes.
#[derive(Default)]
pub(super) struct Text {
    pub words: Words,
}

impl Text {
    pub fn of<'a>(nodes: impl IntoIterator<Item = Node<'a, 'a>>) -> String {
        let mut text = Self::default();
        nodes.into_iter().for_each(|node| text.append(node));
        text.words.take()
    }

    pub fn append(&mut self, node: Node) {
        match name(node) {
            _ if node.is_text() => self.words.append(node.text().unwrap_or_default()),
            "preformat" | "code" => self.between(Gap::Line, |text| {
                text.words.append_verbatim(&pieces(node).collect::<String>())
            }),
            "tex-math" => self.words.append(without_preamble(&pieces(node).collect::<String>())),
            "alternatives" => {
                // MathML's characters are what the data sets' own texts have.
                let readable = node.children().filter(|&form| form.is_element() && has_text(form));
                let rank =
                    |form: &Node| ["tex-math", "graphic", "inline-graphic"].contains(&name(*form));
                if let Some(form) = readable.min_by_key(rank) {
                    self.append(form);
                }
            }
            element if HIDDEN.contains(&element) => {}
            element => self.between(gap_around(element), |text| {
                node.children().for_each(|child| text.append(child))
            }),
        }
    }

    fn between(&mut self, gap: Gap, fill: impl FnOnce(&mut Self)) {
        self.words.separate(gap);
        fill(self);
        self.words.separate(gap);
    }
}

/// PubMed Central wraps each formula in a whole LaTeX document.
fn without_preamble(tex: &str) -> &str {
    let Some((_, body)) = tex.split_once("\\begin{document}") else { return tex };
    body.split_once("\\end{document}").map_or(body, |(formula, _)| formula).trim()
}

fn gap_around(element: &str) -> Gap {
    if LINES.contains(&element) {
        Gap::Line
    } else if SET_APART.contains(&element) {
        Gap::Space
    } else {
        Gap::None
    }
}

fn has_text(element: Node) -> bool {
    pieces(element).any(|piece| !piece.trim().is_empty())
}

/// Every stretch of text between the tags of an element, unchanged.
pub(super) fn pieces<'a>(element: Node<'a, 'a>) -> impl Iterator<Item = &'a str> {
    element.descendants().filter(Node::is_text).filter_map(|node| node.text())
}

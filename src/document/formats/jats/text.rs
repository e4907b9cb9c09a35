//! The text of JATS's elements as it is printed, with gaps between words and lines.

use std::borrow::Cow;

use roxmltree::Node;

use super::table;
use super::xml::{child, is_among, is_unprinted, name, pieces};
use crate::Result;
use crate::document::formats::grid::Grid;
use crate::document::formats::mathml;
use crate::document::formats::numbering::Numbering;
use crate::document::formats::scripts::Script;
use crate::document::formats::text_buffer::{Gap, TextBuffer};

/// Identifiers, and other encodings of a formula.
const HIDDEN: [&str; 3] = ["object-id", "annotation", "annotation-xml"];
/// JATS has two table models: XHTML's, and that of OASIS with `row` and `entry`.
const LINES: [&str; 7] =
    ["tr", "row", "list-item", "def-item", "caption", "table-wrap-foot", "verse-line"];
/// Elements whose text would otherwise run into their neighbours'.
const SET_APART: &str = "p title label td th entry term def break fn attrib alt-text long-desc disp-formula copyright-statement";
/// More such elements. Evidence Inference's texts leave these without spaces.
const ALSO_SET_APART: &str = "aff chem-struct-wrap corresp def-head hr license-p pub-id ref sig speaker \
    subtitle term-head textual-form";
/// Elements of fields with no punctuation between them, which a publisher's stylesheet adds.
const RECORDS: &str = "address aff-alternatives award-group citation contrib element-citation \
    funding-group institution-wrap name name-alternatives nlm-citation permissions";
const LISTS_OF_RECORDS: &str = "contrib-group kwd-group person-group";
const XLINK: &str = "http://www.w3.org/1999/xlink";

/// Gathers the text of consecutive nodes.
pub(super) struct Text<'g> {
    pub words: TextBuffer,
    /// Counts the document's tables. `None` gives the raw characters, as in Evidence Inference's text
    /// files: no marks for superscripts, cells or item numbers, and struck-out text is kept.
    grid: Option<&'g mut Grid>,
}

impl<'g> Text<'g> {
    pub fn new(grid: Option<&'g mut Grid>) -> Self {
        Self { words: TextBuffer::default(), grid }
    }

    pub fn of<'a>(
        nodes: impl IntoIterator<Item = Node<'a, 'a>>,
        grid: Option<&'g mut Grid>,
    ) -> Result<String> {
        let mut text = Self::new(grid);
        nodes.into_iter().try_for_each(|node| text.append(node))?;
        Ok(text.words.take())
    }

    pub fn append(&mut self, node: Node) -> Result<()> {
        if self.grid.is_some() && self.append_printed(node)? {
            return Ok(());
        }
        match name(node) {
            _ if node.is_text() => self.words.append(node.text().unwrap_or_default()),
            "preformat" | "code" => self.append_line(&pieces(node).collect::<String>()),
            "tex-math" => self.words.append(without_preamble(&pieces(node).collect::<String>())),
            "alternatives" => {
                // MathML's characters are what the data sets' own texts have.
                let readable = node.children().filter(|&form| form.is_element() && has_text(form));
                let rank =
                    |form: &Node| ["tex-math", "graphic", "inline-graphic"].contains(&name(*form));
                if let Some(form) = readable.min_by_key(rank) {
                    self.append(form)?;
                }
            }
            element if HIDDEN.contains(&element) => {}
            element => self.append_children(node, gap_around(element))?,
        }
        Ok(())
    }

    /// If the node is printed differently from its raw characters, appends it and returns true.
    fn append_printed(&mut self, node: Node) -> Result<bool> {
        // The fields of an affiliation or a reference often follow each other without a space.
        if is_field_after_field(node) {
            self.words.separate(Gap::Space);
        }
        match name(node) {
            _ if node.is_text() => self.words.append_rendered(node.text().unwrap_or_default()),
            _ if is_unprinted(node) => {}
            "math" => self.words.append(&formula(node)),
            "sup" | "xref" if is_citation_mark(node) => {
                let marks = Text::of(node.children(), None)?;
                let marks = marks.trim_matches(['[', ']', '(', ')']);
                if !marks.is_empty() {
                    self.words.append(&format!("[{marks}]"));
                }
            }
            "sup" | "sub" => {
                let is_raised = name(node) == "sup";
                let is_numerator = is_raised
                    && matches!(text_after(node), "/" | "⁄")
                    && node.next_sibling_element().is_some_and(|below| name(below) == "sub");
                let script = Script { is_raised, text: self.children_text(node)? };
                self.words.append_script(script, &pieces(node).collect::<String>(), is_numerator);
            }
            "list" => {
                for (part, number) in numbered_parts(node) {
                    let Some(number) = number else {
                        self.append(part)?;
                        continue;
                    };
                    let text = self.children_text(part)?;
                    self.append_line(&format!("{number} {text}"));
                }
            }
            "etal" if !has_text(node) => self.words.append("et al."),
            "table" | "array" if table::has_rows(node) => {
                if let Some(grid) = self.grid.as_deref_mut() {
                    table::lines(node, grid, |part, grid| Text::of([part], Some(grid)))?
                        .iter()
                        .for_each(|line| self.append_line(line));
                }
            }
            "term" if node.next_sibling_element().is_some_and(|next| name(next) == "def") => {
                let term = self.children_text(node)?;
                self.words.append(&format!(" {}: ", term.trim_end_matches(':')));
            }
            "ext-link" | "uri" if !has_text(node) => {
                self.words.append(node.attribute((XLINK, "href")).unwrap_or_default())
            }
            element if is_among(element, RECORDS) || is_among(element, LISTS_OF_RECORDS) => {
                for field in node.children() {
                    let is_item =
                        is_among(name(field), "contrib kwd compound-kwd name string-name aff");
                    let is_listed = is_item && is_among(element, LISTS_OF_RECORDS);
                    self.append(field)?;
                    if field.next_sibling_element().is_some() && text_after(field).trim().is_empty()
                    {
                        self.words.separate(if is_listed { Gap::Item } else { Gap::Space });
                    }
                }
            }
            element if is_among(element, ALSO_SET_APART) => {
                self.append_children(node, Gap::Space)?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn children_text(&mut self, element: Node) -> Result<String> {
        Text::of(element.children(), self.grid.as_deref_mut())
    }

    fn append_children(&mut self, element: Node, gap: Gap) -> Result<()> {
        self.words.separate(gap);
        element.children().try_for_each(|child| self.append(child))?;
        self.words.separate(gap);
        Ok(())
    }

    fn append_line(&mut self, line: &str) {
        self.words.separate(Gap::Line);
        self.words.append_verbatim(line);
        self.words.separate(Gap::Line);
    }
}

/// The children of a list, each with the number that is printed before it. An item with a `label`
/// has its number in its own text.
pub(super) fn numbered_parts<'a>(
    list: Node<'a, 'a>,
) -> impl Iterator<Item = (Node<'a, 'a>, Option<String>)> {
    let numbering = list.attribute("list-type").and_then(Numbering::named);
    let mut number = 0;
    list.children().map(move |part| {
        let is_item = name(part) == "list-item";
        number += i32::from(is_item);
        let numbering = numbering.filter(|_| is_item && child(part, "label").is_none());
        (part, numbering.and_then(|numbering| numbering.label(number)))
    })
}

/// Whether the node is a citation or footnote number in superscript. Such a number
/// gets square brackets, since `1998^12` would read as a power.
fn is_citation_mark(node: Node) -> bool {
    let holds = |wanted| node.descendants().any(|inner| name(inner) == wanted);
    if name(node) == "sup" {
        // A unit's exponent may share its element with a citation, as in `m<sup>2 <xref/></sup>`.
        let is_part_of_mark = |part: Node| {
            !part.is_text() || !part.text().unwrap_or_default().contains(char::is_alphanumeric)
        };
        return holds("xref") && node.children().all(is_part_of_mark);
    }
    let points_to_note =
        ["bibr", "fn", "table-fn", "aff"].map(Some).contains(&node.attribute("ref-type"));
    // Some publishers leave the raising to their stylesheet, so the number touches the word before.
    let touches_word = node.prev_sibling().is_some_and(|before| {
        let text = pieces(before).last().unwrap_or_default();
        text.trim_end_matches(['.', ',', ')', '%']).ends_with(char::is_alphanumeric)
    });
    let is_all_raised = node.children().all(|part| name(part) == "sup" || !has_text(part));
    let is_in_script = node.parent().is_some_and(|parent| name(parent) == "sup");
    is_in_script || holds("sup") && is_all_raised || points_to_note && touches_word
}

fn is_field_after_field(node: Node) -> bool {
    let is_field = |node: Node| {
        node.is_element() && !is_among(name(node), "bold italic sc sub sup underline xref x")
    };
    let is_in_record = || {
        node.parent().is_some_and(|parent| is_among(name(parent), "aff mixed-citation string-name"))
    };
    is_field(node) && node.prev_sibling().is_some_and(is_field) && is_in_record()
}

/// The text directly after an element.
fn text_after<'a>(node: Node<'a, 'a>) -> &'a str {
    node.next_sibling().filter(Node::is_text).and_then(|next| next.text()).unwrap_or_default()
}

/// MathML on one line, as in HTML.
fn formula(math: Node) -> String {
    fn linear<'a>(node: Node<'a, 'a>) -> Option<Cow<'a, str>> {
        if node.is_text() {
            return node.text().map(str::trim_ascii).filter(|text| !text.is_empty()).map(Cow::from);
        }
        let parts: Vec<_> = node.children().filter_map(linear).map(Cow::into_owned).collect();
        let is_seen =
            node.is_element() && !is_unprinted(node) && !mathml::UNSEEN.contains(&name(node));
        is_seen.then(|| mathml::join(name(node), |key| node.attribute(key), &parts).into())
    }
    let text = linear(math).unwrap_or_default();
    if text.trim().is_empty() { math.attribute("alttext").unwrap_or_default() } else { text.trim() }
        .to_owned()
}

/// PubMed Central wraps each formula in a whole LaTeX document.
fn without_preamble(tex: &str) -> &str {
    let Some((_, body)) = tex.split_once("\\begin{document}") else { return tex };
    body.split_once("\\end{document}").map_or(body, |(formula, _)| formula).trim()
}

fn gap_around(element: &str) -> Gap {
    if LINES.contains(&element) {
        Gap::Line
    } else if is_among(element, SET_APART) {
        Gap::Space
    } else {
        Gap::None
    }
}

fn has_text(element: Node) -> bool {
    pieces(element).any(|piece| !piece.trim().is_empty())
}

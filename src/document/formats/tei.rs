//! The TEI that GROBID makes of a paper's PDF.

use anyhow::ensure;
use itertools::Itertools;
use roxmltree::Node;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blocks::{self, Block, PARAGRAPH, ROW, Role, on_one_line};
use super::grid::{Cell, Grid};
use super::xml::{self, attribute, child, children, descend, is_among, name};
use super::{Format, section_numbers};
use crate::Result;
use crate::document::Document;
use crate::support::files;

/// TEI XML as GROBID writes it: the title, abstract, body and back matter.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Tei {}

impl Format for Tei {
    fn endings(&self) -> &[&str] {
        &[".xml", ".tei"]
    }

    fn claims(&self, bytes: &[u8]) -> bool {
        let root = regex::regex!(r"(?s)^\s*(<\?.*?\?>\s*|<!.*?>\s*)*<(\w+:)?TEI[\s>]");
        files::decode(bytes, xmldecl::parse(bytes)).is_ok_and(|text| root.is_match(&text))
    }

    fn parse(&self, bytes: &[u8], id: &str) -> Result<Document> {
        self.parse_text(&files::decode(bytes, xmldecl::parse(bytes))?, id)
    }

    fn parse_text(&self, text: &str, id: &str) -> Result<Document> {
        let xml = xml::parse(text)?;
        let (root, mut reader) = (xml.root_element(), Reader::default());
        ensure!(name(root) == "TEI", "not TEI: the root element is `<{}>`", name(root));
        let summary = descend(root, &["teiHeader", "profileDesc", "abstract"]);
        let mut before = Reader::default();
        if let Some(summary) = summary.filter(|&it| !text_of(it).is_empty()) {
            before.blocks.push(Block::new(Role::Heading(1), "Abstract", None));
            before.element(summary, 1, 0)?;
        }
        child(root, "text").into_iter().try_for_each(|text| reader.element(text, 0, 0))?;
        section_numbers::rank_flat_headings(&mut reader.blocks);
        before.blocks.extend(reader.blocks);
        let title = descend(root, &["teiHeader", "fileDesc", "titleStmt", "title"]);
        blocks::assemble(id, title.map(text_of), &before.blocks)
    }
}

#[derive(Default)]
struct Reader {
    blocks: Vec<Block>,
    grid: Grid,
}

impl Reader {
    fn push(&mut self, role: Role, text: &str, element: Node) {
        // GROBID's `coords` start with the page.
        let mut places = element.descendants().filter_map(|node| node.attribute("coords"));
        let page = places.next().and_then(|coords| coords.split(',').next()?.parse().ok());
        self.blocks.push(Block::new(role, text, page));
    }

    /// `rank` is the number of headed sections around the element, and `lists` that of lists.
    fn element(&mut self, element: Node, mut rank: usize, mut lists: usize) -> Result<()> {
        match name(element) {
            "div" if child(element, "head").is_some() => rank += 1,
            "list" => lists += 1,
            "head" if element.parent().is_some_and(|parent| name(parent) == "div") => {
                let number = attribute(element, "n").unwrap_or_default();
                self.push(Role::Heading(rank), &format!("{number} {}", text_of(element)), element);
                return Ok(());
            }
            "listBibl" if element.has_children() => {
                self.blocks.push(Block::new(Role::Heading(1), "References", None));
            }
            "biblStruct" => {
                let parts = element.descendants().filter(|&it| is_among(name(it), "title surname"));
                let year = element.descendants().find_map(|it| it.attribute("when")?.get(..4));
                let text = parts.map(text_of).chain(year.map(String::from)).join(", ");
                self.push(PARAGRAPH, &text, element);
                return Ok(());
            }
            "figure" => {
                let caption = ["head", "figDesc"].into_iter().filter_map(|it| child(element, it));
                self.push(PARAGRAPH, &caption.map(text_of).join(" "), element);
                let mut rest = element.children().filter(|&it| is_among(name(it), "table note"));
                return rest.try_for_each(|part| self.element(part, rank, 0));
            }
            "table" => {
                let row = |row| children(row, "cell").map(cell).collect_vec();
                for line in self.grid.lines(children(element, "row").map(row))? {
                    self.push(ROW, &line, element.parent().unwrap_or(element));
                }
                return Ok(());
            }
            own @ ("p" | "item" | "formula" | "note" | "head" | "ab" | "l" | "quote" | "bibl") => {
                let role = if own == "item" { Role::Item(lists) } else { PARAGRAPH };
                self.push(role, &text_of(element), element);
                let mut inner = element.children().filter(|&it| is_set_apart(it));
                return inner.try_for_each(|part| self.element(part, rank, lists));
            }
            _ => {}
        }
        element.children().try_for_each(|part| self.element(part, rank, lists))
    }
}

fn is_set_apart(node: Node) -> bool {
    is_among(name(node), "list table figure")
}

fn cell(cell: Node) -> Cell {
    let span = |key| cell.attribute(key).and_then(|it| it.parse().ok()).unwrap_or(1_usize).max(1);
    Cell { text: text_of(cell), start: 0, width: span("cols"), height: span("rows") }
}

/// GROBID puts no space between sentences.
fn text_of(element: Node) -> String {
    fn gather(element: Node, text: &mut String) {
        for part in element.children().filter(|&it| !is_set_apart(it)) {
            text.extend(part.text().filter(|_| part.is_text()));
            gather(part, text);
            text.extend(is_among(name(part), "s p lb label head").then_some(' '));
        }
    }
    let mut text = String::new();
    gather(element, &mut text);
    on_one_line(&text)
}

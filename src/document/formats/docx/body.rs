//! A Word file's paragraphs and tables, in order.

use std::collections::HashMap;

use itertools::Itertools;
use roxmltree::Node;

use super::lists::Lists;
use super::runs::Runs;
use super::styles::{Styles, value};
use super::unstyled::{self, Look};
use crate::Result;
use crate::document::formats::blocks::{Block, CODE, PARAGRAPH, ROW, Role};
use crate::document::formats::grid::{Cell, Grid};
use crate::document::formats::xml::{attribute, descend, is_among, name};
use crate::document::kind;
use crate::support::limits;

/// The document's title, if a paragraph has that style, and its other blocks.
pub(super) fn read<'a>(
    body: Node<'a, 'a>,
    styles: &'a Styles<'a>,
    lists: Lists<'a>,
    notes: impl Iterator<Item = Node<'a, 'a>>,
) -> Result<(Option<String>, Vec<Block>)> {
    let notes = notes.flat_map(|root| root.children());
    let notes =
        notes.filter_map(|note| Some(((name(note), attribute(note, "id")?), note))).collect();
    let (title, blocks, looks, grid, carried, cited) = Default::default();
    let mut reader =
        Reader { styles, lists, notes, title, blocks, looks, grid, carried, cited, marks: 0 };
    reader.content(body, true, 0)?;
    reader.add_notes(0)?;
    if !reader.blocks.iter().any(|block| block.is_heading() && !block.text.is_empty()) {
        unstyled::promote(&mut reader.blocks, &reader.looks);
    }
    Ok((reader.title, reader.blocks))
}

struct Reader<'a> {
    styles: &'a Styles<'a>,
    lists: Lists<'a>,
    /// The footnotes and endnotes that have not been cited, by kind and id.
    notes: HashMap<(&'a str, &'a str), Node<'a, 'a>>,
    title: Option<String>,
    blocks: Vec<Block>,
    looks: Vec<Look>,
    grid: Grid,
    /// The text of paragraphs whose ends were deleted, which runs on into the next.
    carried: Runs<'a>,
    /// The notes that have been cited but not added, with their numbers.
    cited: Vec<(usize, Node<'a, 'a>)>,
    marks: usize,
}

/// The children called `wanted`, also within content controls, but without deleted rows and cells.
fn parts<'a>(parent: Node<'a, 'a>, wanted: &str) -> Vec<Node<'a, 'a>> {
    let is_deleted =
        |it| descend(it, &["trPr", "del"]).or(descend(it, &["tcPr", "cellDel"])).is_some();
    let found = parent.children().flat_map(|part| match name(part) {
        "sdt" | "sdtContent" | "customXml" | "ins" | "moveTo" if !is_contents(part) => {
            parts(part, wanted)
        }
        own if is_among(own, wanted) && !is_deleted(part) => vec![part],
        _ => Vec::new(),
    });
    found.collect()
}

fn is_contents(control: Node) -> bool {
    value(control, &["sdtPr", "docPartObj", "docPartGallery"]) == Some("Table of Contents")
}

impl<'a> Reader<'a> {
    /// Text that is not `in_flow` is a cell's or a note's, and will become part of one block.
    fn content(&mut self, parent: Node<'a, 'a>, in_flow: bool, depth: usize) -> Result<()> {
        limits::NESTING.check(depth)?;
        let all = parts(parent, "p tbl");
        for (index, &part) in all.iter().enumerate() {
            let can_run_on = all.get(index + 1).is_some_and(|&next| name(next) == "p");
            match name(part) {
                "p" => self.paragraph(part, in_flow, can_run_on, depth)?,
                _ => self.table(part, in_flow, depth)?,
            }
        }
        Ok(())
    }

    fn paragraph(
        &mut self,
        paragraph: Node<'a, 'a>,
        in_flow: bool,
        can_run_on: bool,
        depth: usize,
    ) -> Result<()> {
        let (style, mut runs) = (self.styles.name(paragraph), std::mem::take(&mut self.carried));
        if regex::regex!(r"^(toc ?(\d|heading)|table of figures)$").is_match(&style) {
            return Ok(());
        }
        runs.read(paragraph, paragraph, self.styles);
        let has_lost_end =
            ["del", "moveFrom"].iter().any(|it| descend(paragraph, &["pPr", "rPr", it]).is_some());
        if has_lost_end && can_run_on {
            self.carried = runs;
            return Ok(());
        }
        let numbered = self.lists.count(paragraph, self.styles);
        let mut text = self.with_marks(&runs);
        let role = match (self.styles.heading_level(paragraph), &numbered) {
            (Some(level), _) => Role::Heading(level),
            (_, Some(numbered)) => Role::Item(numbered.level),
            _ if regex::regex!(r"\b(source ?code|code|preformatted)\b").is_match(&style) => CODE,
            _ if style.ends_with("quote") || style == "block text" => Role::Other(kind::QUOTE),
            _ => PARAGRAPH,
        };
        if !text.trim().is_empty() {
            let label = numbered.map(|it| it.label).filter(|label| !label.is_empty());
            label.into_iter().for_each(|label| text.insert_str(0, &(label + " ")));
            if style == "title" && in_flow && self.title.is_none() {
                self.title = Some(text);
            } else if let Some(code) =
                self.blocks.last_mut().filter(|it| in_flow && role == CODE && it.role == CODE)
            {
                code.text += &format!("\n{}", text.trim_end());
            } else {
                let mut chain = self.styles.chain(paragraph);
                let is_centred = chain.find_map(|it| value(it, &["pPr", "jc"])) == Some("center");
                let (block, is_bold, size) =
                    (self.blocks.len(), !runs.has_regular, runs.size.unwrap_or(0));
                self.looks.extend(in_flow.then_some(Look { block, is_bold, is_centred, size }));
                self.blocks.push(Block::new(role, &text, None));
            }
        }
        runs.text_boxes.into_iter().try_for_each(|it| self.content(it, in_flow, depth + 1))?;
        // A note between two items would end their list.
        if in_flow && !matches!(role, Role::Item(_)) { self.add_notes(depth) } else { Ok(()) }
    }

    /// The text with `[1]` where it cites a note.
    fn with_marks(&mut self, runs: &Runs<'a>) -> String {
        let (mut text, mut start) = (String::new(), 0);
        for &(kind, id, place) in &runs.notes {
            if let Some(note) = self.notes.remove(&(kind, id)) {
                self.marks += 1;
                self.cited.push((self.marks, note));
                text += &format!("{}[{}]", &runs.text[start..place], self.marks);
                start = place;
            }
        }
        text + &runs.text[start..]
    }

    fn add_notes(&mut self, depth: usize) -> Result<()> {
        for (number, note) in std::mem::take(&mut self.cited) {
            let text = self.text_of(note, depth)?;
            self.blocks.push(Block::new(PARAGRAPH, &format!("[{number}] {text}"), None));
        }
        Ok(())
    }

    fn text_of(&mut self, parent: Node<'a, 'a>, depth: usize) -> Result<String> {
        let start = self.blocks.len();
        self.content(parent, false, depth + 1)?;
        Ok(self.blocks.drain(start..).map(|block| block.text).join(" "))
    }

    /// A table of one cell, or with a heading in a cell, only lays out the page.
    fn table(&mut self, table: Node<'a, 'a>, in_flow: bool, depth: usize) -> Result<()> {
        let rows = parts(table, "tr").into_iter().map(|row| (row, parts(row, "tc"))).collect_vec();
        let cells = || rows.iter().flat_map(|(_, cells)| cells.iter().copied());
        let mut paragraphs = cells().flat_map(|cell| parts(cell, "p"));
        if cells().count() == 1 || paragraphs.any(|it| self.styles.heading_level(it).is_some()) {
            return cells().try_for_each(|cell| self.content(cell, in_flow, depth + 1));
        }
        let mut laid_out: Vec<Vec<Cell>> = Vec::new();
        // For each column, the row and index of the cell that a merged one below would continue.
        let mut above = HashMap::<usize, (usize, usize)>::new();
        for (row, cells) in &rows {
            let number =
                |it, path| value(it, path).and_then(|it| it.parse::<u16>().ok()).map(usize::from);
            let (mut start, mut own) =
                (number(*row, &["trPr", "gridBefore"]).unwrap_or(0), Vec::new());
            for &cell in cells {
                let width = number(cell, &["tcPr", "gridSpan"]).unwrap_or(1).max(1);
                let merge = descend(cell, &["tcPr", "vMerge"]);
                let continues = merge.is_some_and(|it| attribute(it, "val") != Some("restart"));
                match above.get(&start).filter(|_| continues) {
                    Some(&(row, index)) => laid_out[row][index].height += 1,
                    None => {
                        above.insert(start, (laid_out.len(), own.len()));
                        own.push(Cell {
                            text: self.text_of(cell, depth)?,
                            start,
                            width,
                            height: 1,
                        });
                    }
                }
                start += width;
            }
            laid_out.push(own);
        }
        let lines = self.grid.lines(laid_out)?;
        self.blocks.extend(lines.iter().map(|line| Block::new(ROW, line, None)));
        if in_flow { self.add_notes(depth) } else { Ok(()) }
    }
}

//! Flattens nested elements into a run of headings and blocks of text.

use ego_tree::NodeRef;
use scraper::{ElementRef, Node};

use super::table::{self, Tables};
use super::text::{Text, is_block};
use super::tree::{Step, Then, heading_rank, name, walk};
use crate::Result;
use crate::document::kind;
use crate::support::limits;

pub(super) enum Block {
    /// With its rank, 1 being the highest.
    Heading(usize, String),
    /// With its node type.
    Content(&'static str, String),
}

pub(super) fn of<'a>(roots: impl IntoIterator<Item = NodeRef<'a, Node>>) -> Result<Vec<Block>> {
    let (mut reader, mut failure) = (Reader::default(), None);
    for root in roots {
        walk(root, |step| {
            if failure.is_some() {
                return Then::PassOver;
            }
            reader.visit(step).unwrap_or_else(|error| {
                failure = Some(error);
                Then::PassOver
            })
        });
        reader.end_text();
    }
    failure.map_or(Ok(reader.blocks), Err)
}

#[derive(Default)]
struct Reader {
    blocks: Vec<Block>,
    text: Text,
    /// For each open list item and quotation, the node type of its next text.
    containers: Vec<&'static str>,
    tables: Tables,
}

impl Reader {
    fn visit(&mut self, step: Step) -> Result<Then> {
        limits::NODES.check(self.blocks.len())?;
        match step {
            Step::Open(element) => self.open(element),
            Step::Close(element) => Ok(self.close(element)),
            Step::Text(_) => Ok(self.text.visit(step)),
        }
    }

    fn open(&mut self, element: ElementRef) -> Result<Then> {
        if let Some(rank) = heading_rank(element) {
            self.end_text();
            let text = Text::line(element);
            self.blocks.extend((!text.is_empty()).then_some(Block::Heading(rank, text)));
            return Ok(Then::PassOver);
        }
        Ok(match name(element) {
            "pre" => {
                self.end_text();
                self.push(kind::CODE, Text::verbatim(element));
                Then::PassOver
            }
            "table" if !table::is_layout(element) => {
                self.end_text();
                table::captions(element).for_each(|caption| self.push(kind::PARAGRAPH, caption));
                for row in self.tables.rows(element)? {
                    self.push(kind::TABLE_ROW, row);
                }
                Then::PassOver
            }
            container @ ("li" | "blockquote") => {
                self.end_text();
                self.containers.push(if container == "li" { kind::LIST_ITEM } else { kind::QUOTE });
                Then::Enter
            }
            other => {
                if is_block(element) || other == "br" && self.text.words.is_at_line_start() {
                    self.end_paragraph();
                }
                self.text.visit(Step::Open(element))
            }
        })
    }

    fn close(&mut self, element: ElementRef) -> Then {
        if matches!(name(element), "li" | "blockquote") {
            self.end_text();
            self.containers.pop();
        } else if is_block(element) {
            self.end_paragraph();
        }
        // Site generators show this attribute of their components, as in `<Figure caption="…">`.
        if let Some(caption) = element.attr("caption") {
            self.end_text();
            self.text.append_words(caption);
            self.end_text();
        }
        self.text.visit(Step::Close(element))
    }

    /// The paragraphs of a list item stay together.
    fn end_paragraph(&mut self) {
        if self.containers.last() != Some(&kind::LIST_ITEM) {
            self.end_text();
        }
    }

    fn end_text(&mut self) {
        let text = self.text.words.take();
        let kind = match self.containers.last_mut() {
            // An item is one node. What follows its code or its own list is a paragraph.
            Some(next) if *next == kind::LIST_ITEM && !text.is_empty() => {
                std::mem::replace(next, kind::PARAGRAPH)
            }
            Some(next) => *next,
            None => kind::PARAGRAPH,
        };
        self.push(kind, text);
    }

    fn push(&mut self, kind: &'static str, text: String) {
        if !text.trim().is_empty() {
            self.blocks.push(Block::Content(kind, text));
        }
    }
}

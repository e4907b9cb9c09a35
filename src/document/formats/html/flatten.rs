//! Flattens nested elements into a run of headings and blocks of text.

use ego_tree::NodeRef;
use scraper::{ElementRef, Node};

use super::block::{Block, FRAME};
use super::lists::MARKER;
use super::preformatted;
use super::style::{Styles, TextStyle};
use super::tree::{Step, Visit, heading_rank, is_block, name, parent, walk};
use super::{table, text};
use crate::Result;
use crate::document::formats::grid::Grid;
use crate::document::formats::text_buffer::{Gap, LINE_BREAK, TextBuffer};
use crate::document::kind;
use crate::support::limits;

pub(super) fn blocks<'a>(
    roots: impl IntoIterator<Item = NodeRef<'a, Node>>,
    styles: &Styles,
) -> Result<Vec<Block>> {
    let (mut reader, mut failure) = (Flattener::default(), None);
    for root in roots {
        walk(root, |step| {
            if failure.is_some() {
                return Visit::Skip;
            }
            reader.visit(step, styles).unwrap_or_else(|error| {
                failure = Some(error);
                Visit::Skip
            })
        });
        reader.end_text();
    }
    failure.map_or(Ok(reader.blocks), Err)
}

#[derive(Default)]
struct Flattener {
    blocks: Vec<Block>,
    text: TextBuffer,
    /// The text style of each open element.
    text_styles: Vec<TextStyle>,
    /// The style that all words of `text` share.
    text_style: Option<TextStyle>,
    first_line: Option<TextStyle>,
    /// The number of the list item that `text` starts.
    number: Option<String>,
    containers: Vec<Container>,
    grid: Grid,
}

/// An open list item or quotation, or a list that stands directly in another.
#[derive(Clone, Copy)]
struct Container {
    /// The node type and level of the next block in the container.
    kind: &'static str,
    level: usize,
}

impl Flattener {
    fn visit(&mut self, step: Step, styles: &Styles) -> Result<Visit> {
        limits::NODES.check(self.blocks.len())?;
        match step {
            Step::Open(element) => {
                let visit = self.open(element)?;
                self.text_styles
                    .extend((visit == Visit::Enter).then(|| styles.of(element).text_style));
                return Ok(visit);
            }
            Step::Close(element) => {
                self.text_styles.pop();
                self.close(element);
            }
            Step::Text(text) => {
                for (index, line) in text.split(LINE_BREAK).enumerate() {
                    if index > 0 {
                        limits::NODES.check(self.blocks.len())?;
                        self.break_line();
                    }
                    self.append(line);
                }
            }
        }
        Ok(Visit::Enter)
    }

    fn open(&mut self, element: ElementRef) -> Result<Visit> {
        if let Some(rank) = heading_rank(element) {
            self.end_text();
            self.push(Block::new(kind::TITLE, text::line(element), rank));
            return Ok(Visit::Skip);
        }
        match name(element) {
            MARKER => {
                self.number = Some(text::line(element));
                return Ok(Visit::Skip);
            }
            FRAME => {
                self.end_text();
                let source = element.attr("srcdoc").unwrap_or_default().to_owned();
                self.push(Block::new(FRAME, source, self.container().level));
                return Ok(Visit::Skip);
            }
            "pre" => {
                self.end_text();
                let blocks = preformatted::blocks(element, self.container().level);
                blocks.into_iter().for_each(|block| self.push(block));
                return Ok(Visit::Skip);
            }
            "table" if !table::is_layout(element) => {
                self.end_text();
                let captions = table::captions(element).map(|text| (kind::PARAGRAPH, text));
                let rows = table::rows(element, &mut self.grid)?
                    .into_iter()
                    .map(|text| (kind::TABLE_ROW, text));
                for (kind, text) in captions.chain(rows) {
                    self.push(Block::new(kind, text, self.container().level));
                }
                return Ok(Visit::Skip);
            }
            _ if is_container(element) => {
                self.end_text();
                self.number = None;
                let outer = self.container();
                self.containers.push(match name(element) {
                    "li" => Container {
                        kind: kind::LIST_ITEM,
                        level: outer.level + stated_level(element),
                    },
                    "blockquote" => Container { kind: kind::QUOTE, level: outer.level },
                    _ => Container { kind: kind::PARAGRAPH, level: outer.level + 1 },
                });
                return Ok(Visit::Enter);
            }
            "br" => self.break_line(),
            _ if is_block(element) => self.end_paragraph(),
            _ => {}
        }
        Ok(text::append(&mut self.text, Step::Open(element)))
    }

    fn close(&mut self, element: ElementRef) {
        if is_container(element) {
            self.end_text();
            self.containers.pop();
        } else if is_block(element) {
            self.end_paragraph();
        }
        // Site generators show this attribute of their components, as in `<Figure caption="…">`.
        if let Some(caption) = element.attr("caption") {
            self.end_text();
            self.text.append_rendered(caption);
            self.end_text();
        }
        text::append(&mut self.text, Step::Close(element));
    }

    fn append(&mut self, text: &str) {
        self.text.append_rendered(text);
        if let Some(&text_style) =
            self.text_styles.last().filter(|_| text.contains(char::is_alphanumeric))
        {
            let common = self.text_style.get_or_insert(text_style);
            common.size = common.size.min(text_style.size);
            common.is_bold &= text_style.is_bold;
            common.is_link &= text_style.is_link;
        }
    }

    /// Handles a `<br>`. Two in a row end the paragraph.
    fn break_line(&mut self) {
        if self.text.is_at_line_start() {
            self.end_paragraph();
        }
        self.first_line = self.first_line.or(self.text_style);
        self.text.separate(Gap::Line);
    }

    fn container(&self) -> Container {
        self.containers.last().copied().unwrap_or(Container { kind: kind::PARAGRAPH, level: 0 })
    }

    /// Ends the block, except in a list item, whose paragraphs form one node.
    fn end_paragraph(&mut self) {
        if self.container().kind != kind::LIST_ITEM {
            self.end_text();
        }
    }

    fn end_text(&mut self) {
        let Container { kind, level } = self.container();
        let (text, text_style) = (self.text.take(), self.text_style.take().unwrap_or_default());
        // An item is one node. What follows its code or its own list is a paragraph under it.
        let is_item = kind == kind::LIST_ITEM && !text.is_empty();
        if let Some(item) = self.containers.last_mut().filter(|_| is_item) {
            *item = Container { kind: kind::PARAGRAPH, level: level + 1 };
        }
        let (number, first_line) = (self.number.take_if(|_| is_item), self.first_line.take());
        self.push(Block { kind, text, number, level, text_style, first_line });
    }

    fn push(&mut self, block: Block) {
        if !block.text.trim().is_empty() {
            self.blocks.push(block);
        }
    }
}

fn is_container(element: ElementRef) -> bool {
    let is_list = |element| matches!(name(element), "ul" | "ol");
    matches!(name(element), "li" | "blockquote")
        || is_list(element) && parent(element).is_some_and(is_list)
}

/// Google Docs, Word on the web and Quill write nested lists flat, and state how deep each item is.
fn stated_level(item: ElementRef) -> usize {
    let suffix = |element: ElementRef, prefix: &str| {
        let class = element.value().classes().find(|class| class.starts_with(prefix))?;
        class.rsplit('-').next()?.parse::<u8>().ok()
    };
    let aria = item.attr("aria-level").or(item.attr("data-aria-level"));
    let level = aria.and_then(|level| level.parse::<u8>().ok()?.checked_sub(1));
    let level = level.or_else(|| suffix(item, "ql-indent-"));
    level.or_else(|| suffix(parent(item)?, "lst-kix_")).map_or(0, usize::from)
}

//! The text of a `pre`: code, or a whole plain-text document such as an RFC.

use ego_tree::NodeRef;
use ego_tree::iter::Edge;
use itertools::Itertools;
use scraper::{ElementRef, Node};

use super::block::Block;
use super::text;
use super::tree::{has_words, heading_rank, is_block, name, selector};
use crate::document::formats::text_buffer::{LINE_BREAK, TextBuffer};
use crate::document::kind;

/// The elements in which highlighters wrap each line, often with no line break between them.
const LINES: &str = ".line, .code-line, .token-line, .cm-line, [data-line]";

/// One block of code, unless headings show that the element holds prose.
pub(super) fn blocks(pre: ElementRef, level: usize) -> Vec<Block> {
    let (mut blocks, mut lines, mut heading) = (Vec::new(), Lines::default(), None);
    // The IETF's pages go on in a new `pre` for each printed page.
    let mut is_prose = selector!(".newpage").matches(&pre);
    for edge in pre.traverse() {
        match edge {
            Edge::Close(node) if heading == Some(node) => heading = None,
            _ if heading.is_some() => {}
            Edge::Open(node) => {
                match ElementRef::wrap(node).and_then(|one| Some((one, heading_rank(one)?))) {
                    Some((element, rank)) => {
                        blocks.extend(paragraphs(&lines.take(), level));
                        blocks.push(Block::new(kind::TITLE, text::line(element), rank));
                        (is_prose, heading) = (true, Some(node));
                    }
                    None => lines.open(node),
                }
            }
            Edge::Close(node) => lines.close(node),
        }
    }
    if is_prose {
        blocks.extend(paragraphs(&lines.take(), level));
    } else {
        blocks.push(Block::new(kind::CODE, lines.take(), level));
    }
    blocks
}

/// Divides a page that is only one `pre` of prose, so that its paragraphs can be evidence.
pub(super) fn reflow_page(blocks: &mut Vec<Block>) {
    let content = blocks.iter().positions(|block| !block.is_heading()).exactly_one();
    let Some(index) = content.ok().filter(|&index| blocks[index].kind == kind::CODE) else {
        return;
    };
    let parts = paragraphs(&blocks[index].text, 0);
    let is_sentence =
        |part: &&Block| part.kind == kind::PARAGRAPH && part.text.ends_with(['.', '。']);
    let prose: usize = parts.iter().filter(is_sentence).map(|part| part.text.len()).sum();
    if parts.len() > 1 && 2 * prose > parts.iter().map(|part| part.text.len()).sum() {
        blocks.splice(index..=index, parts);
    }
}

/// Splits `text` at blank lines. ASCII tables and drawings become code and keep their white space.
fn paragraphs(text: &str, level: usize) -> Vec<Block> {
    let runs = text.lines().chunk_by(|line| line.trim().is_empty());
    let filled = runs.into_iter().filter(|(is_blank, _)| !is_blank);
    let block = |lines: Vec<&str>| {
        let is_drawn = |line: &&str| {
            ["    ", "--", "==", "|", "{", "}"].iter().any(|sign| line.trim().contains(sign))
        };
        if lines.iter().any(is_drawn) {
            return Block::new(kind::CODE, lines.join("\n"), level);
        }
        let mut text = TextBuffer::default();
        text.append_rendered(&lines.join("\n"));
        Block::new(kind::PARAGRAPH, text.take(), level)
    };
    filled.map(|(_, lines)| block(lines.collect())).collect()
}

/// Gathers text with its white space.
#[derive(Default)]
struct Lines {
    text: String,
    /// Whether an element has ended the line. A line break that follows then adds no second one.
    is_ended: bool,
}

impl Lines {
    fn open(&mut self, node: NodeRef<Node>) {
        match (node.value(), ElementRef::wrap(node)) {
            (Node::Text(text), _) if text.trim().is_empty() && is_beside_block(node) => {}
            (Node::Text(text), _) => {
                self.push(&text.replace(LINE_BREAK, "\n").replace('\u{a0}', " "))
            }
            (_, Some(element)) if name(element) == "br" => self.push("\n"),
            (_, Some(element)) if is_exponent(element) => self.push("^"),
            (_, Some(element)) if is_block(element) => self.is_ended = true,
            _ => {}
        }
    }

    fn close(&mut self, node: NodeRef<Node>) {
        let is_line = |element: ElementRef| is_block(element) || selector!(LINES).matches(&element);
        self.is_ended |= ElementRef::wrap(node).is_some_and(is_line);
    }

    fn push(&mut self, piece: &str) {
        if std::mem::take(&mut self.is_ended)
            && !self.text.ends_with('\n')
            && !piece.starts_with('\n')
        {
            self.text.push('\n');
        }
        self.text.push_str(piece);
    }

    fn take(&mut self) -> String {
        std::mem::take(self).text.trim_start_matches('\n').trim_end().to_owned()
    }
}

fn is_exponent(element: ElementRef) -> bool {
    name(element) == "sup" && has_words(element)
}

/// White space beside a block only lays out the source.
fn is_beside_block(node: NodeRef<Node>) -> bool {
    let beside = [node.prev_sibling(), node.next_sibling()].into_iter().flatten();
    beside
        .filter_map(ElementRef::wrap)
        .any(|other| heading_rank(other).is_none() && (is_block(other) || name(other) == "tbody"))
}

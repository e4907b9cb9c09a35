//! An article's true section tree, with the node types of the F1000RD corpus.

use roxmltree::Node;

use super::text::Text;
use super::xml::{self, child, name};
use crate::Result;
use crate::document::{Document, DocumentBuilder, NodeId, kind};

/// Only anchored in a paragraph, often in mid-sentence, so they follow it.
const FLOATS: [&str; 6] =
    ["fig", "fig-group", "table-wrap", "table-wrap-group", "boxed-text", "supplementary-material"];
/// Read where they stand, so they divide a paragraph.
const DISPLAYS: [&str; 5] = ["list", "def-list", "preformat", "code", "disp-quote"];
/// In F1000RD, the `label` of these is their parent.
const LABELLED: [&str; 3] = ["fig", "table-wrap", "boxed-text"];
/// A section's heading, number and metadata.
const NOT_CONTENT: [&str; 4] = ["title", "label", "sec-meta", "object-id"];

/// The node type of lists, figures, tables and the like.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Blocks {
    Typed,
    AsParagraphs,
}

pub(super) fn document<'a>(article: Node<'a, 'a>, id: &str, blocks: Blocks) -> Result<Document> {
    let builder = DocumentBuilder::new(id, &Text::of(xml::title(article)));
    let root = builder.root();
    let mut tree = SectionTree { builder, blocks };
    // An abstract with a type is often a teaser or a lay summary, and may come first.
    if let Some(summary) =
        xml::abstracts(article).min_by_key(|node| node.has_attribute("abstract-type"))
    {
        let heading = tree.builder.push(root, kind::ABSTRACT, "Abstract");
        tree.add_content(heading, summary);
    }
    for part in article.children() {
        if matches!(name(part), "body" | "floats-group" | "floats-wrap") {
            tree.add_content(root, part);
        }
    }
    tree.builder.finish()
}

struct SectionTree {
    builder: DocumentBuilder,
    blocks: Blocks,
}

impl SectionTree {
    fn add_content(&mut self, parent: NodeId, container: Node) {
        for element in container.children().filter(Node::is_element) {
            match name(element) {
                "sec" => self.add_section(parent, element),
                "p" => self.add_paragraph(parent, element),
                other if NOT_CONTENT.contains(&other) => {}
                _ => self.add_block(parent, element),
            }
        }
    }

    /// A section without a heading has no node, so its content joins `parent`.
    fn add_section(&mut self, parent: NodeId, section: Node) {
        let heading = self.add_text(parent, kind::TITLE, &Text::of(child(section, "title")));
        self.add_content(heading.unwrap_or(parent), section);
    }

    fn add_paragraph(&mut self, parent: NodeId, paragraph: Node) {
        let (mut text, mut floats) = (Text::default(), Vec::new());
        for node in paragraph.children() {
            if FLOATS.contains(&name(node)) {
                floats.push(node);
            } else if DISPLAYS.contains(&name(node)) {
                self.add_text(parent, kind::PARAGRAPH, &text.words.take());
                self.add_block(parent, node);
            } else {
                text.append(node);
            }
        }
        self.add_text(parent, kind::PARAGRAPH, &text.words.take());
        for float in floats {
            self.add_block(parent, float);
        }
    }

    fn add_block(&mut self, parent: NodeId, block: Node) {
        if self.blocks == Blocks::AsParagraphs {
            self.add_text(parent, kind::PARAGRAPH, &Text::of([block]));
        } else if LABELLED.contains(&name(block)) {
            let label = child(block, "label");
            let parent = self.add_text(parent, "label", &Text::of(label)).unwrap_or(parent);
            let content = block.children().filter(|&node| Some(node) != label);
            self.add_text(parent, name(block), &Text::of(content));
        } else {
            self.add_text(parent, name(block), &Text::of([block]));
        }
    }

    /// Empty text gives no node.
    fn add_text(&mut self, parent: NodeId, kind: &str, text: &str) -> Option<NodeId> {
        (!text.is_empty()).then(|| self.builder.push(parent, kind, text))
    }
}

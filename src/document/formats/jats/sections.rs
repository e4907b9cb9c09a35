//! A whole article as a tree of sections, with the node types of the F1000RD corpus.

use itertools::Itertools;
use roxmltree::Node;

use super::text::{Text, numbered_parts};
use super::xml::{self, child, children, is_among, is_unprinted, name};
use crate::Result;
use crate::document::formats::grid::Grid;
use crate::document::formats::text_buffer::Gap;
use crate::document::{Document, DocumentBuilder, NodeId, kind};

/// Elements that are only anchored in a paragraph, often in mid-sentence, and are read after it.
pub(super) const FLOATS: [&str; 6] =
    ["fig", "fig-group", "table-wrap", "table-wrap-group", "boxed-text", "supplementary-material"];
/// Elements that are read where they stand, and so split their paragraph.
pub(super) const DISPLAYS: [&str; 5] = ["list", "def-list", "preformat", "code", "disp-quote"];
/// Elements that hold further blocks, under a heading if they have one.
const SECTIONS: &str = "sec ack app app-group back bio fn-group glossary notes ref-list";
/// The front matter that is printed between the title and the abstract.
const BYLINE: &str = "contrib-group aff aff-alternatives author-notes";
const AFTER_ABSTRACT: &str = "kwd-group funding-group supplementary-material permissions";
const LABEL: &str = "label";
const BOX: &str = "boxed-text";

pub(super) fn document<'a>(article: Node<'a, 'a>, id: &str) -> Result<Document> {
    let mut grid = Grid::default();
    let builder = DocumentBuilder::new(id, &title(article, &mut grid)?);
    let mut tree = SectionTree { builder, grid };
    tree.add_article(tree.builder.root(), article)?;
    tree.builder.finish()
}

/// The article's title, with any subtitle after a colon.
fn title<'a>(article: Node<'a, 'a>, grid: &mut Grid) -> Result<String> {
    let group = xml::metadata(article).and_then(|metadata| child(metadata, "title-group"));
    let parts = group.iter().flat_map(Node::children);
    let parts = parts.filter(|&part| is_among(name(part), "article-title subtitle"));
    let parts: Vec<_> = parts.map(|part| Text::of([part], Some(grid))).try_collect()?;
    Ok(parts.iter().filter(|part| !part.is_empty()).join(": "))
}

struct SectionTree {
    builder: DocumentBuilder,
    grid: Grid,
}

/// The parent and the paragraph type for the nodes that are added next.
#[derive(Clone, Copy)]
struct Place {
    parent: NodeId,
    /// The node type of a paragraph: `p`, or in a box `boxed-text`.
    paragraph: &'static str,
}

impl SectionTree {
    fn add_article<'a>(&mut self, root: NodeId, article: Node<'a, 'a>) -> Result<()> {
        let place = Place { parent: root, paragraph: kind::PARAGRAPH };
        let parts_of = |whole: Option<Node<'a, 'a>>, names: &'static str| {
            whole
                .into_iter()
                .flat_map(|whole| whole.children())
                .filter(move |&part| is_among(name(part), names))
        };
        let metadata = xml::metadata(article);
        parts_of(metadata, BYLINE).try_for_each(|part| self.add_block(place, part))?;
        // An abstract with a type is often a teaser or a lay summary, and may come first in the file.
        let abstracts = parts_of(metadata, "abstract trans-abstract");
        for summary in
            abstracts.sorted_by_key(|node| (name(*node), node.has_attribute("abstract-type")))
        {
            let heading = self.heading(summary)?;
            let heading = if heading.is_empty() { "Abstract" } else { &heading };
            let parent = self.builder.push(root, kind::ABSTRACT, heading);
            self.add_content(Place { parent, ..place }, summary)?;
        }
        parts_of(metadata, AFTER_ABSTRACT).try_for_each(|part| self.add_block(place, part))?;
        parts_of(child(article, "front"), SECTIONS)
            .try_for_each(|part| self.add_block(place, part))?;
        // Figures and tables come before the references, so that a long input loses those first.
        for part in parts_of(Some(article), "body floats-group floats-wrap") {
            self.add_content(place, part)?;
        }
        parts_of(Some(article), "back").try_for_each(|part| self.add_block(place, part))?;
        for inner in parts_of(Some(article), "sub-article response") {
            // Without a heading, a review would read as the article's own text.
            let own = title(inner, &mut self.grid)?;
            let kind = inner.attribute("article-type").or(inner.attribute("response-type"));
            let heading = if own.is_empty() { kind.unwrap_or(name(inner)) } else { &own };
            let heading = self.builder.push(root, kind::TITLE, heading);
            self.add_article(heading, inner)?;
        }
        Ok(())
    }

    /// Adds the children of `container`, except its heading.
    fn add_content(&mut self, place: Place, container: Node) -> Result<()> {
        for node in container.children() {
            match name(node) {
                "title" | LABEL | "sec-meta" => {}
                "caption" => self.add_content(place, node)?,
                _ if node.is_text() => drop(self.add(place.parent, place.paragraph, [node])?),
                _ => self.add_block(place, node)?,
            }
        }
        Ok(())
    }

    fn add_block(&mut self, place: Place, block: Node) -> Result<()> {
        let (element, parent) = (name(block), place.parent);
        match element {
            _ if is_unprinted(block) => {}
            "p" => self.add_paragraph(place, block)?,
            BOX => self.add_section(Place { paragraph: BOX, ..place }, block)?,
            _ if is_among(element, SECTIONS) => self.add_section(place, block)?,
            "fig-group" | "table-wrap-group" => {
                let (members, rest): (Vec<_>, Vec<_>) =
                    block.children().partition(|&part| FLOATS.contains(&name(part)));
                self.add(parent, element, rest)?;
                members.into_iter().try_for_each(|member| self.add_block(place, member))?;
            }
            "fig" | "table-wrap" => {
                // In F1000RD, the label is the parent.
                let label = child(block, LABEL);
                let parent = self.add(parent, LABEL, label)?.unwrap_or(parent);
                self.add(parent, element, block.children().filter(|&part| Some(part) != label))?;
            }
            "list"
                if children(block, "list-item").any(|item| inner_lists(item).next().is_some()) =>
            {
                self.add_items(parent, block)?
            }
            _ => drop(self.add(parent, element, [block])?),
        }
        Ok(())
    }

    /// A section without a heading has no node, so its content joins the parent's.
    fn add_section(&mut self, place: Place, section: Node) -> Result<()> {
        let heading = self.heading(section)?;
        let is_bare_label = name(section) == BOX && title_of(section).is_none();
        let kind = if is_bare_label { LABEL } else { kind::TITLE };
        let parent = self.push(place.parent, kind, &heading).unwrap_or(place.parent);
        self.add_content(Place { parent, ..place }, section)
    }

    /// The number and the title, as in `2.3 Weighing`.
    fn heading(&mut self, section: Node) -> Result<String> {
        Text::of(child(section, LABEL).into_iter().chain(title_of(section)), Some(&mut self.grid))
    }

    fn add_paragraph(&mut self, place: Place, paragraph: Node) -> Result<()> {
        let (mut run, mut floats) = (Vec::new(), Vec::new());
        for node in paragraph.children() {
            if FLOATS.contains(&name(node)) || name(node) == "fn" {
                floats.push(node);
            } else if DISPLAYS.contains(&name(node)) {
                self.add(place.parent, place.paragraph, run.drain(..))?;
                self.add_block(place, node)?;
            } else {
                run.push(node);
            }
        }
        self.add(place.parent, place.paragraph, run)?;
        floats.into_iter().try_for_each(|float| self.add_block(place, float))
    }

    /// Adds a nested list as one node per item, with each item as the parent of its sub-items.
    fn add_items(&mut self, parent: NodeId, list: Node) -> Result<()> {
        for (item, number) in numbered_parts(list) {
            let (mut text, mut lists) = (Text::new(Some(&mut self.grid)), Vec::new());
            if name(item) == "list-item" {
                lists.extend(inner_lists(item));
                text.words.append(&(number.unwrap_or_default() + " "));
                for part in item.children() {
                    let runs =
                        if name(part) == "p" { part.children().collect() } else { vec![part] };
                    for node in runs {
                        match name(node) {
                            "list" => text.words.separate(Gap::Space),
                            _ => text.append(node)?,
                        }
                    }
                    text.words.separate(Gap::Space);
                }
            } else {
                text.append(item)?;
            }
            let text = text.words.take();
            let parent = self.push(parent, "list", &text).unwrap_or(parent);
            lists.into_iter().try_for_each(|inner| self.add_items(parent, inner))?;
        }
        Ok(())
    }

    fn add<'a>(
        &mut self,
        parent: NodeId,
        kind: &str,
        nodes: impl IntoIterator<Item = Node<'a, 'a>>,
    ) -> Result<Option<NodeId>> {
        let text = Text::of(nodes, Some(&mut self.grid))?;
        Ok(self.push(parent, kind, &text))
    }

    /// Adds a node, unless `text` is empty.
    fn push(&mut self, parent: NodeId, kind: &str, text: &str) -> Option<NodeId> {
        (!text.is_empty()).then(|| self.builder.push(parent, kind, text))
    }
}

/// The `title` of a section. That of a box is in its caption.
fn title_of<'a>(section: Node<'a, 'a>) -> Option<Node<'a, 'a>> {
    child(section, "title").or_else(|| child(child(section, "caption")?, "title"))
}

/// The lists in an item, or in its paragraphs.
fn inner_lists<'a>(item: Node<'a, 'a>) -> impl Iterator<Item = Node<'a, 'a>> {
    let with_inner = |part: Node<'a, 'a>| {
        std::iter::once(part).chain(children(part, "list").filter(move |_| name(part) == "p"))
    };
    item.children().flat_map(with_inner).filter(|&part| name(part) == "list")
}

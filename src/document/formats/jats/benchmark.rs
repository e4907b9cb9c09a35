//! The section tree for Evidence Inference: one abstract and the body, with no added marks. The data
//! set's evidence is matched against these texts, so any change here changes its scores.

use roxmltree::Node;

use super::sections::{DISPLAYS, FLOATS};
use super::text::Text;
use super::xml::{self, child, name};
use crate::Result;
use crate::document::{Document, DocumentBuilder, NodeId, kind};

pub(super) fn document<'a>(article: Node<'a, 'a>, id: &str) -> Result<Document> {
    let mut builder = DocumentBuilder::new(id, &Text::of(xml::title(article), None)?);
    let root = builder.root();
    // An abstract with a type is often a teaser or a lay summary, and may come first.
    let abstracts = xml::abstracts(article);
    if let Some(summary) = abstracts.min_by_key(|node| node.has_attribute("abstract-type")) {
        let heading = builder.push(root, kind::ABSTRACT, "Abstract");
        add_content(&mut builder, heading, summary)?;
    }
    for part in article.children() {
        if matches!(name(part), "body" | "floats-group" | "floats-wrap") {
            add_content(&mut builder, root, part)?;
        }
    }
    builder.finish()
}

fn add_content(builder: &mut DocumentBuilder, parent: NodeId, container: Node) -> Result<()> {
    for element in container.children().filter(Node::is_element) {
        let paragraphs = match name(element) {
            "title" | "label" | "sec-meta" => continue,
            "sec" => {
                let title = Text::of(child(element, "title"), None)?;
                let heading =
                    (!title.is_empty()).then(|| builder.push(parent, kind::TITLE, &title));
                add_content(builder, heading.unwrap_or(parent), element)?;
                continue;
            }
            "p" => divided(element)?,
            _ => vec![Text::of([element], None)?],
        };
        for text in paragraphs.iter().filter(|text| !text.is_empty()) {
            builder.push(parent, kind::PARAGRAPH, text);
        }
    }
    Ok(())
}

/// Splits a paragraph at the lists and other displays in it. Its figures and tables come last.
fn divided(paragraph: Node) -> Result<Vec<String>> {
    let (mut text, mut parts, mut floats) = (Text::new(None), Vec::new(), Vec::new());
    for node in paragraph.children() {
        if FLOATS.contains(&name(node)) {
            floats.push(Text::of([node], None)?);
        } else if DISPLAYS.contains(&name(node)) {
            parts.extend([text.words.take(), Text::of([node], None)?]);
        } else {
            text.append(node)?;
        }
    }
    Ok([parts, vec![text.words.take()], floats].concat())
}

//! The tree behind the structure paper's Evidence Inference results, faults included.
//!
//! Paragraphs are grouped by a path such as `body.Methods.Design`, and headings are rebuilt from
//! the paths. So headings repeat, a full stop divides one, and sections of one name merge.

use indexmap::IndexMap;
use roxmltree::Node;
use unicode_normalization::UnicodeNormalization;

use super::xml::{self, child, name, pieces};
use crate::Result;
use crate::document::{Document, DocumentBuilder, NodeId, kind};

const ABSTRACT_PATH: &str = "abstract";
const BODY_PATH: &str = "body";

type ParagraphsByPath = IndexMap<String, Vec<String>>;

pub(super) fn document<'a>(article: Node<'a, 'a>, id: &str) -> Result<Document> {
    let mut groups = ParagraphsByPath::new();
    match xml::abstracts(article).next() {
        Some(summary) => gather(summary, ABSTRACT_PATH, &mut groups),
        None => groups.extend([(ABSTRACT_PATH.to_owned(), vec![String::new()])]),
    }
    // In an article without a body, this is the back matter.
    let after_front = child(article, "front").and_then(|front| front.next_sibling_element());
    let body = child(article, "body").or(after_front);
    if let Some(body) = body.filter(|&part| !matches!(name(part), "sub-article" | "response")) {
        gather(body, BODY_PATH, &mut groups);
    }

    let mut builder = DocumentBuilder::new(id, &leading_text(xml::title(article)));
    let mut open: Vec<(&str, NodeId)> = Vec::new();
    for (path, paragraphs) in &groups {
        // `body` is never open, so its paths share nothing. Nor does a path that extends another.
        let differing =
            open.iter().zip(path.split('.')).position(|(&(text, _), part)| text != part);
        open.truncate(differing.unwrap_or(0));
        let mut parent = open.last().map_or(builder.root(), |&(_, node)| node);
        for part in path.split('.').skip(open.len()).filter(|&part| part != BODY_PATH) {
            let is_abstract = part == ABSTRACT_PATH && open.is_empty();
            parent =
                builder.push(parent, if is_abstract { kind::ABSTRACT } else { kind::TITLE }, part);
            open.push((part, parent));
        }
        for paragraph in paragraphs {
            builder.push(parent, kind::PARAGRAPH, paragraph);
        }
    }
    builder.finish()
}

fn gather(section: Node, outer_path: &str, groups: &mut ParagraphsByPath) {
    let heading = leading_text(child(section, "title"));
    let path =
        if heading.is_empty() { outer_path.to_owned() } else { format!("{outer_path}.{heading}") };
    for element in section.children().filter(Node::is_element) {
        let paragraph = match name(element) {
            "title" => continue,
            "sec" => {
                gather(element, &path, groups);
                continue;
            }
            "table-wrap" => pieces(element).flat_map(|piece| [piece, " "]).collect(),
            _ => pieces(element).map(normalised).collect(),
        };
        groups.entry(path.clone()).or_default().push(paragraph);
    }
}

/// The text before the first child element, so a title is cut off at its first word in italics.
fn leading_text(title: Option<Node>) -> String {
    let leading = title.iter().flat_map(Node::children).take_while(|node| !node.is_element());
    leading.filter(Node::is_text).filter_map(|node| node.text()).collect()
}

/// Straightens quotes, removes byte order marks and applies NFKD, as the authors do with ftfy.
/// Unlike ftfy, this function does not repair mojibake.
fn normalised(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    let straight = |character| match character {
        '\u{2bc}' | '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        other => other,
    };
    text.chars().filter(|&character| character != '\u{feff}').map(straight).nfkd().collect()
}

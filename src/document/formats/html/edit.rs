//! Changes to a parsed page.

use html5ever::{QualName, ns};
use scraper::node::{Element, Text};
use scraper::{ElementRef, Html, Node};

use super::tree::{Step, Visit, walk};

pub(super) enum Edit {
    /// Leaves the element as it is, and skips its descendants.
    Keep,
    Remove,
    /// Gives the element this tag, and this text as its only content.
    Replace(&'static str, String),
    /// Removes the children only: an empty cell keeps its column, and an empty block separates words.
    Clear,
    Rename(&'static str),
    /// Adds text before the first child and after the last.
    Surround(&'static str, &'static str),
    /// Adds a first child with this tag and text.
    Prepend(&'static str, String),
}

impl Edit {
    /// Replaces the element by `text`, with a space on each side.
    pub fn words(text: &str) -> Self {
        Self::Replace("span", format!(" {text} "))
    }
}

/// Calls `decide` on each element in document order, and then applies all the edits.
pub(super) fn rewrite(page: &mut Html, mut decide: impl FnMut(ElementRef) -> Option<Edit>) {
    let (root, mut edits) = (page.root_element(), Vec::new());
    walk(*root, |step| {
        let Step::Open(element) = step else { return Visit::Enter };
        let Some(edit) = (element != root).then(|| decide(element)).flatten() else {
            return Visit::Enter;
        };
        let keeps_content =
            matches!(edit, Edit::Rename(_) | Edit::Surround(..) | Edit::Prepend(..));
        edits.push((element.id(), edit));
        if keeps_content { Visit::Enter } else { Visit::Skip }
    });
    for (id, edit) in edits {
        let Some(mut node) = page.tree.get_mut(id) else { continue };
        if let (Edit::Replace(tag, _) | Edit::Rename(tag), Node::Element(element)) =
            (&edit, node.value())
        {
            element.name = qualified(tag);
        }
        if matches!(edit, Edit::Replace(..) | Edit::Clear) {
            while let Some(mut child) = node.first_child() {
                child.detach();
            }
        }
        match edit {
            Edit::Remove => node.detach(),
            Edit::Replace(_, content) => {
                node.append(text(&content));
            }
            Edit::Surround(start, end) => {
                node.prepend(text(start));
                node.append(text(end));
            }
            Edit::Prepend(tag, content) => {
                let child = Node::Element(Element::new(qualified(tag), Vec::new()));
                node.prepend(child).append(text(&content));
            }
            Edit::Keep | Edit::Clear | Edit::Rename(_) => {}
        }
    }
}

fn qualified(tag: &str) -> QualName {
    QualName::new(None, ns!(html), tag.into())
}

fn text(text: &str) -> Node {
    Node::Text(Text { text: text.into() })
}

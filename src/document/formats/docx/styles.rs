//! Paragraph and run properties, as styles hand them down.

use std::collections::HashMap;

use roxmltree::Node;

use crate::document::formats::xml::{attribute, children, descend};

/// Ends the search in styles that are based on each other.
const MAX_ANCESTORS: usize = 20;

pub(super) struct Styles<'a>(HashMap<&'a str, Node<'a, 'a>>);

/// The `val` of the element at the end of `path`.
pub(super) fn value<'a>(parent: Node<'a, 'a>, path: &[&'a str]) -> Option<&'a str> {
    attribute(descend(parent, path)?, "val")
}

/// The value of a switch such as `<w:b/>`, if `parent` sets it.
pub(super) fn switch<'a>(parent: Node<'a, 'a>, path: &[&'a str]) -> Option<bool> {
    Some(!matches!(attribute(descend(parent, path)?, "val"), Some("0" | "false" | "off")))
}

impl<'a> Styles<'a> {
    pub fn new(root: Option<Node<'a, 'a>>) -> Self {
        let all = root.into_iter().flat_map(|root| children(root, "style"));
        Self(all.filter_map(|style| Some((attribute(style, "styleId")?, style))).collect())
    }

    /// A paragraph or a run, its style, and the styles that this is based on.
    pub fn chain(&self, element: Node<'a, 'a>) -> impl Iterator<Item = Node<'a, 'a>> {
        let own = value(element, &["pPr", "pStyle"]).or(value(element, &["rPr", "rStyle"]));
        let by_id = |id: Option<&str>| self.0.get(id?).copied();
        let styles = std::iter::successors(by_id(own), move |&it| by_id(value(it, &["basedOn"])));
        [element].into_iter().chain(styles.take(MAX_ANCESTORS))
    }

    /// The name of the paragraph's style, in lower case. Ids are localised, but these are not.
    pub fn name(&self, paragraph: Node<'a, 'a>) -> String {
        let name = self.chain(paragraph).find_map(|style| value(style, &["name"]));
        name.or(value(paragraph, &["pPr", "pStyle"])).unwrap_or_default().to_lowercase()
    }

    /// The paragraph's level as a heading, from 1.
    pub fn heading_level(&self, paragraph: Node<'a, 'a>) -> Option<usize> {
        let by_name = |name: &str| name.to_lowercase().strip_prefix("heading")?.trim().parse().ok();
        let level = |element| {
            let outline =
                value(element, &["pPr", "outlineLvl"]).and_then(|it| it.parse::<u8>().ok());
            value(element, &["name"]).and_then(by_name).or(outline.map(|it| usize::from(it) + 1))
        };
        // The outline level 9 is body text.
        let level =
            self.chain(paragraph).find_map(level).or_else(|| by_name(&self.name(paragraph)));
        level.filter(|level| (1..=9).contains(level))
    }
}

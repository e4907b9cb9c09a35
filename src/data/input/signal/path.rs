use std::cell::RefCell;
use std::collections::HashMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::excerpt::{end_of, start_of};
use super::{Opening, Signal, Wording};
use crate::data::input::InputSettings;
use crate::document::{Document, NodeId, kind};

/// Further headings and lead-ins are left out, so that a path's size does not grow with its depth.
const MAX_HEADINGS: usize = 6;
const MAX_LEAD_INS: usize = 2;

/// The title and headings above a node, and the lead-in of its list or the header of its table, as
/// in `Title > Heading: lead-in`. It has only words, and so works only in `text`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Path {
    /// Starts the path with the document's title.
    title: bool,
}

impl Default for Path {
    fn default() -> Self {
        Self { title: true }
    }
}

impl Signal for Path {
    fn labels(&self, _: &InputSettings) -> Vec<String> {
        Vec::new()
    }

    fn label_of(&self, _: &InputSettings, _: &Document, _: NodeId) -> usize {
        0
    }

    fn wording<'a>(&'a self, document: &'a Document) -> Option<Wording<'a>> {
        // By parent, and only when needed, so that a few nodes of a long document cost little.
        let known = RefCell::new(HashMap::new());
        let has_title = self.title && !document.is_titled_by_name();
        let text = |node| document.node(node).text();
        Some(Box::new(move |node, opening| {
            // What the segment has shown already is not repeated.
            if opening == Opening::Nothing {
                return String::new();
            }
            let opens_segment = opening == Opening::Segment;
            let headings = document.ancestors(node).filter(|&it| document.node(it).is_heading());
            let root = document.root();
            let title = (has_title && opens_segment && node != root).then_some(root);
            let above = headings.filter(|&it| it != root).take(MAX_HEADINGS).chain(title);
            let above = above.map(|it| start_of(text(it))).filter(|it| !it.is_empty());
            let mut words = above.collect_vec().iter().rev().join(" > ");
            if !words.is_empty() {
                words += if document.node(node).is_heading() { " >" } else { colon_after(&words) };
            }
            let before = |node: &NodeId| {
                let (parent, mut known) = (document.parent(*node)?, known.borrow_mut());
                known.entry(parent).or_insert_with(|| document.lead_ins(parent)).get(node).copied()
            };
            let chain = std::iter::successors(before(&node).filter(|_| opens_segment), before);
            for lead_in in chain.take(MAX_LEAD_INS).collect_vec().into_iter().rev() {
                let is_header = document.node(lead_in).kind() == kind::TABLE_ROW;
                let part = if is_header { start_of(text(lead_in)) } else { end_of(text(lead_in)) };
                words += &format!(" {part}{}", colon_after(&part));
            }
            words
        }))
    }
}

fn colon_after(text: &str) -> &'static str {
    if text.is_empty() || text.ends_with([':', '.', '?', '!', '：', '。']) { "" } else { ":" }
}

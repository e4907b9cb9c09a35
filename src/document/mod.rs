//! Documents as intertextual graphs (ITG): typed nodes, parent edges and a reading order.

mod builder;
pub(crate) mod discourse;
pub(crate) mod formats;
mod lead_ins;
mod outline;
mod tree;
mod variants;

use std::collections::HashMap;

use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use builder::DocumentBuilder;
pub use formats::{Format, decode_text};
pub(crate) use outline::Outline;

use crate::Result;
use crate::support::wording;
use tree::Tree;

/// The common node types. The first four are those of the structure paper.
pub mod kind {
    /// The root, whose text is the document's title.
    pub const ARTICLE_TITLE: &str = "article-title";
    /// The heading of the abstract.
    pub const ABSTRACT: &str = "abstract";
    /// Any other heading. It is the parent of its section's content.
    pub const TITLE: &str = "title";
    /// A paragraph.
    pub const PARAGRAPH: &str = "p";
    /// An item of a list.
    pub const LIST_ITEM: &str = "li";
    /// A row of a table, with ` | ` between its cells.
    pub const TABLE_ROW: &str = "tr";
    /// A block of code.
    pub const CODE: &str = "code";
    /// A block quotation.
    pub const QUOTE: &str = "quote";
}

/// The index of a node. It is valid only in the document that it came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct NodeId(usize);

impl NodeId {
    /// The node's position in its file, which need not be its position in reading order.
    pub(crate) fn index(self) -> usize {
        self.0
    }
}

/// A heading, a paragraph or another piece of a document.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Node {
    ix: String,
    content: String,
    ntype: String,
    /// The node's other keys in an ITG file, so that writing the file back loses nothing.
    #[serde(flatten)]
    rest: Map<String, Value>,
    /// Whether the node is one of an ITG file's `span_nodes`: a span of another node's text.
    #[serde(skip)]
    is_span: bool,
    /// The bytes at the start of `content` that are a list item's generated number, such as `3. `.
    #[serde(skip)]
    number_length: usize,
}

impl Node {
    /// The node's id in ITG files and in predictions, such as `manual_4`.
    pub fn id(&self) -> &str {
        &self.ix
    }

    /// The node's type, such as those in [`kind`].
    pub fn kind(&self) -> &str {
        &self.ntype
    }

    /// The node's text, trimmed.
    pub fn text(&self) -> &str {
        self.content.trim()
    }

    /// Whether the node is the heading of a section or of the abstract. The root is not.
    pub fn is_heading(&self) -> bool {
        [kind::TITLE, kind::ABSTRACT].contains(&self.kind())
    }

    /// The page on which the node starts, from 1, if its format has pages. ITG has it as `meta.page`.
    pub fn page(&self) -> Option<u32> {
        self.meta(PAGE_KEY)?.as_u64()?.try_into().ok()
    }

    fn set_meta(&mut self, key: &str, value: Value) {
        self.rest.entry("meta").or_insert(Value::Null)[key] = value;
    }

    /// The value of `key` in the node's free-form `meta` object.
    pub fn meta(&self, key: &str) -> Option<&Value> {
        self.rest.get("meta")?.get(key)
    }
}

#[derive(Debug, Clone)]
struct Edge {
    kind: String,
    /// The edge's other keys, if it was read from an ITG file.
    rest: Option<Map<String, Value>>,
}

const PAGE_KEY: &str = "page";
const PARENT_EDGE: &str = "parent";
const NEXT_EDGE: &str = "next";

type Graph = DiGraph<Node, Edge, usize>;

/// An immutable document, shared by the questions about it.
#[derive(Debug, Clone)]
pub struct Document {
    graph: Graph,
    tree: Tree,
    /// `prefix`, `meta` and every other top-level key of an ITG file.
    rest: Map<String, Value>,
    /// Whether the title is known to come from the content, even if it equals the file's name.
    states_title: bool,
}

impl Document {
    fn new(graph: Graph, rest: Map<String, Value>) -> Result<Self> {
        Ok(Self { tree: Tree::of(&graph)?, graph, rest, states_title: false })
    }

    /// The document's id: its ITG `prefix`, or else its root's id.
    pub fn id(&self) -> &str {
        let prefix = self.rest.get("prefix").and_then(Value::as_str);
        prefix.unwrap_or_else(|| self.node(self.root()).id())
    }

    /// The value of `key` in the document's free-form `meta` object.
    pub fn meta(&self, key: &str) -> Option<&Value> {
        self.rest.get("meta")?.get(key)
    }

    /// The first node, and the ancestor of all others.
    pub fn root(&self) -> NodeId {
        self.tree.order[0]
    }

    /// The nodes of the tree, root first. ITG's references and spans are not part of the tree.
    pub fn reading_order(&self) -> &[NodeId] {
        &self.tree.order
    }

    /// Looks up a node. `id` must come from this document.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.graph[NodeIndex::new(id.0)]
    }

    /// The nodes of the tree, by their ids in files and predictions.
    pub(crate) fn nodes_by_id(&self) -> HashMap<&str, NodeId> {
        self.reading_order().iter().map(|&id| (self.node(id).id(), id)).collect()
    }

    /// The node's parent, or `None` for the root.
    pub fn parent(&self, id: NodeId) -> Option<NodeId> {
        self.tree.parents[id.0]
    }

    /// The node's children, in reading order.
    pub fn children(&self, id: NodeId) -> &[NodeId] {
        &self.tree.children[id.0]
    }

    /// The number of nodes from the root to this one: the root has depth 1.
    pub fn depth(&self, id: NodeId) -> usize {
        self.tree.depths[id.0]
    }

    /// The node's ancestors, from its parent up to the root.
    pub fn ancestors(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(self.parent(id), |&node| self.parent(node))
    }

    /// The node's index in [`Self::reading_order`].
    pub(crate) fn position(&self, id: NodeId) -> usize {
        self.tree.positions[id.0]
    }

    /// The root, `nodes` and their ancestors, in reading order. The cost depends on these alone.
    pub(crate) fn with_ancestors(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let upwards =
            nodes.into_iter().flat_map(|id| std::iter::once(id).chain(self.ancestors(id)));
        let mut all: Vec<_> = upwards.chain([self.root()]).collect();
        all.sort_by_key(|&id| self.position(id));
        all.dedup();
        all
    }

    /// The heading whose section holds the node, which may be the node itself; or else the root.
    pub fn section_of(&self, id: NodeId) -> NodeId {
        let mut upwards = std::iter::once(id).chain(self.ancestors(id));
        upwards.find(|&node| self.node(node).is_heading()).unwrap_or(self.root())
    }

    /// Whether the title is just the file's name. Node ids start with that name, so it is found there.
    pub(crate) fn is_titled_by_name(&self) -> bool {
        let root = self.node(self.root());
        !self.states_title && root.id().strip_suffix("_0") == Some(root.text())
    }

    /// Sets what ITG does not store: whether a title that equals the file's name is in the content.
    pub(crate) fn stating_title(self, states_title: bool) -> Self {
        Self { states_title, ..self }
    }

    pub(crate) fn renamed(mut self, id: &str) -> Self {
        self.rest.insert("prefix".to_owned(), id.into());
        self
    }

    pub(crate) fn set_meta(&mut self, id: NodeId, key: &str, value: Value) {
        self.graph[NodeIndex::new(id.0)].set_meta(key, value);
    }

    /// Puts the number that a renderer shows for a list item before the item's text.
    fn number_item(&mut self, id: NodeId, number: &str) {
        let node = &mut self.graph[NodeIndex::new(id.0)];
        node.content = format!("{number} {}", node.content);
        node.number_length = number.len() + 1;
    }

    /// A copy whose list items lack their generated numbers, or `None` if no item has one.
    pub(crate) fn without_item_numbers(&self) -> Option<Self> {
        self.graph.node_weights().find(|node| node.number_length > 0)?;
        let mut copy = self.clone();
        for node in copy.graph.node_weights_mut() {
            node.content.drain(..std::mem::take(&mut node.number_length));
        }
        Some(copy)
    }

    /// The headings above a node, outermost first, without the document's title.
    pub fn heading_path(&self, id: NodeId) -> Vec<&str> {
        let is_item = |node| self.node(node).kind() == kind::LIST_ITEM;
        let headings = self.ancestors(id).filter(|&node| node != self.root() && !is_item(node));
        let mut path: Vec<_> = headings.map(|node| self.node(node).text()).collect();
        path.reverse();
        path
    }

    /// A node as `convert --to nodes` prints it, with all that another retrieval system needs.
    pub fn row(&self, id: NodeId) -> Value {
        let node = self.node(id);
        json!({
            "document": self.id(),
            "node": node.id(),
            "parent": self.parent(id).map(|parent| self.node(parent).id()),
            "type": node.kind(),
            "heading_path": self.heading_path(id),
            "page": node.page(),
            "text": node.text(),
        })
    }

    /// One indented line per node, with its type and the start of its text.
    pub fn outline(&self) -> String {
        let line = |&id: &NodeId| {
            let node = self.node(id);
            let text = if node.kind() == kind::TITLE || id == self.root() {
                node.text().split_whitespace().collect::<Vec<_>>().join(" ")
            } else {
                wording::excerpt(node.text())
            };
            format!("{}[{}] {text}", "  ".repeat(self.depth(id) - 1), node.kind())
                .trim_end()
                .to_owned()
                + "\n"
        };
        self.reading_order().iter().map(line).collect()
    }
}

//! Builds a document node by node, for formats and data sets.

use indexmap::IndexMap;
use petgraph::graph::NodeIndex;
use serde_json::{Map, Value, json};

use super::{Document, Edge, Graph, NEXT_EDGE, Node, NodeId, PAGE_KEY, PARENT_EDGE, kind};
use crate::Result;
use crate::support::limits;

/// Builds a [`Document`] from nodes in reading order. Their ids are `<id>_0`, `<id>_1` and so on.
#[derive(Debug)]
pub struct DocumentBuilder {
    id: String,
    graph: Graph,
}

impl DocumentBuilder {
    /// Starts a document whose root holds `title`.
    pub fn new(id: &str, title: &str) -> Self {
        let mut builder = Self { id: id.to_owned(), graph: Graph::default() };
        builder.add_node(kind::ARTICLE_TITLE, title);
        builder
    }

    /// The node that holds the title.
    pub fn root(&self) -> NodeId {
        NodeId(0)
    }

    /// Appends a node as the last child of `parent`.
    pub fn push(&mut self, parent: NodeId, kind: &str, text: &str) -> NodeId {
        // `finish` will refuse the document, so further nodes need no memory.
        if self.graph.node_count() > limits::NODES.most {
            return parent;
        }
        let node = self.add_node(kind, text);
        for (source, kind) in [(parent.0, PARENT_EDGE), (node.index() - 1, NEXT_EDGE)] {
            self.graph.add_edge(
                NodeIndex::new(source),
                node,
                Edge { kind: kind.to_owned(), rest: None },
            );
        }
        NodeId(node.index())
    }

    /// Records the page on which `node` starts, counted from 1.
    pub fn set_page(&mut self, node: NodeId, page: u32) {
        self.graph[NodeIndex::new(node.0)].set_meta(PAGE_KEY, page.into());
    }

    /// Appends a node with the text and metadata of `original`.
    pub(crate) fn push_copy(&mut self, parent: NodeId, original: &Node) -> NodeId {
        let node = self.push(parent, original.kind(), original.text());
        self.graph[NodeIndex::new(node.0)].rest = original.rest.clone();
        node
    }

    /// Fails if the document has too many nodes, or a node that is nested too deeply or is too long.
    pub fn finish(self) -> Result<Document> {
        let meta = json!({ "ix_counter": self.graph.node_count() });
        let rest =
            Map::from_iter([("prefix".to_owned(), self.id.into()), ("meta".to_owned(), meta)]);
        Document::new(self.graph, rest)
    }

    fn add_node(&mut self, kind: &str, text: &str) -> NodeIndex<usize> {
        self.graph.add_node(Node {
            ix: format!("{}_{}", self.id, self.graph.node_count()),
            content: text.to_owned(),
            ntype: kind.to_owned(),
            rest: no_meta(),
            is_span: false,
            number_length: 0,
        })
    }
}

impl Document {
    /// A flat document with an empty title and one paragraph for each of `texts`.
    pub(crate) fn of_paragraphs(id: &str, texts: &[impl AsRef<str>]) -> Result<Self> {
        let mut builder = DocumentBuilder::new(id, "");
        for text in texts {
            builder.push(builder.root(), kind::PARAGRAPH, text.as_ref());
        }
        builder.finish()
    }

    /// A copy with only the root and the nodes to `keep`, each under its nearest kept ancestor. It
    /// has no spans, and no metadata but pages. Also returns the original's id for each copied node.
    pub(crate) fn pruned(&self, keep: impl Fn(&Node) -> bool) -> Result<(Document, Vec<NodeId>)> {
        let mut builder = DocumentBuilder::new(self.id(), self.node(self.root()).text());
        let mut copies = IndexMap::from([(self.root(), builder.root())]);
        for &id in self.reading_order()[1..].iter().filter(|&&id| keep(self.node(id))) {
            let parent = self
                .ancestors(id)
                .find_map(|above| copies.get(&above).copied())
                .unwrap_or(builder.root());
            copies.insert(id, builder.push(parent, self.node(id).kind(), self.node(id).text()));
        }
        for (copy, &original) in builder.graph.node_weights_mut().zip(copies.keys()) {
            let original = self.node(original);
            (copy.ix, copy.number_length) = (original.ix.clone(), original.number_length);
            original.page().into_iter().for_each(|page| copy.set_meta(PAGE_KEY, page.into()));
        }
        Ok((builder.finish()?, copies.into_keys().collect()))
    }
}

pub(super) fn no_meta() -> Map<String, Value> {
    Map::from_iter([("meta".to_owned(), Value::Null)])
}

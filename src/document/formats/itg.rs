//! The JSON form of the `intertext-graph` library, read and written without loss.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use petgraph::visit::EdgeRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Format, decode_text};
use crate::Result;
use crate::document::builder::no_meta;
use crate::document::{Document, Edge, Graph, Node};
use crate::support::{files, limits};

/// An intertextual graph as JSON: nodes, span nodes and edges.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Itg {}

impl Format for Itg {
    fn endings(&self) -> &[&str] {
        &[".json", ".itg"]
    }

    fn parse(&self, bytes: &[u8], _id: &str) -> Result<Document> {
        let text = decode_text(bytes)?;
        limits::check_json(&text)?;
        files::parse_json::<ItgFile>(&text).context("not an ITG document")?.into_document()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an object with `nodes` and `edges`")]
pub(crate) struct ItgFile {
    nodes: Vec<Node>,
    #[serde(default)]
    span_nodes: Vec<Node>,
    edges: Vec<ItgEdge>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct ItgEdge {
    src_ix: String,
    tgt_ix: String,
    etype: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl ItgFile {
    pub fn into_document(self) -> Result<Document> {
        let mut graph = Graph::default();
        let mut by_id = HashMap::new();
        let spans = self.span_nodes.into_iter().map(|node| Node { is_span: true, ..node });
        for node in self.nodes.into_iter().chain(spans) {
            ensure!(!by_id.contains_key(&node.ix), "two nodes have the id `{}`", node.ix);
            by_id.insert(node.ix.clone(), graph.add_node(node));
        }
        for (index, edge) in self.edges.into_iter().enumerate() {
            let end = |id: &String| {
                by_id
                    .get(id)
                    .copied()
                    .with_context(|| format!("`edges[{index}]` names no node: `{id}`"))
            };
            graph.add_edge(
                end(&edge.src_ix)?,
                end(&edge.tgt_ix)?,
                Edge { kind: edge.etype, rest: Some(edge.rest) },
            );
        }
        Document::new(graph, self.rest)
    }
}

impl Document {
    /// The document as ITG JSON, with every key that it was read with.
    pub fn to_itg(&self) -> Result<Value> {
        let (span_nodes, nodes) = self.graph.node_weights().cloned().partition(|node| node.is_span);
        let edges = self.graph.edge_references().map(|edge| ItgEdge {
            src_ix: self.graph[edge.source()].ix.clone(),
            tgt_ix: self.graph[edge.target()].ix.clone(),
            etype: edge.weight().kind.clone(),
            rest: edge.weight().rest.clone().unwrap_or_else(no_meta),
        });
        Ok(serde_json::to_value(ItgFile {
            nodes,
            span_nodes,
            edges: edges.collect(),
            rest: self.rest.clone(),
        })?)
    }
}

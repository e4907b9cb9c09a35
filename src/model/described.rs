//! A document's states, with what is needed to tell which node each belongs to.

use serde_json::{Value, json};
use tch::{Device, Tensor};

use super::Model;
use crate::data::input::{ModelInput, NodeSpan};
use crate::document::Document;
use crate::nn::indices;

impl Model {
    /// The tensors that `encode` writes, and the document's id with the id, type and headings of
    /// the node in each row of `nodes` and `node_spans`.
    pub(crate) fn described_states(
        &self,
        document: &Document,
        input: &ModelInput,
    ) -> (Vec<(String, Tensor)>, Value) {
        let hidden = self.encode(input).to_device(Device::Cpu);
        let spans = input.nodes.iter().flat_map(|span| [span.tokens.start, span.tokens.end]);
        let anchors = indices(input.nodes.iter().map(|span| span.anchor), Device::Cpu);
        let tensors = [
            ("input_ids", indices(input.ids.iter().copied(), Device::Cpu)),
            ("global_attention", indices(input.global_attention(), Device::Cpu)),
            ("node_spans", indices(spans, Device::Cpu).view([input.nodes.len() as i64, 2])),
            ("nodes", hidden.index_select(0, &anchors)),
            ("hidden", hidden),
        ];
        let describe = |span: &NodeSpan| {
            let (node, path) = (document.node(span.node), document.heading_path(span.node));
            json!({ "node": node.id(), "type": node.kind(), "heading_path": path })
        };
        let nodes: Value = input.nodes.iter().map(describe).collect();
        let named = tensors.map(|(name, tensor)| (name.to_owned(), tensor));
        (named.into(), json!({ "document": document.id(), "nodes": nodes }))
    }
}

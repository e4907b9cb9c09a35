//! A document's states, with what is needed to tell which node each belongs to.

use serde_json::{Value, json};
use tch::{Device, Tensor};

use super::Model;
use crate::data::input::{Inspection, ModelInput, NodeSpan, segment_rows};
use crate::document::Document;
use crate::nn::indices;

impl Model {
    /// What `inspect --json` prints, with the positions of the tokens that represent each node and
    /// each segment.
    pub(crate) fn described_input(&self, document: &Document, input: &ModelInput) -> Value {
        let mut all = Inspection { builder: self.inputs(), document, input }.to_json();
        let anchor = self.blueprint.info.frame.anchor;
        let segments = segment_rows(&input.segments);
        all["node_anchors"] = input.nodes.iter().map(|span| span.anchor).collect();
        all["segment_anchors"] =
            segments.map(|it| anchor.within(it.start as usize..it.end as usize)).collect();
        all
    }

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

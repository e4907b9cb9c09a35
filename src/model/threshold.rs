//! What a run needs of a model in order to fit the threshold of its evidence.

use serde::Deserialize;

use super::{Model, ModelSpec, best_nodes};
use crate::Result;
use crate::data::dataset::EVIDENCE;
use crate::data::input::ModelInput;
use crate::document::{Document, NodeId};
use crate::modules::head::{HeadContext, NODE_CLASSIFIER, Selection};

impl ModelSpec {
    /// How the head `evidence` selects, if it does so by a threshold that the recipe leaves open.
    pub fn open_selection(&self) -> Option<Selection> {
        let head = &self.heads.get(EVIDENCE)?.head;
        let selection = Selection::deserialize(&head.own).ok()?;
        (head.name == NODE_CLASSIFIER && selection.is_open()).then_some(selection)
    }
}

impl Model {
    /// The `count` likeliest nodes by the head `evidence`. No other head runs.
    pub(crate) fn likeliest_nodes(
        &self,
        document: &Document,
        input: &ModelInput,
        count: usize,
    ) -> Result<Vec<(NodeId, f64)>> {
        let (_no_gradients, output) = (tch::no_grad_guard(), self.output_for_heads(input)?);
        let ranked = self.with_context(document, input, output, &self.evaluation(), |context| {
            self.heads[EVIDENCE].1.predict(&HeadContext { top_evidence: Some(count), ..*context })
        })?;
        best_nodes([(EVIDENCE.to_owned(), ranked)].into(), count)
    }

    /// The settings to save.
    pub(super) fn fitted_spec(&self) -> ModelSpec {
        let mut spec = self.spec().clone();
        if let Some(threshold) = self.fitted_threshold.get() {
            spec.heads[EVIDENCE].head.own.insert("threshold".to_owned(), threshold.into());
        }
        spec
    }
}

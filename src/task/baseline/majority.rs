use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, BaselineInput, most_frequent};
use crate::Result;
use crate::data::dataset::Example;
use crate::task::prediction::{Output, OutputKind};

/// Predicts the label, set of labels, answer or summary that is most frequent in training. Ties go to the first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Majority {}

impl Baseline for Majority {
    fn gives(&self, kind: &OutputKind) -> bool {
        kind.labels().is_some()
            || matches!(kind, OutputKind::Text | OutputKind::Answers | OutputKind::Summary)
    }

    fn predict(&self, input: &BaselineInput) -> Result<Vec<Output>> {
        input.require_training()?;
        if let OutputKind::NodeLabels(_) = input.kind {
            let labelled = input.training.iter().flat_map(|target| target.node_labels());
            let certain = input.certainly(&[most_frequent(labelled.map(|&(_, class)| class))?]);
            let label_all = |example: &Example| {
                let nodes = example.document.reading_order().iter();
                Output::NodeLabels(nodes.map(|&node| (node, certain.clone())).collect())
            };
            return Ok(input.examples.iter().map(label_all).collect());
        }
        Ok(vec![input.output_for(most_frequent(input.training.iter())?)?; input.examples.len()])
    }
}

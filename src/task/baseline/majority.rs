use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, BaselineInput, most_frequent};
use crate::Result;
use crate::task::prediction::{Output, OutputKind};

/// Predicts the label or answer that is most frequent in training. Ties go to the first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Majority {}

impl Baseline for Majority {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Text | OutputKind::Answers | OutputKind::Class(_))
    }

    fn predict(&self, input: &BaselineInput) -> Result<Vec<Output>> {
        input.require_training()?;
        Ok(vec![input.output_for(most_frequent(input.training.iter())?)?; input.examples.len()])
    }
}

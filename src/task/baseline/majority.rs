use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, BaselineInput, commonest};
use crate::Result;
use crate::task::prediction::{Output, OutputKind};

/// Always the label or answer that is most frequent in training; of equals, the first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Majority {}

impl Baseline for Majority {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Text | OutputKind::Answers | OutputKind::Class(_))
    }

    fn predict(&self, input: &BaselineInput) -> Result<Vec<Output>> {
        input.require_training()?;
        Ok(vec![input.certain_of(commonest(input.training.iter())?)?; input.examples.len()])
    }
}

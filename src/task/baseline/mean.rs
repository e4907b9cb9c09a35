use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use super::{Baseline, BaselineInput};
use crate::Result;
use crate::task::prediction::{Output, OutputKind, Target};

/// Predicts the mean of the numbers in training.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Mean {}

impl Baseline for Mean {
    fn gives(&self, kind: &OutputKind) -> bool {
        *kind == OutputKind::Value
    }

    fn predict(&self, input: &BaselineInput) -> Result<Vec<Output>> {
        input.require_training()?;
        let mean = input.training.iter().filter_map(Target::value).mean();
        Ok(vec![Output::Value(mean); input.examples.len()])
    }
}

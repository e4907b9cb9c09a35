use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, Trial, commonest};
use crate::Result;
use crate::task::prediction::{Output, OutputKind};

/// Always the label or answer that is most frequent in training; of equals, the first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Majority {}

impl Baseline for Majority {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Text | OutputKind::Answers | OutputKind::Class(_))
    }

    fn predict(&self, trial: &Trial) -> Result<Vec<Output>> {
        trial.require_training()?;
        Ok(vec![trial.certain_of(commonest(trial.training.iter())?)?; trial.examples.len()])
    }
}

use std::cmp::Reverse;

use anyhow::Context;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, Trial};
use crate::Result;
use crate::prediction::{Output, OutputKind};

/// Always the label or answer that is most frequent in training; of equals, the first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Majority {}

impl Baseline for Majority {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Text | OutputKind::Class(_))
    }

    fn predict(&self, trial: &Trial) -> Result<Vec<Output>> {
        trial.require_training()?;
        let counts = trial.training.iter().counts();
        let commonest = trial
            .training
            .iter()
            .min_by_key(|target| Reverse(counts[target]))
            .context("no targets")?;
        Ok(vec![trial.certain_of(commonest)?; trial.examples.len()])
    }
}

use std::collections::HashMap;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, BaselineInput};
use crate::data::dataset::Example;
use crate::task::prediction::{Output, OutputKind, Target};
use crate::{Result, Seed};

/// Draws a label, a training answer or an evidence candidate uniformly at random.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Random {}

impl Baseline for Random {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(
            kind,
            OutputKind::Text | OutputKind::Answers | OutputKind::Class(_) | OutputKind::Nodes
        )
    }

    fn predict(&self, input: &BaselineInput) -> Result<Vec<Output>> {
        let mut rng = Seed(input.seed).rng();
        let mut candidates = HashMap::new();
        let guess = |example: &Example| match input.kind {
            OutputKind::Class(labels) => {
                input.output_for(&Target::Class(rng.random_range(0..labels.len())))
            }
            OutputKind::Nodes => Ok(Output::Nodes(
                candidates
                    .entry(Arc::as_ptr(&example.document))
                    .or_insert_with(|| input.candidates(example))
                    .choose(&mut rng)
                    .map(|&node| (node, 1.0))
                    .into_iter()
                    .collect(),
            )),
            _ => {
                input.require_training()?;
                input.output_for(&input.training[rng.random_range(0..input.training.len())])
            }
        };
        input.examples.iter().map(guess).collect()
    }
}

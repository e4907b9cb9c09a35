//! The random control: an encoder of the same shape that has learnt nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::names::{TensorNames, is_among};
use crate::Seed;
use crate::nn::{Init, Weights};

/// The value of every redrawn bias.
const BIAS: f64 = 0.01;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Randomize {
    /// The seed of the random weights, which are the same for every seed of the run.
    seed: u64,
    /// Also redraws the token embeddings, as the structure paper's code does.
    token_embeddings: bool,
    /// Gives matrices of equal shape equal values, as the structure paper's code does.
    identical_layers: bool,
}

impl Randomize {
    /// Makes every matrix Xavier-uniform and every bias constant, except those that `names` keeps.
    pub fn apply(self, weights: &mut Weights, names: &TensorNames) {
        for name in weights.names() {
            let is_kept = is_among(names.never_redrawn, &name)
                || (is_among(names.token_embeddings, &name) && !self.token_embeddings);
            if !is_kept && name.ends_with(".bias") {
                weights.derive(&name, &name, |bias| Ok(bias.full_like(BIAS)));
            } else if !is_kept && name.ends_with(".weight") {
                let seed = Seed(self.seed).derive(if self.identical_layers { "" } else { &name });
                weights.derive(&name, &name, move |matrix| {
                    let bound = (6.0 / matrix.size().iter().sum::<i64>() as f64).sqrt();
                    Ok(Init::Uniform(bound).draw(&matrix.size(), seed))
                });
            }
        }
    }
}

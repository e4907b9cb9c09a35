//! What a recipe says about training, apart from the optimizer.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::optimizer::OptimizerSettings;
use crate::component::Override;
use crate::nn::Precision;
use crate::support::wording;

/// How long a stage trains.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Schedule {
    /// The number of optimizer steps.
    #[schemars(range(min = 1))]
    pub steps: usize,
    /// Examples per optimizer step. Gradients are accumulated, so memory does not grow with the
    /// batch.
    #[serde(default = "number::<8>")]
    #[schemars(range(min = 1))]
    pub batch: usize,
    /// Short examples share a pass through the encoder up to so many tokens, by default 4,096.
    /// With 0, each has its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pack_tokens: Option<usize>,
    /// Steps over which the learning rate rises from zero.
    #[serde(default)]
    pub warmup: usize,
    /// Steps between evaluations on dev, of which the best is kept. The last step has one too.
    #[serde(default = "number::<500>")]
    #[schemars(range(min = 1))]
    pub validate_every: usize,
    /// Keys of `[optimizer]` that differ in this stage.
    #[serde(default, skip_serializing_if = "Override::is_empty")]
    pub optimizer: Override<OptimizerSettings>,
}

impl Schedule {
    pub fn pack_tokens(&self) -> usize {
        self.pack_tokens.unwrap_or(4096)
    }

    /// A description of how much `stage` reads, and its number of tokens, for samples of this mean
    /// length.
    pub fn size(&self, stage: &str, samples: usize, mean_tokens: usize) -> (String, usize) {
        let examples = self.steps.saturating_mul(self.batch);
        let (epochs, tokens) =
            (examples as f64 / samples as f64, examples.saturating_mul(mean_tokens));
        (
            format!(
                "{stage}: {self}, {epochs:.1} epochs, about {}",
                wording::count(tokens, "token")
            ),
            tokens,
        )
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} of {}",
            wording::count(self.steps, "step"),
            wording::count(self.batch, "example")
        )
    }
}

fn number<const N: usize>() -> usize {
    N
}

/// How the computation is done.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Runtime {
    /// The precision of matrix multiplications. Trained weights are always fp32.
    pub precision: Precision,
    /// Computes each layer again in the backward pass: the same result up to rounding, in far less
    /// memory.
    pub activation_checkpointing: bool,
    /// The most work, in minutes, that a killed run loses.
    #[schemars(range(min = 0))]
    pub save_minutes: f64,
}

impl Default for Runtime {
    fn default() -> Self {
        Self { precision: Precision::Fp32, activation_checkpointing: false, save_minutes: 10.0 }
    }
}

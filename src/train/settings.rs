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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub steps: Option<usize>,
    /// In place of `steps`: how often each training example is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub epochs: Option<f64>,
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
    /// Steps between evaluations on dev, of which the best is kept. The last step has one too. The
    /// default is 500, or with `epochs` one epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub validate_every: Option<usize>,
    /// Stops after this many evaluations in a row that do not beat the best.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub patience: Option<usize>,
    /// The dev metric that picks the best checkpoint, such as "accuracy". The default is the sum of
    /// all metrics, and for regression the lowest "mae".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_by: Option<String>,
    /// Whether a `node-classifier` without a `threshold` or `margin` gets the threshold that gives the
    /// best evidence F1 on dev. By default it does for your own data, and not for the papers'.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fit_threshold: Option<bool>,
    /// Keys of `[optimizer]` that differ in this stage.
    #[serde(default, skip_serializing_if = "Override::is_empty")]
    pub optimizer: Override<OptimizerSettings>,
}

impl Schedule {
    /// Writes out the default that the identities of runs hold.
    pub fn normalize(&mut self) {
        self.validate_every = self.validate_every.or(self.steps.map(|_| 500));
    }

    /// The number of steps, given that of the training samples.
    pub fn steps(&self, samples: usize) -> usize {
        let of_epochs = |epochs: f64| (epochs * samples as f64 / self.batch as f64).ceil() as usize;
        self.steps.unwrap_or_else(|| of_epochs(self.epochs.unwrap_or(1.0)))
    }

    pub fn validate_every(&self, samples: usize) -> usize {
        self.validate_every.unwrap_or(samples.div_ceil(self.batch))
    }

    pub fn pack_tokens(&self) -> usize {
        self.pack_tokens.unwrap_or(4096)
    }

    /// A description of how much `stage` reads, and its number of tokens, for samples of this mean
    /// length.
    pub fn size(&self, stage: &str, samples: usize, mean_tokens: usize) -> (String, usize) {
        let steps = self.steps(samples);
        let examples = steps.saturating_mul(self.batch);
        let (epochs, tokens) =
            (examples as f64 / samples as f64, examples.saturating_mul(mean_tokens));
        (
            format!(
                "{stage}: {} of {}, {epochs:.1} epochs, about {}",
                wording::count(steps, "step"),
                wording::count(self.batch, "example"),
                wording::count(tokens, "token")
            ),
            tokens,
        )
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let batch = wording::count(self.batch, "example");
        match (self.steps, self.epochs.unwrap_or(1.0)) {
            (Some(steps), _) => write!(formatter, "{} of {batch}", wording::count(steps, "step")),
            (None, 1.0) => write!(formatter, "1 epoch in steps of {batch}"),
            (None, epochs) => write!(formatter, "{epochs} epochs in steps of {batch}"),
        }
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

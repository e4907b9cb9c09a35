//! Which weights of a pretrained model train, and a model of which none do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::network::{Backbone, Decoding, EncoderInput, EncoderOutput, Prompt};
use crate::Result;
use crate::nn::Pass;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Learns {
    /// Every weight trains.
    #[default]
    All,
    /// The pretrained weights are frozen. Low-rank adapters train as `[lora]` says, and so do
    /// `emb` tables and new tokens.
    Lora,
    /// The pretrained model, with any decoder, is frozen and has no dropout. A run encodes each
    /// input once and caches its states.
    Nothing,
}

/// Runs a backbone without dropout. Gradients still pass through its decoder to graph modules.
pub(crate) struct WithoutDropout(pub Box<dyn Backbone>);

impl Backbone for WithoutDropout {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> EncoderOutput {
        self.0.encode(input, &pass.for_frozen_layers())
    }

    fn target_logits(&self, prompt: &Prompt, ids: &Tensor, pass: &Pass) -> Result<Tensor> {
        self.0.target_logits(prompt, ids, &pass.for_frozen_layers())
    }

    fn decoder_states(&self, prompt: &Prompt, ids: &Tensor, pass: &Pass) -> Result<Tensor> {
        self.0.decoder_states(prompt, ids, &pass.for_frozen_layers())
    }

    fn start<'a>(&'a self, prompt: &'a Prompt, pass: &'a Pass) -> Result<Box<dyn Decoding + 'a>> {
        self.0.start(prompt, pass)
    }
}

//! What LED's encoder and decoder have in common.

use tch::{Kind, Tensor};

use super::config::Config;
use crate::Result;
use crate::nn::attention::Attention;
use crate::nn::{Activation, Epilogue, LayerNorm, Linear, Pass, Scope, embed, embed_tokens};

/// PyTorch's default, which LED and BART have no setting for.
const NORM_EPSILON: f64 = 1e-5;

pub(super) fn attention(config: &Config, heads: i64) -> Attention {
    Attention {
        heads,
        scale: ((config.d_model / heads) as f64).powf(-0.5),
        dropout: config.attention_dropout,
    }
}

/// A linear layer from `hidden` to `hidden`, as all of LED's attention projections are.
pub(super) fn projection(scope: &Scope, name: &str, config: &Config) -> Result<Linear> {
    Linear::load(&scope.at(name), config.d_model, config.d_model, true)
}

/// LayerDrop: in training, returns the layer's `input` instead of its `output` with probability
/// `rate`.
pub(super) fn layer_drop(input: &Tensor, output: Tensor, rate: f64, pass: &Pass) -> Tensor {
    if rate == 0.0 {
        return output;
    }
    let draw = pass.dropout(&Tensor::ones([1], (Kind::Float, output.device())), rate);
    output.where_self(&draw.ne(0.0), input)
}

pub(super) struct Embeddings {
    tokens: Tensor,
    positions: Tensor,
    norm: LayerNorm,
    dropout: f64,
}

impl Embeddings {
    pub fn load(scope: &Scope, config: &Config, shared: &Tensor, positions: i64) -> Result<Self> {
        Ok(Self {
            tokens: shared.shallow_clone(),
            positions: scope.load("embed_positions.weight", &[positions, config.d_model])?,
            norm: LayerNorm::load(&scope.at("layernorm_embedding"), config.d_model, NORM_EPSILON)?,
            dropout: config.dropout,
        })
    }

    pub fn look_up(&self, ids: &Tensor, positions: &Tensor) -> Tensor {
        embed_tokens(&self.tokens, ids) + embed(&self.positions, positions)
    }

    pub fn normalise(&self, embeddings: &Tensor, pass: &Pass) -> Tensor {
        pass.dropout(&self.norm.forward(embeddings), self.dropout)
    }
}

/// Adds a sublayer's output to its input, then normalises.
pub(super) struct Residual {
    norm: LayerNorm,
    dropout: f64,
}

impl Residual {
    pub fn load(scope: &Scope, name: &str, config: &Config) -> Result<Self> {
        Ok(Self {
            norm: LayerNorm::load(&scope.at(name), config.d_model, NORM_EPSILON)?,
            dropout: config.dropout,
        })
    }

    /// What follows the last linear layer of the sublayer that read `input`.
    pub fn around<'a>(&'a self, input: &'a Tensor) -> Epilogue<'a> {
        Epilogue { norm: Some(&self.norm), ..Epilogue::added_to(input, self.dropout) }
    }
}

pub(super) struct FeedForward {
    widen: Linear,
    narrow: Linear,
    activation: Activation,
    dropout: f64,
    residual: Residual,
}

impl FeedForward {
    pub fn load(scope: &Scope, config: &Config, width: i64) -> Result<Self> {
        Ok(Self {
            widen: Linear::load(&scope.at("fc1"), config.d_model, width, true)?,
            narrow: Linear::load(&scope.at("fc2"), width, config.d_model, true)?,
            activation: config.activation_function,
            dropout: config.activation_dropout,
            residual: Residual::load(scope, "final_layer_norm", config)?,
        })
    }

    pub fn forward(&self, states: &Tensor, pass: &Pass) -> Tensor {
        let then = Epilogue { dropout: self.dropout, ..Epilogue::activated(self.activation) };
        let wide = self.widen.forward_then(states, then, pass);
        self.narrow.forward_then(&wide, self.residual.around(states), pass)
    }
}

//! Linear maps, norms and activations under PyTorch's parameter names.

use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::{Init, Pass, Scope, product};
use crate::Result;

/// `x Wᵀ + b`, computed in the pass's precision.
pub struct Linear {
    /// `[outputs, inputs]`
    pub(crate) weight: Tensor,
    pub(crate) bias: Option<Tensor>,
}

impl Linear {
    /// A layer that the checkpoint must hold.
    pub fn load(scope: &Scope, inputs: i64, outputs: i64, has_bias: bool) -> Result<Self> {
        let weight = scope.load("weight", &[outputs, inputs])?;
        Ok(Self { weight, bias: has_bias.then(|| scope.load("bias", &[outputs])).transpose()? })
    }

    /// A layer with a bias that a pretrained checkpoint lacks, drawn as PyTorch draws it.
    pub fn new(scope: &Scope, inputs: i64, outputs: i64) -> Result<Self> {
        let init = Init::Uniform(1.0 / (inputs as f64).sqrt());
        let weight = scope.load_or_init("weight", &[outputs, inputs], init)?;
        Ok(Self { weight, bias: Some(scope.load_or_init("bias", &[outputs], init)?) })
    }

    /// `[..., inputs]` to `[..., outputs]`.
    pub fn forward(&self, input: &Tensor, pass: &Pass) -> Tensor {
        let bias = self.bias.as_ref().map(|bias| pass.cast_weight(bias));
        product::linear(&pass.cast(input), &pass.cast_weight(&self.weight), bias.as_ref())
    }
}

pub(crate) struct LayerNorm {
    weight: Tensor,
    bias: Tensor,
}

impl LayerNorm {
    pub fn load(scope: &Scope, hidden: i64) -> Result<Self> {
        Ok(Self { weight: scope.load("weight", &[hidden])?, bias: scope.load("bias", &[hidden])? })
    }

    pub fn forward(&self, input: &Tensor) -> Tensor {
        input.to_kind(Kind::Float).layer_norm(
            self.weight.size(),
            Some(&self.weight),
            Some(&self.bias),
            1e-5,
            false,
        )
    }
}

/// Named as in transformers' configurations.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Activation {
    Relu,
    #[serde(alias = "gelu_python")]
    Gelu,
    /// GELU in its tanh form.
    #[serde(alias = "gelu_pytorch_tanh", alias = "gelu_python_tanh")]
    #[serde(alias = "gelu_fast", alias = "gelu_accurate")]
    GeluNew,
    #[serde(alias = "swish")]
    Silu,
}

impl Activation {
    pub fn apply(self, input: &Tensor) -> Tensor {
        match self {
            Self::Relu => input.relu(),
            Self::Gelu => input.gelu("none"),
            Self::GeluNew => input.gelu("tanh"),
            Self::Silu => input.silu(),
        }
    }
}

/// Rows of `table`. Unlike indexing, its backward pass gives the same bits in every run.
pub(crate) fn embed(table: &Tensor, ids: &Tensor) -> Tensor {
    Tensor::embedding(table, ids, -1, false, false)
}

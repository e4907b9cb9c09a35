//! Linear maps and activations under PyTorch's parameter names.

use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::{Adapter, Init, Pass, Scope, matmul};
use crate::Result;

/// `x Wᵀ + b`, computed in the pass's precision. It applies the parameter policy of its scope.
pub struct Linear {
    /// `[outputs, inputs]`
    weight: Tensor,
    bias: Option<Tensor>,
    adapter: Option<Box<LowRank>>,
}

/// The update that LoRA trains, with its tensors under PEFT's names.
struct LowRank {
    down: Linear,
    up: Linear,
    scale: f64,
    dropout: f64,
}

impl Linear {
    /// A pretrained layer, which the checkpoint must hold.
    pub fn load(scope: &Scope, inputs: i64, outputs: i64, has_bias: bool) -> Result<Self> {
        let weight = scope.load_matrix("weight", &[outputs, inputs])?;
        let bias = has_bias.then(|| scope.load("bias", &[outputs])).transpose()?;
        let adapter = scope.adapter().map(|&Adapter { rank, alpha, dropout, .. }| -> Result<_> {
            // `up` starts at zero, so that training starts from the pretrained function.
            let down = Self::without_bias(&scope.at("lora_A"), inputs, rank, Init::linear(inputs))?;
            let up = Self::without_bias(&scope.at("lora_B"), rank, outputs, Init::Constant(0.0))?;
            Ok(Box::new(LowRank { down, up, scale: alpha / rank as f64, dropout }))
        });
        Ok(Self { weight, bias, adapter: adapter.transpose()? })
    }

    /// A layer with a bias that a pretrained checkpoint lacks, initialised as in PyTorch.
    pub fn new(scope: &Scope, inputs: i64, outputs: i64) -> Result<Self> {
        let init = Init::linear(inputs);
        let layer = Self::without_bias(scope, inputs, outputs, init)?;
        Ok(Self { bias: Some(scope.load_or_init("bias", &[outputs], init)?), ..layer })
    }

    /// A layer without a bias that a pretrained checkpoint lacks.
    pub fn without_bias(scope: &Scope, inputs: i64, outputs: i64, init: Init) -> Result<Self> {
        let weight = scope.load_or_init("weight", &[outputs, inputs], init)?;
        Ok(Self { weight, bias: None, adapter: None })
    }

    /// A layer on tensors that are already loaded, such as an output layer that shares the token
    /// embeddings `[outputs, inputs]`. It takes no adapter.
    pub fn tied(weight: Tensor, bias: Option<Tensor>) -> Self {
        Self { weight, bias, adapter: None }
    }

    /// `[..., inputs]` to `[..., outputs]`.
    pub fn forward(&self, input: &Tensor, pass: &Pass) -> Tensor {
        let bias = self.bias.as_ref().map(|bias| pass.cast_weight(bias));
        let output =
            matmul::linear(&pass.cast(input), &pass.cast_weight(&self.weight), bias.as_ref());
        let Some(adapter) = &self.adapter else { return output };
        let low_rank = adapter.down.forward(&pass.dropout(input, adapter.dropout), pass);
        output + adapter.up.forward(&low_rank, pass) * adapter.scale
    }

    /// The matrix `[outputs, inputs]` and the bias, if they are all that the layer applies.
    pub(super) fn unadapted(&self) -> Option<(&Tensor, Option<&Tensor>)> {
        self.adapter.is_none().then_some((&self.weight, self.bias.as_ref()))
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

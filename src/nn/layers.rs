//! Linear maps and activations under PyTorch's parameter names.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::adapter::{LowRank, Remake};
use super::cpu::{self, Format, Kernels, Packed};
use super::{Init, LayerNorm, Pass, Scope, matmul, shim};
use crate::Result;

/// `x Wᵀ + b`, computed in the pass's precision. A pretrained one is frozen or gets LoRA as the
/// recipe says.
pub struct Linear {
    /// `[outputs, inputs]`
    pub(super) weight: Tensor,
    pub(super) bias: Option<Tensor>,
    adapter: Option<LowRank>,
    /// Only pretrained layers are quantised, since the others were trained in floats.
    is_pretrained: bool,
    packed: RefCell<Option<(PackedFrom, Packed)>>,
}

/// The format of packed weights, and the versions of the matrix and the bias that they hold.
type PackedFrom = (Format, i64, Option<i64>);

/// What follows a linear layer, in the order of the fields. A CPU fuses it into the multiplication.
#[derive(Clone, Copy, Default)]
pub(crate) struct Epilogue<'a> {
    pub activation: Option<Activation>,
    /// Multiplies the values, as the other half of a gated unit does.
    pub factor: Option<&'a Tensor>,
    pub dropout: f64,
    /// Is added, and makes the result fp32.
    pub residual: Option<&'a Tensor>,
    pub norm: Option<&'a LayerNorm>,
    /// Makes the result fp32.
    pub gives_logits: bool,
}

impl<'a> Epilogue<'a> {
    pub fn activated(activation: Activation) -> Self {
        Self { activation: Some(activation), ..Self::default() }
    }

    pub fn added_to(residual: &'a Tensor, dropout: f64) -> Self {
        Self { residual: Some(residual), dropout, ..Self::default() }
    }

    /// For the CPU's kernel, which runs only where nothing is dropped.
    fn fused(self) -> cpu::Finish<'a> {
        let activation = match self.activation {
            None => cpu::abi::Activation::None,
            Some(Activation::Relu) => cpu::abi::Activation::Relu,
            Some(Activation::Gelu) => cpu::abi::Activation::Gelu,
            Some(Activation::GeluNew) => cpu::abi::Activation::GeluTanh,
            Some(Activation::Silu) => cpu::abi::Activation::Silu,
        };
        let norm = self.norm.map(LayerNorm::weights);
        cpu::Finish { activation, factor: self.factor, residual: self.residual, norm }
    }
}

impl Linear {
    /// A pretrained layer, which the checkpoint must hold.
    pub fn load(scope: &Scope, inputs: i64, outputs: i64, has_bias: bool) -> Result<Self> {
        let weight = scope.load_matrix("weight", &[outputs, inputs])?;
        let bias = has_bias.then(|| scope.load("bias", &[outputs])).transpose()?;
        let load = |name: &str, shape: &[i64], init| scope.load_or_init(name, shape, init);
        let adapter = scope.adapter().map(|it| LowRank::new(it, [inputs, outputs], load));
        Ok(Self { adapter: adapter.transpose()?, ..Self::tied(weight, bias) })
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
        Ok(Self { is_pretrained: false, ..Self::tied(weight, None) })
    }

    /// A layer on tensors that are already loaded, such as an output layer that shares the token
    /// embeddings `[outputs, inputs]`. It takes no adapter.
    pub fn tied(weight: Tensor, bias: Option<Tensor>) -> Self {
        Self { weight, bias, adapter: None, is_pretrained: true, packed: RefCell::default() }
    }

    /// `[..., inputs]` to `[..., outputs]`.
    pub fn forward(&self, input: &Tensor, pass: &Pass) -> Tensor {
        self.forward_then(input, Epilogue::default(), pass)
    }

    /// [`Self::forward`] with an fp32 result.
    pub(crate) fn logits(&self, input: &Tensor, pass: &Pass) -> Tensor {
        self.forward_then(input, Epilogue { gives_logits: true, ..Epilogue::default() }, pass)
    }

    pub(crate) fn forward_then(&self, input: &Tensor, then: Epilogue, pass: &Pass) -> Tensor {
        self.apply(input, None, then, pass)
    }

    /// [`Self::forward_then`] of a gated unit, `activation(gate(input)) * factor(input)`. With frozen
    /// layers, the backward pass keeps two wide states in place of four.
    pub(crate) fn forward_gated(
        &self,
        input: &Tensor,
        ([gate, factor], activation): (&[Linear; 2], Activation),
        then: Epilogue,
        pass: &Pass,
    ) -> Tensor {
        let factor = factor.forward(input, pass);
        if !shim::records_gradients() {
            let gating = Epilogue { factor: Some(&factor), ..Epilogue::activated(activation) };
            return self.forward_then(&gate.forward_then(input, gating, pass), then, pass);
        }
        let gate = gate.forward(input, pass);
        let kept = || (gate.detach(), factor.detach());
        let (for_remake, for_backward) = (kept(), kept());
        let remake = move || activation.apply(&for_remake.0).g_mul_(&for_remake.1);
        let backward = move |grad: &Tensor| {
            let (gate, factor) = &for_backward;
            vec![activation.backward(&(grad * factor), gate), activation.apply(gate).g_mul_(grad)]
        };
        let forward = || activation.apply(&gate) * &factor;
        let wide = shim::with_backward(&[&gate, &factor], forward, backward);
        self.apply(&wide, Some(Box::new(move || remake().flatten(0, -2))), then, pass)
    }

    fn apply(&self, input: &Tensor, remake: Option<Remake>, then: Epilogue, pass: &Pass) -> Tensor {
        let is_fp32 = then.gives_logits || then.residual.is_some() || then.norm.is_some();
        let kind = if is_fp32 { Kind::Float } else { pass.kind() };
        let mut values = match &self.adapter {
            None => match self.fused(input, then, kind, pass) {
                Some(output) => return output,
                None => self.product(input, pass),
            },
            Some(adapter) => {
                let mut shape = input.size();
                let rows = pass.cast(&input.reshape([-1, shape.pop().unwrap_or(1)]));
                let fused = self.fused(&rows, Epilogue::default(), pass.kind(), pass);
                let mut output = fused.unwrap_or_else(|| self.product(&rows, pass));
                adapter.add(&mut output, &rows, remake, pass);
                shape.push(self.weight.size()[0]);
                output.view(&shape[..])
            }
        };
        if let Some(activation) = then.activation {
            values = activation.apply(&values);
        }
        if let Some(factor) = then.factor {
            // Not in place: the backward pass needs both factors.
            values = values.g_mul(factor);
        }
        if then.dropout > 0.0 {
            values = pass.dropout(&values, then.dropout);
        }
        if let Some(residual) = then.residual {
            values = residual + values;
        }
        then.norm.map_or_else(|| values.to_kind(kind), |norm| norm.forward(&values))
    }

    /// The layer without its adapter on the CPU's kernels, if the pass can use them.
    fn fused(&self, input: &Tensor, then: Epilogue, kind: Kind, pass: &Pass) -> Option<Tensor> {
        if pass.is_training() {
            self.packed.take();
        }
        let can_fuse = matches!(input.kind(), Kind::Float | Kind::BFloat16);
        let (kernels, format) = pass.fused(input.device()).filter(|_| can_fuse)?;
        let format = if self.is_pretrained { format } else { cpu::format_for(pass.kind()) };
        let then = then.fused();
        Some(self.with_packed(kernels, format, |it| it.apply(kernels, input, &then, kind)))
    }

    /// Packs the weights, unless they are packed and have not changed since.
    fn with_packed<T>(&self, kernels: &Kernels, format: Format, work: impl Fn(&Packed) -> T) -> T {
        let from = (format, shim::version(&self.weight), self.bias.as_ref().map(shim::version));
        let mut packed = self.packed.borrow_mut();
        packed.take_if(|(known, _)| *known != from);
        let pack = || {
            let packed = Packed::new(kernels, &self.weight, self.bias.as_ref(), format);
            shim::release_pages(&self.weight);
            (from, packed)
        };
        work(&packed.get_or_insert_with(pack).1)
    }

    fn product(&self, input: &Tensor, pass: &Pass) -> Tensor {
        let bias = self.bias.as_ref().map(|bias| pass.cast_weight(bias));
        let learns = [&self.weight].into_iter().chain(&bias).any(Tensor::requires_grad);
        if !learns && input.requires_grad() {
            return matmul::frozen(&pass.cast(input), &self.weight, bias.as_ref());
        }
        matmul::linear(&pass.cast(input), &pass.cast_weight(&self.weight), bias.as_ref())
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

    /// The gradient of `input`, given that of the output.
    fn backward(self, grad: &Tensor, input: &Tensor) -> Tensor {
        match self {
            Self::Relu => grad * input.gt(0),
            Self::Gelu => input.gelu_backward(grad, "none"),
            Self::GeluNew => input.gelu_backward(grad, "tanh"),
            Self::Silu => input.silu_backward(grad),
        }
    }
}

/// Rows of `table`. Unlike indexing, its backward pass gives the same bits in every run.
pub(crate) fn embed(table: &Tensor, ids: &Tensor) -> Tensor {
    Tensor::embedding(table, ids, -1, false, false)
}

/// fp32 rows of a table of tokens, which may be frozen in bf16.
pub(crate) fn embed_tokens(table: &Tensor, ids: &Tensor) -> Tensor {
    embed(table, ids).to_kind(Kind::Float)
}

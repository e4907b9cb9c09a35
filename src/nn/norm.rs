//! Normalisation layers under PyTorch's parameter names. They compute in fp32 at any precision.

use tch::{Kind, Tensor};

use super::cpu::{self, NormWeights};
use super::{Init, Pass, Scope, shim};
use crate::Result;

/// Layer normalisation over the last axis.
pub struct LayerNorm {
    weight: Tensor,
    bias: Tensor,
    epsilon: f64,
}

impl LayerNorm {
    /// A pretrained norm, which adds `epsilon` to the variance.
    pub fn load(scope: &Scope, hidden: i64, epsilon: f64) -> Result<Self> {
        let (weight, bias) = (scope.load("weight", &[hidden])?, scope.load("bias", &[hidden])?);
        Ok(Self { weight, bias, epsilon })
    }

    /// [`Self::load`] for a norm that has no bias.
    pub fn without_bias(scope: &Scope, hidden: i64, epsilon: f64) -> Result<Self> {
        let weight = scope.load("weight", &[hidden])?;
        Ok(Self { bias: weight.zeros_like(), weight, epsilon })
    }

    /// `[..., hidden]` to the same shape.
    pub fn forward(&self, input: &Tensor) -> Tensor {
        let Self { weight, bias, epsilon } = self;
        let input = input.to_kind(Kind::Float);
        input.layer_norm(weight.size(), Some(weight), Some(bias), *epsilon, false)
    }

    /// [`Self::forward`], cast for the linear layers that read it.
    pub(crate) fn operand(&self, input: &Tensor, pass: &Pass) -> Tensor {
        match pass.fused(input.device()) {
            Some((kernels, _)) => kernels.normalise(input, self.weights(), pass.kind()),
            None => pass.cast(&self.forward(input)),
        }
    }

    pub(super) fn weights(&self) -> NormWeights<'_> {
        NormWeights { weight: &self.weight, bias: Some(&self.bias), epsilon: self.epsilon }
    }
}

/// Scales the last axis to a root mean square of 1, and then by a learned weight.
pub struct RmsNorm {
    weight: Tensor,
    epsilon: f64,
}

impl RmsNorm {
    /// A pretrained norm, which adds `epsilon` to the mean square.
    pub fn load(scope: &Scope, hidden: i64, epsilon: f64) -> Result<Self> {
        Ok(Self { weight: scope.load("weight", &[hidden])?, epsilon })
    }

    /// A norm that a pretrained checkpoint lacks. Its weight starts at 1.
    pub fn new(scope: &Scope, hidden: i64, epsilon: f64) -> Result<Self> {
        Ok(Self { weight: scope.load_or_init("weight", &[hidden], Init::Constant(1.0))?, epsilon })
    }

    /// `[..., hidden]` to the same shape.
    pub fn forward(&self, input: &Tensor) -> Tensor {
        input.to_kind(Kind::Float).rms_norm(self.weight.size(), Some(&self.weight), self.epsilon)
    }

    /// [`Self::forward`], cast for the linear layers that read it.
    pub(crate) fn operand(&self, input: &Tensor, pass: &Pass) -> Tensor {
        let weights = NormWeights { weight: &self.weight, bias: None, epsilon: self.epsilon };
        let Some(kernels) = cpu::kernels(input.device()) else {
            return pass.cast(&self.forward(input));
        };
        if self.weight.requires_grad() && pass.fused(input.device()).is_none() {
            return pass.cast(&self.forward(input));
        }
        // On a CPU, libtorch composes this norm and its gradient of twice as many passes.
        let (kept, weight, epsilon) = (input.detach(), self.weight.detach(), self.epsilon);
        let backward = move |grad: &Tensor| {
            let (input, mut scaled) = (kept.to_kind(Kind::Float), grad * &weight);
            let width = weight.size()[0];
            let mean_square = input.norm_scalaropt_dim(2, [-1], true).square() / width + epsilon;
            let along = (&scaled * &input).mean_dim(-1, true, None) / &mean_square;
            vec![scaled.addcmul_(&input, &-along).g_mul_(&mean_square.rsqrt())]
        };
        shim::with_backward(&[input], || kernels.normalise(input, weights, pass.kind()), backward)
    }
}

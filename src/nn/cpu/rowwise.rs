//! Calls of the kernels for norms and dropout.

use tch::{Device, Kind, Tensor};

use super::abi::{self, Dropout, DropoutCall, Kernels, NormCall, Table, floats};

/// A norm for a fused kernel. Without a bias it is a root-mean-square norm.
#[derive(Clone, Copy)]
pub(in crate::nn) struct NormWeights<'a> {
    pub weight: &'a Tensor,
    pub bias: Option<&'a Tensor>,
    pub epsilon: f64,
}

impl abi::Norm {
    /// `norm` for rows of `width` values.
    pub(super) fn of(norm: Option<NormWeights>, width: i64) -> Self {
        let (weight, bias) = (norm.map(|norm| norm.weight), norm.and_then(|norm| norm.bias));
        assert!(weight.iter().chain(&bias).all(|vector| vector.numel() as i64 == width));
        let epsilon = norm.map_or(0.0, |norm| norm.epsilon as f32);
        Self { weight: floats(weight), bias: floats(bias), epsilon }
    }
}

impl Kernels {
    /// `input` `[..., width]` under `norm`, as a tensor of `kind`. It has no gradient.
    pub(in crate::nn) fn normalise(&self, input: &Tensor, norm: NormWeights, kind: Kind) -> Tensor {
        let (input, shape) = (input.contiguous(), input.size());
        let (width, result) = (shape[shape.len() - 1], Tensor::empty(&shape, (kind, Device::Cpu)));
        let call = NormCall {
            input: Table::of(&input, width),
            output: Table::of(&result, width),
            norm: abi::Norm::of(Some(norm), width),
            rows: input.numel() as i64 / width,
            width,
        };
        // SAFETY: both tables have the same shape, and the norm has their width.
        unsafe { super::run(self.norm, &call) };
        result
    }

    /// `values` under the mask of `draw`. It has no gradient.
    pub(in crate::nn) fn drop_out(&self, values: &Tensor, draw: Dropout) -> Tensor {
        let input = values.contiguous();
        let result = Tensor::empty(input.size(), (input.kind(), Device::Cpu));
        let call = DropoutCall {
            input: Table::of(&input, 0),
            output: Table::of(&result, 0),
            dropout: draw,
            count: input.numel() as i64,
        };
        // SAFETY: both tables have `count` values.
        unsafe { super::run(self.dropout, &call) };
        result
    }
}

//! A linear layer's weights in the layout of the micro-kernels, for passes without gradients.

use tch::{Device, Kind, Tensor};

use super::abi::{self, Format, Kernels, LinearCall, PackCall, Table, floats};
use super::rowwise::NormWeights;

/// `PANEL` of `linear.h`, to which both axes are padded.
const PANEL: usize = 64;

/// What follows the multiplication, in the order of the fields.
pub(in crate::nn) struct Finish<'a> {
    pub activation: abi::Activation,
    pub factor: Option<&'a Tensor>,
    pub residual: Option<&'a Tensor>,
    pub norm: Option<NormWeights<'a>>,
}

pub(in crate::nn) struct Packed {
    panels: Tensor,
    /// `[3, padded outputs]`: the bias, and for int8 each row's scale and sum.
    vectors: Tensor,
    inputs: i64,
    outputs: i64,
    format: Format,
}

impl Packed {
    /// `weight` is `[outputs, inputs]`.
    pub fn new(kernels: &Kernels, weight: &Tensor, bias: Option<&Tensor>, format: Format) -> Self {
        let (weight, (outputs, inputs)) = (weight.contiguous(), weight.size2().expect("a matrix"));
        let padded = [outputs, inputs].map(|size| (size as usize).next_multiple_of(PANEL) as i64);
        let kind = match format {
            Format::Fp32 => weight.kind(),
            Format::Bf16 => Kind::BFloat16,
            Format::Int8 => Kind::Int8,
        };
        let vectors = Tensor::zeros([3, padded[0]], (Kind::Float, Device::Cpu));
        bias.inspect(|bias| vectors.get(0).narrow(0, 0, outputs).copy_(&bias.detach()));
        let panels = Tensor::empty(padded, (kind, Device::Cpu));
        let packed = Self { panels, vectors, inputs, outputs, format };
        let call = PackCall { weight: Table::of(&weight, inputs), packed: packed.pointers() };
        // SAFETY: the panels and vectors have the padded sizes of `weight`.
        unsafe { super::run(kernels.pack, &call) };
        packed
    }

    fn pointers(&self) -> abi::Packed {
        let Self { inputs, outputs, format, .. } = *self;
        let (bias, width) = (floats(Some(&self.vectors)), self.vectors.numel() / 3);
        let [scales, sums] = [1, 2].map(|row| bias.wrapping_add(row * width));
        let (panels, has_vnni) = (self.panels.data_ptr(), super::multiplies(Format::Int8));
        let is_narrow = format == Format::Fp32 && self.panels.kind() == Kind::BFloat16;
        abi::Packed { panels, bias, scales, sums, inputs, outputs, format, has_vnni, is_narrow }
    }

    /// From `[..., inputs]` to `[..., outputs]` of `kind`.
    pub fn apply(&self, kernels: &Kernels, input: &Tensor, then: &Finish, kind: Kind) -> Tensor {
        let (input, mut shape) = (input.contiguous(), input.size());
        let width = shape.last_mut().map(|last| std::mem::replace(last, self.outputs));
        assert_eq!(width, Some(self.inputs), "the width of a linear layer's input");
        let result = Tensor::empty(&shape, (kind, Device::Cpu));
        let operands = [then.factor, then.residual]
            .map(|operand| operand.map(|operand| operand.expand(&shape, false).contiguous()));
        let [factor, residual] = operands
            .each_ref()
            .map(|operand| operand.as_ref().map_or(Table::NONE, |it| Table::of(it, self.outputs)));
        let call = LinearCall {
            input: Table::of(&input, self.inputs),
            factor,
            residual,
            output: Table::of(&result, self.outputs),
            packed: self.pointers(),
            norm: abi::Norm::of(then.norm, self.outputs),
            rows: shape[..shape.len() - 1].iter().product(),
            activation: then.activation,
        };
        if call.rows > 0 {
            // SAFETY: every table has `rows` rows of its stated width.
            unsafe { super::run(kernels.linear, &call) };
        }
        result
    }
}

//! Dense attention on CUDA's fused kernels.
//!
//! The kernels are called by name. libtorch's own choice falls back to storing all scores without a
//! word, and may take cuDNN, which plans anew for each document's shape. It may also choose another
//! kernel, with other dropout, when a layer is computed again.

use itertools::Itertools;
use tch::{Device, Kind, Tensor};

use super::cuda;
use super::dropout::Dropout;
use super::shim::{self, Flash};

/// The kernels load this many values at once, so heads and the rows of a bias are padded to it.
const ALIGNMENT: i64 = 8;
/// The widest head for which flash attention trains on every GPU that has it.
const WIDEST_FLASH_HEAD: i64 = 192;
/// CUDA's limit on the second and third axis of a grid, which hold a kernel's batch.
pub(super) const LARGEST_BATCH: i64 = 65_535;
/// The memory-efficient kernel numbers its scores in 32 bits. Past that, its backward pass drops
/// other scores than its forward pass did.
const MOST_SCORES: i64 = i32::MAX as i64;

pub(super) fn has_flash(device: Device, kind: Kind, head_size: i64) -> bool {
    kind == Kind::BFloat16 && head_size <= WIDEST_FLASH_HEAD && cuda::has_bf16(device)
}

/// Pads the last axis with zeros to a multiple of [`ALIGNMENT`].
pub(super) fn aligned(tensor: &Tensor) -> Tensor {
    match -tensor.size()[tensor.dim() - 1] % ALIGNMENT {
        0 => tensor.shallow_clone(),
        negative => tensor.constant_pad_nd([0, ALIGNMENT + negative]),
    }
}

/// Undoes [`aligned`].
pub(super) fn unpadded(tensor: Tensor, width: i64) -> Tensor {
    if width % ALIGNMENT == 0 { tensor } else { tensor.narrow(-1, 0, width) }
}

/// Shapes are those of [`super::attention::Attention::mix`].
pub(super) fn attend(
    operands: [&Tensor; 3],
    bias: Option<&Tensor>,
    scale: f64,
    draw: Option<Dropout>,
) -> Tensor {
    let (device, kind, head_size) =
        (operands[0].device(), operands[0].kind(), operands[0].size()[3]);
    // Before Ampere, the fused kernels have fp32 but no bf16.
    let kernel_kind = if cuda::has_bf16(device) { kind } else { Kind::Float };
    let operands = operands.map(|operand| aligned(&operand.to_kind(kernel_kind)));
    let dropout = draw.map_or(0.0, |draw| draw.rate);

    let kernel = |[queries, keys, values]: [&Tensor; 3], bias: Option<&Tensor>| {
        if bias.is_none() && has_flash(device, kind, head_size) {
            let [most_queries, most_keys] = [queries, keys].map(|operand| operand.size()[2]);
            let settings = Flash { most_queries, most_keys, radius: -1, dropout, scale };
            let operands = [queries, keys, values].map(|operand| operand.transpose(1, 2));
            let [output, ..] = shim::flash_attention(operands.each_ref(), None, settings);
            return output.transpose(1, 2);
        }
        let learns = [queries, keys, values].into_iter().chain(bias).any(Tensor::requires_grad);
        Tensor::internal_scaled_dot_product_efficient_attention(
            queries, keys, values, bias, learns, dropout, false, scale,
        )
        .0
    };
    let bias = bias.map(|bias| {
        let rows = unpadded(aligned(&bias.to_kind(kernel_kind)).contiguous(), bias.size()[3]);
        rows.expand([operands[0].size()[0], operands[0].size()[1], -1, -1], false)
    });
    let output = Dropout::on_gpu(draw, device, || {
        in_pieces(operands.each_ref(), bias.as_ref(), MOST_SCORES, &kernel)
    });
    unpadded(output, head_size).to_kind(kind)
}

/// [`attend`] in which no query sees a later key, on any device.
pub(super) fn attend_causally(operands: [&Tensor; 3], scale: f64) -> Tensor {
    let (device, kind, head_size) =
        (operands[0].device(), operands[0].kind(), operands[0].size()[3]);
    if !device.is_cuda() {
        let [queries, keys, values] = operands;
        return Tensor::scaled_dot_product_attention(
            queries,
            keys,
            values,
            None::<&Tensor>,
            0.0,
            true,
            scale,
            false,
        );
    }
    let kernel_kind = if cuda::has_bf16(device) { kind } else { Kind::Float };
    let [queries, keys, values] = &operands.map(|it| aligned(&it.to_kind(kernel_kind)));
    let learns = operands.into_iter().any(Tensor::requires_grad);
    let (output, ..) = Tensor::internal_scaled_dot_product_efficient_attention(
        queries,
        keys,
        values,
        None::<&Tensor>,
        learns,
        0.0,
        true,
        scale,
    );
    unpadded(output, head_size).to_kind(kind)
}

/// Calls `kernel` with at most [`LARGEST_BATCH`] items and `most_scores` scores at a time. The
/// batch is divided first, and then the queries. `bias` has the full shape of the scores.
fn in_pieces(
    [queries, keys, values]: [&Tensor; 3],
    bias: Option<&Tensor>,
    most_scores: i64,
    kernel: &impl Fn([&Tensor; 3], Option<&Tensor>) -> Tensor,
) -> Tensor {
    let [batch, heads, rows] = [0, 1, 2].map(|axis| queries.size()[axis]);
    let per_row = heads * keys.size()[2];
    let (axis, size) = match batch {
        1 => (2, (most_scores / per_row).max(1)),
        _ => (0, (most_scores / (rows * per_row)).clamp(1, LARGEST_BATCH)),
    };
    if queries.size()[axis as usize] <= size {
        return kernel([queries, keys, values], bias);
    }
    let (queries, biases) = (queries.split(size, axis), bias.map(|bias| bias.split(size, axis)));
    let [keys, values] = [keys, values].map(|all| match axis {
        0 => all.split(size, 0),
        _ => queries.iter().map(|_| all.shallow_clone()).collect(),
    });
    let piece = |index: usize| {
        let bias = biases.as_ref().map(|biases| &biases[index]);
        in_pieces([&queries[index], &keys[index], &values[index]], bias, most_scores, kernel)
    };
    Tensor::cat(&(0..queries.len()).map(piece).collect_vec(), axis)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::Seed;
    use crate::nn::Init;
    use crate::testing::max_difference;

    /// The batch and the number of scores of each call, having checked the result.
    fn calls(batch: i64, rows: i64, most_scores: i64) -> Vec<(i64, i64)> {
        let [queries, keys, values, bias] =
            [(rows, 4, 1), (3, 4, 2), (3, 4, 3), (rows, 3, 4)].map(|(rows, width, seed)| {
                Init::Normal(1.0).draw(&[batch, 2, rows, width], Seed(seed))
            });
        let calls = RefCell::new(Vec::new());
        let kernel = |[queries, keys, values]: [&Tensor; 3], bias: Option<&Tensor>| {
            let scores = queries.matmul(&keys.transpose(2, 3)) + bias.unwrap();
            calls.borrow_mut().push((scores.size()[0], scores.numel() as i64));
            scores.softmax(-1, None).matmul(values)
        };
        let whole = kernel([&queries, &keys, &values], Some(&bias));
        calls.take();
        let pieces = in_pieces([&queries, &keys, &values], Some(&bias), most_scores, &kernel);
        assert!(max_difference(&pieces, &whole) < 1e-5);
        calls.take()
    }

    #[test]
    fn no_call_has_too_many_scores_or_too_large_a_batch() {
        assert_eq!(calls(5, 4, 120), [(5, 120)]);
        assert_eq!(calls(5, 4, 50), [(2, 48), (2, 48), (1, 24)]);
        assert_eq!(calls(2, 4, 20), [(1, 18), (1, 6), (1, 18), (1, 6)]);
        assert_eq!(calls(65_540, 1, MOST_SCORES), [(65_535, 393_210), (5, 30)]);
    }
}

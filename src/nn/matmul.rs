//! The matrix multiplication of a linear layer, by the fastest route that libtorch has for it.

use tch::{Device, Kind, Tensor};

use super::pass::ROWS_AT_ONCE;
use super::shim::{self, with_backward};

/// The most rows of a step of beam search that go to oneDNN.
const FEW_ROWS: i64 = 16;
/// With fewer weights, the call to oneDNN costs more than the multiplication.
const MANY_WEIGHTS: usize = 1 << 16;

/// `input` `[..., inputs]` times the transpose of `weight` `[outputs, inputs]`, plus `bias`.
pub(super) fn linear(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Tensor {
    if !suits_onednn(input, weight) {
        return input.linear(weight, bias);
    }
    let (rows, map, has_bias) = (input.detach(), weight.detach(), bias.is_some());
    let learns = weight.requires_grad();
    let backward = move |grad_output: &Tensor| {
        let flat = |all: &Tensor| all.flatten(0, -2);
        let mut gradients = vec![
            shim::onednn_linear(grad_output, &map.tr(), None),
            if learns { flat(grad_output).tr().matmul(&flat(&rows)) } else { Tensor::new() },
        ];
        gradients.extend(has_bias.then(|| flat(grad_output).sum_dim_intlist(0, false, None)));
        gradients
    };
    let inputs: Vec<_> = [input, weight].into_iter().chain(bias).collect();
    with_backward(&inputs, || shim::onednn_linear(input, weight, bias), backward)
}

/// [`linear`] for a layer that does not learn. The backward pass keeps only `weight` as it is
/// stored, and casts it again.
pub(super) fn frozen(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Tensor {
    let (map, kind) = (weight.detach(), input.kind());
    let backward = move |grad: &Tensor| vec![linear(grad, &map.to_kind(kind).tr(), None)];
    // With more than two axes, the product may be a view, which takes no history of its own.
    with_backward(&[input], || linear(input, &weight.to_kind(kind), bias).detach(), backward)
}

/// On AMD processors oneDNN beats libtorch's default, MKL, and severalfold on a few rows. It
/// compiles and keeps a kernel per shape, so it gets only the shapes that recur.
fn suits_onednn(input: &Tensor, weight: &Tensor) -> bool {
    let rows = input.numel() as i64 / weight.size()[1].max(1);
    cfg!(target_arch = "x86_64")
        && weight.numel() >= MANY_WEIGHTS
        && (rows == ROWS_AT_ONCE || (1..=FEW_ROWS).contains(&rows))
        && (input.device(), input.kind(), input.dim() > 1) == (Device::Cpu, Kind::Float, true)
        && tch::utils::has_mkldnn()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Seed;
    use crate::nn::Init;
    use crate::testing::max_difference;

    #[test]
    fn a_frozen_matrix_passes_the_gradient_on_to_its_input() {
        let input = Tensor::ones([4, 256], (Kind::Float, Device::Cpu)).set_requires_grad(true);
        let weight = Tensor::ones([300, 256], (Kind::Float, Device::Cpu));
        linear(&input, &weight, None).sum(None).backward();
        assert!(input.grad().equal(&input.full_like(300.0)) && !weight.grad().defined());
    }

    #[test]
    fn both_routes_give_the_same_outputs_and_gradients() {
        for shape in [&[ROWS_AT_ONCE, 256][..], &[4, 1, 256]] {
            let leaves = [shape, &[300, 256], &[300]].map(|shape| {
                Init::Normal(0.1).draw(shape, Seed(shape[0] as u64)).set_requires_grad(true)
            });
            let [input, weight, bias] = &leaves;
            assert_eq!(suits_onednn(input, weight), cfg!(target_arch = "x86_64"));
            let [ours, libtorchs] =
                [linear(input, weight, Some(bias)), input.linear(weight, Some(bias))].map(
                    |output| {
                        let loss = output.square().sum(None);
                        Tensor::run_backward(&[loss], &leaves, false, false)
                            .into_iter()
                            .chain([output])
                    },
                );
            assert!(ours.zip(libtorchs).all(|(one, other)| max_difference(&one, &other) < 1e-3));
        }
    }
}

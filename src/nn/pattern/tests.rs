use itertools::Itertools;
use proptest::prelude::*;
use tch::Kind;

use super::*;
use crate::Seed;
use crate::nn::Precision;
use crate::nn::attention::hiding;
use crate::nn::device::as_on_a_gpu;
use crate::testing::{max_difference, seeded_cases};

const CPU: (Kind, Device) = (Kind::Float, Device::Cpu);
const SHARED: i64 = 3;
const ATTENTION: Attention = Attention { heads: 2, scale: 0.5, dropout: 0.0 };

fn waves(shape: [i64; 2], phase: f64) -> Tensor {
    (Tensor::arange(shape[0] * shape[1], CPU) * phase).sin().view(shape)
}

/// Segments end to end. Every other one also sees the rows that follow all tokens.
fn blocks(lengths: &[i64], radius: i64) -> Vec<Block> {
    let (tokens, mut start) = (lengths.iter().sum::<i64>(), 0);
    let of_segment = |(index, length): (i64, &i64)| {
        start += length;
        Block::window(start - length..start, radius, tokens..tokens + index % 2 * SHARED)
    };
    (1..).zip(lengths).flat_map(of_segment).collect()
}

/// Each head's score rises with the offset by its one of `slopes`.
fn pattern(lengths: &[i64], radius: i64, slopes: &Tensor, pass: &Pass) -> Pattern {
    let bias = |rows: &Rows| {
        let offsets = (&rows.near - &rows.queries).unsqueeze(1);
        let near = &offsets * slopes.view([-1, 1, 1]) + hiding(&offsets.abs().gt(radius));
        near.constant_pad_nd([0, rows.shared.size()[2]])
    };
    Pattern::new(blocks(lengths, radius), bias, Device::Cpu, pass)
}

/// Queries, keys, values and slopes.
fn leaves(tokens: i64) -> [Tensor; 4] {
    let table = |phase| waves([tokens + SHARED, 6], phase);
    [table(0.7), table(1.3), table(2.9), Tensor::from_slice(&[0.1f32, -0.05])]
        .map(|leaf| leaf.set_requires_grad(true))
}

fn dense(lengths: &[i64], radius: i64, [queries, keys, values, slopes]: &[Tensor; 4]) -> Tensor {
    let tokens = lengths.iter().sum::<i64>();
    let bands = lengths.iter().map(|&n| Tensor::ones([n, n], CPU).triu(-radius).tril(radius));
    let shared = (1..).zip(lengths).map(|(index, &n)| Tensor::full([n, SHARED], index % 2, CPU));
    let seen = [Tensor::block_diag(&bands.collect_vec()), Tensor::cat(&shared.collect_vec(), 0)];
    let positions = Tensor::arange(tokens, CPU);
    let offsets = (positions.unsqueeze(0) - positions.unsqueeze(1)).constant_pad_nd([0, SHARED]);
    let head = |index| {
        let [queries, keys, values] =
            [queries, keys, values].map(|all| all.narrow(1, 3 * index, 3));
        let scores = queries.narrow(0, 0, tokens).matmul(&keys.tr()) * 0.5;
        (scores + &offsets * slopes.get(index) + Tensor::cat(&seen, 1).log())
            .softmax(1, Kind::Float)
            .matmul(&values)
    };
    Tensor::cat(&[0, 1].map(head), 1)
}

fn weighted_sum(output: &Tensor) -> Tensor {
    (output * waves([output.size()[0], 6], 0.3)).sum(None)
}

proptest! {
    #![proptest_config(seeded_cases(40))]

    #[test]
    fn both_ways_give_a_dense_softmaxs_outputs_and_gradients(
        lengths in prop::collection::vec(1i64..70, 1..4),
        radius in 0i64..20,
    ) {
        let (leaves, pass) = (leaves(lengths.iter().sum()), Pass::evaluation(Precision::Fp32));
        let with_gradients = |output: Tensor| {
            let mut all = Tensor::run_backward(&[weighted_sum(&output)], &leaves, false, false);
            all.push(output);
            all
        };
        let [queries, keys, values, slopes] = &leaves;
        let blocked = || {
            let pattern = pattern(&lengths, radius, slopes, &pass);
            with_gradients(pattern.attend(ATTENTION, [queries, keys, values], &pass))
        };
        let expected = with_gradients(dense(&lengths, radius, &leaves));
        for actual in [blocked(), as_on_a_gpu(blocked)] {
            for (actual, expected) in actual.iter().zip_eq(&expected) {
                prop_assert!(max_difference(actual, expected) < 2e-4);
            }
        }
    }
}

#[test]
fn the_backward_pass_drops_what_the_forward_pass_dropped() {
    let loss = |[queries, keys, values, slopes]: &[Tensor; 4]| {
        let pass = Pass::training(Precision::Fp32, Seed(3), false);
        let attention = Attention { dropout: 0.4, ..ATTENTION };
        let pattern = pattern(&[40], 4, slopes, &pass);
        weighted_sum(&pattern.attend(attention, [queries, keys, values], &pass))
    };
    let start = leaves(40);
    let gradients = Tensor::run_backward(&[loss(&start)], &start, false, false);
    for (index, gradient) in gradients.iter().enumerate() {
        let moved = |step: f64| {
            let mut leaves = leaves(40);
            leaves[index] = &leaves[index] + gradient / gradient.norm() * step;
            loss(&leaves).double_value(&[])
        };
        let slope = (moved(0.01) - moved(-0.01)) / 0.02;
        assert!((slope / gradient.norm().double_value(&[]) - 1.0).abs() < 0.01, "{index}: {slope}");
    }
}

#[test]
fn scores_grow_with_length_times_window() {
    let scores = |tokens, radius| -> i64 {
        let of_block = |block: Block| length(&block.queries) * length(&block.near);
        Block::window(0..tokens, radius, 0..0).map(of_block).sum()
    };
    assert!(scores(16384, 512) <= 16384 * (256 + 1024));
    assert!(scores(16384, 63) * 6 < scores(16384, 512));
    assert_eq!(scores(100, 512), 100 * 100);
}

#[test]
fn a_gpus_attention_calls_grow_with_neither_length_nor_segments() {
    let calls = |lengths: &[i64]| {
        let (slopes, pass) = (Tensor::zeros([1], CPU), Pass::evaluation(Precision::Fp32));
        match as_on_a_gpu(|| pattern(lengths, 31, &slopes, &pass)) {
            Pattern::Batched(batched) => batched.biases.len(),
            _ => panic!("not batched"),
        }
    };
    assert_eq!(calls(&[16384]), calls(&[1024]));
    assert!(calls(&(1..300).collect_vec()) <= 3);
}

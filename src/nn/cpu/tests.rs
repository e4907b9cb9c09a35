//! Each instruction set's kernels against the portable path.

use std::cell::Cell;

use itertools::{Itertools, iproduct};
use proptest::prelude::*;
use tch::Tensor;

use super::*;
use crate::Seed;
use crate::nn::attention::Attention;
use crate::nn::pattern::{Pattern, WindowedSegment, Windows};
use crate::nn::{Activation, Epilogue, Init, LayerNorm, Linear, Loader, Pass, Precision, RmsNorm};
use crate::nn::{Weights, weights};
use crate::testing::seeded_cases;

thread_local! {
    /// Replaces the processor's best kernels. The inner `None` is the portable path.
    pub(super) static CHOSEN: Cell<Option<Option<&'static Kernels>>> = const { Cell::new(None) };
}

fn with<T>(kernels: Option<&'static Kernels>, work: impl FnOnce() -> T) -> T {
    CHOSEN.set(Some(kernels));
    let result = work();
    CHOSEN.set(None);
    result
}

fn each_kernels() -> impl Iterator<Item = Option<&'static Kernels>> + Clone {
    PROCESSOR.kernels.iter().map(|(_, kernels)| Some(*kernels))
}

fn draw(shape: &[i64], seed: u64) -> Tensor {
    Init::Normal(1.0).draw(shape, Seed(seed))
}

/// Relative to the norm of `expected`, or to 1 if that is less.
fn error(actual: &Tensor, expected: &Tensor) -> f64 {
    assert_eq!(actual.size(), expected.size());
    let expected = expected.to_kind(Kind::Double);
    ((actual - &expected).norm() / expected.norm().clamp_min(1.0)).double_value(&[])
}

/// Segments end to end, and after them each one's shared rows.
fn segments(sizes: &[(i64, i64)]) -> (Vec<WindowedSegment>, i64) {
    let (mut tokens, mut shared) = (0..0, 0..sizes.iter().map(|it| it.0).sum());
    let segment = |size: &(i64, i64)| {
        (tokens, shared) = (tokens.end..tokens.end + size.0, shared.end..shared.end + size.1);
        WindowedSegment { tokens: tokens.clone(), shared: shared.clone() }
    };
    (sizes.iter().map(segment).collect(), shared.end)
}

fn assert_attention_agrees(sizes: &[(i64, i64)], radius: i64, head_size: i64, options: [bool; 2]) {
    let ((segments, rows), [is_causal, has_bias]) = (segments(sizes), options);
    let attention = Attention { heads: 2, scale: (head_size as f64).powf(-0.5), dropout: 0.0 };
    let leaves = [0, 1, 2, 3].map(|seed| {
        let shape = if seed < 3 { [rows, 2 * head_size] } else { [7, 2] };
        draw(&shape, seed).to_kind(Kind::BFloat16).to_kind(Kind::Float).set_requires_grad(true)
    });
    let bias = |offsets: &Tensor| {
        crate::nn::embed(&leaves[3], &offsets.remainder(7)).permute([0, 3, 1, 2])
    };
    let results = |precision| {
        let pass = Pass::evaluation(precision);
        let mut windows = Windows { is_causal, ..Windows::new(&segments, radius) };
        if has_bias {
            windows.near_bias = Some(&bias);
            windows.shared_bias = Some((5, &bias));
        }
        let pattern = Pattern::of_windows(&windows, head_size, Device::Cpu, &pass);
        let tables = [0, 1, 2].map(|index| pass.cast(&leaves[index]));
        let output = pattern.attend(attention, tables.each_ref(), &pass);
        let loss = (&output * draw(&output.size(), 4)).sum(None);
        let learned = &leaves[..3 + usize::from(has_bias)];
        Tensor::run_backward(&[loss], learned, false, false).into_iter().chain([output])
    };
    let expected = with(None, || results(Precision::Fp32)).collect_vec();
    let bounds = [(Precision::Fp32, 1e-5), (Precision::Bf16, 4e-2)];
    for (kernels, (precision, bound)) in iproduct!(each_kernels(), bounds) {
        for (index, actual) in with(kernels, || results(precision)).enumerate() {
            let error = error(&actual, &expected[index]);
            assert!(error < bound, "{precision:?}, result {index}: {error}");
        }
    }
}

proptest! {
    #![proptest_config(seeded_cases(40))]

    #[test]
    fn attention_and_its_gradients_are_the_portable_paths(
        sizes in prop::collection::vec((1i64..300, prop_oneof![Just(0i64), 1i64..50]), 1..4),
        radius in prop_oneof![0i64..40, 40i64..400],
        head_size in prop::sample::select(vec![3i64, 16, 40, 64]),
        options: [bool; 2],
    ) {
        assert_attention_agrees(&sizes, radius, head_size, options);
    }
}

#[test]
fn attention_agrees_across_parts_and_groups() {
    assert_attention_agrees(&[(2200, 440)], 127, 8, [false, true]);
    assert_attention_agrees(&[(1100, 0)], 2000, 8, [true, false]);
    assert_attention_agrees(&[(20, 2); 70], 9, 8, [false, true]);
}

#[test]
fn attention_drops_its_share_of_each_querys_and_each_keys_weights() {
    let (segments, rows) = segments(&[(384, 128)]);
    for kernels in each_kernels() {
        // With equal scores and the identity as values, the output is the mask.
        let values = Tensor::eye(rows, (Kind::Float, Device::Cpu));
        let pass = Pass::training(Precision::Fp32, Seed(1), false);
        let mask = with(kernels, || {
            let attention = Attention { heads: 1, scale: 0.0, dropout: 0.25 };
            let pattern = Pattern::windows(&segments, rows, rows, Device::Cpu, &pass);
            pattern.attend(attention, [&values; 3], &pass) * rows
        });
        assert!((mask.max().double_value(&[]) - 1.0 / 0.75).abs() < 1e-5);
        let centred = mask.eq(0.0).to_kind(Kind::Float) - 0.25;
        assert!(centred.mean(None).double_value(&[]).abs() < 0.004);
        for rows in [centred.tr(), centred] {
            let correlations = rows.mm(&rows.tr()).triu(1) / (0.1875 * rows.size()[1] as f64);
            assert!(correlations.abs().max().double_value(&[]) < 0.3);
        }
    }
}

/// A layer and two norms of its width, which were read from a file, and the layer's matrix.
fn layers(inputs: i64, outputs: i64) -> (Linear, LayerNorm, RmsNorm, Tensor) {
    let folder = tempfile::TempDir::new().unwrap();
    let tensors = [
        ("weight", draw(&[outputs, inputs], 0) / (inputs as f64).sqrt()),
        ("bias", draw(&[outputs], 1)),
        ("norm.weight", draw(&[outputs], 2)),
        ("norm.bias", draw(&[outputs], 3)),
    ];
    let path = folder.path().join("model.safetensors");
    weights::save(&path, &tensors.map(|(name, it)| (name.to_owned(), it)), None).unwrap();
    let loader = Loader::new(Weights::open(&path).unwrap(), Device::Cpu, None);
    let (root, scope) = (loader.root(), loader.root().at("norm"));
    let linear = Linear::load(&root, inputs, outputs, true).unwrap();
    let weight = linear.unadapted().unwrap().0.shallow_clone();
    let norm = LayerNorm::load(&scope, outputs, 1e-5).unwrap();
    (linear, norm, RmsNorm::load(&scope, outputs, 1e-6).unwrap(), weight)
}

#[test]
fn a_packed_layer_and_all_that_follows_it_are_the_portable_paths() {
    let _no_gradients = tch::no_grad_guard();
    let bounds = [(Precision::Fp32, 2e-6), (Precision::Bf16, 1e-2), (Precision::Int8, 3e-2)];
    for (rows, inputs, outputs) in [(1, 300, 700), (7, 5, 3), (45, 64, 130), (700, 100, 64)] {
        let (linear, norm, rms, _) = layers(inputs, outputs);
        let (input, other) = (draw(&[rows, inputs], 4) * 3.0, draw(&[rows, outputs], 5));
        let results = |precision: Precision| {
            let pass = Pass::evaluation(precision.on(Device::Cpu));
            let activations =
                [Activation::Relu, Activation::Gelu, Activation::GeluNew, Activation::Silu];
            let epilogues = activations.map(Epilogue::activated).into_iter().chain([
                Epilogue { factor: Some(&other), ..Epilogue::activated(Activation::Gelu) },
                Epilogue { norm: Some(&norm), ..Epilogue::added_to(&other, 0.1) },
            ]);
            let outputs = epilogues.map(|then| linear.forward_then(&input, then, &pass));
            outputs.chain([rms.operand(&other, &pass)]).collect_vec()
        };
        let expected = with(None, || results(Precision::Fp32));
        for (kernels, (precision, bound)) in iproduct!(each_kernels(), bounds) {
            for (index, actual) in with(kernels, || results(precision)).iter().enumerate() {
                let error = error(actual, &expected[index]);
                assert!(error < bound, "{rows} rows, {precision:?}, result {index}: {error}");
            }
        }
    }
}

#[test]
fn a_matrix_that_is_stored_in_bf16_multiplies_in_fp32() {
    let _no_gradients = tch::no_grad_guard();
    let weight = draw(&[130, 300], 1).to_kind(Kind::BFloat16);
    for (kernels, rows) in iproduct!(each_kernels(), [1, 4, 5, 70]) {
        let (linear, input) = (Linear::tied(weight.shallow_clone(), None), draw(&[rows, 300], 2));
        let actual = with(kernels, || linear.forward(&input, &Pass::evaluation(Precision::Fp32)));
        assert!(error(&actual, &input.matmul(&weight.to_kind(Kind::Float).tr())) < 2e-6);
    }
}

#[test]
fn a_layer_is_packed_again_when_its_weights_change_and_passes_nan_on() {
    let _no_gradients = tch::no_grad_guard();
    for precision in [Precision::Fp32, Precision::Int8] {
        let ((linear, .., weight), input) = (layers(200, 100), draw(&[2, 200], 4));
        let forward = || linear.forward(&input, &Pass::evaluation(precision.on(Device::Cpu)));
        let (before, bias) = (forward(), draw(&[100], 1));
        weight.detach().copy_(&(&weight * 2.0));
        assert!(error(&forward(), &((before - &bias) * 2.0 + &bias)) < 1e-2);
        assert!(forward().equal(&forward()));
        drop(input.get(1).get(7).fill_(f64::NAN));
        assert_eq!(
            Vec::<bool>::try_from(forward().isnan().all_dim(1, false)).unwrap(),
            [false, true]
        );
    }
}

#[test]
fn sums_of_bytes_do_not_overflow_at_the_extremes() {
    let _no_gradients = tch::no_grad_guard();
    for (kernels, sign) in iproduct!(each_kernels(), [1.0, -1.0]) {
        let (linear, .., weight) = layers(128, 64);
        drop(weight.detach().fill_(sign));
        let ones = Tensor::ones([5, 128], (Kind::Float, Device::Cpu));
        let actual = with(kernels, || linear.logits(&ones, &Pass::evaluation(Precision::Int8)));
        assert!(error(&actual, &(ones.narrow(1, 0, 64) * 128.0 * sign + draw(&[64], 1))) < 1e-2);
    }
}

#[test]
fn every_instruction_set_drops_the_same_values() {
    let values = draw(&[70_001], 0);
    let pass = || Pass::training(Precision::Fp32, Seed(1), false);
    let results = each_kernels().map(|kernels| with(kernels, || pass().dropout(&values, 0.5)));
    for (one, other) in results.collect_vec().iter().tuple_windows() {
        assert!(one.equal(other) && one.equal(&(&values * 2.0 * one.ne(0.0))));
    }
}

//! Attention on the tests' device, in both precisions and at the sizes where CUDA's kernels differ.

use itertools::{Itertools, iproduct};
use tch::Kind;

use super::*;
use crate::Seed;
use crate::nn::attention::hiding;
use crate::nn::cuda::AS_BEFORE_AMPERE;
use crate::nn::{Init, Precision};
use crate::testing::device;

const HEADS: i64 = 2;

fn draw(shape: &[i64], seed: u64, pass: &Pass) -> Tensor {
    let values = Init::Normal(1.0).draw(shape, Seed(seed));
    pass.cast(&values).to_device(device()).set_requires_grad(true)
}

/// Segments end to end, from the number of shared rows and of tokens in each.
fn segments(sizes: &[(i64, i64)]) -> Vec<WindowedSegment> {
    let mut end = 0;
    let segment = |(shared, tokens): &(i64, i64)| {
        let start = end;
        end += shared + tokens;
        WindowedSegment { shared: start..start + shared, tokens: start + shared..end }
    };
    sizes.iter().map(segment).collect()
}

/// A softmax over all rows in fp64, with a mask.
fn dense(segments: &[WindowedSegment], radius: i64, scale: f64, tables: &[Tensor; 3]) -> Tensor {
    let rows = tables[0].size()[0];
    let queries = segments.iter().flat_map(|of| of.tokens.clone().map(move |row| (of, row)));
    let is_hidden = iproduct!(queries.clone(), 0..rows).map(|((of, query), key)| {
        !(of.shared.contains(&key) || of.tokens.contains(&key) && (key - query).abs() <= radius)
    });
    let is_hidden = Tensor::from_slice(&is_hidden.collect_vec()).view([-1, rows]).to(device());
    let [all, keys, values] = tables
        .each_ref()
        .map(|table| table.to_kind(Kind::Double).view([rows, HEADS, -1]).transpose(0, 1));
    let queries = all.index_select(1, &crate::nn::indices(queries.map(|(_, row)| row), device()));
    let scores = queries.matmul(&keys.transpose(1, 2)) * scale + hiding(&is_hidden);
    scores.softmax(-1, None).matmul(&values).transpose(0, 1).flatten(1, 2)
}

fn relative_error(actual: &Tensor, expected: &Tensor) -> f64 {
    let expected = expected.to_kind(Kind::Double);
    ((actual - &expected).norm() / expected.norm()).double_value(&[])
}

fn dot(one: &Tensor, other: &Tensor) -> f64 {
    (one.to_kind(Kind::Float) * other).sum(Kind::Double).double_value(&[])
}

/// Both precisions, and bf16 as on a GPU that lacks it.
fn in_each_precision(check: impl Fn(Precision, bool)) {
    for (precision, is_old) in
        [(Precision::Fp32, false), (Precision::Bf16, false), (Precision::Bf16, true)]
    {
        AS_BEFORE_AMPERE.set(is_old);
        check(precision, device().is_cuda() && precision == Precision::Bf16 && !is_old);
    }
    AS_BEFORE_AMPERE.set(false);
}

#[test]
fn windows_give_a_dense_softmaxs_outputs_and_gradients() {
    let layouts: [&[(i64, i64)]; 4] =
        [&[(3, 700)], &[(0, 90), (0, 1)], &[(1, 1), (20, 130), (2, 9)], &[(0, 40), (2, 40)]];
    in_each_precision(|precision, has_flash| {
        for (sizes, (radius, head_size)) in iproduct!(layouts, [(4, 6), (100, 64)]) {
            let (segments, pass) = (segments(sizes), Pass::evaluation(precision));
            let attention = Attention { heads: HEADS, scale: 0.2, dropout: 0.0 };
            let shape = [segments.last().unwrap().tokens.end, HEADS * head_size];
            let tables = [1, 2, 3].map(|seed| draw(&shape, seed, &pass));
            let pattern = Pattern::windows(&segments, radius, head_size, device(), &pass);
            assert_eq!(matches!(pattern, Pattern::Flash(_)), has_flash && sizes != layouts[3]);
            let [actual, expected] = [
                pattern.attend(attention, tables.each_ref(), &pass),
                dense(&segments, radius, attention.scale, &tables),
            ]
            .map(|output| {
                let loss = (&output * draw(&output.size(), 4, &pass).detach()).sum(None);
                Tensor::run_backward(&[loss], &tables, false, false).into_iter().chain([output])
            });
            for (actual, expected) in actual.zip_eq(expected) {
                let error = relative_error(&actual, &expected);
                let bound = if precision == Precision::Fp32 { 1e-5 } else { 1.5e-2 };
                assert!(error < bound, "{precision:?} {sizes:?} {radius}: {error}");
            }
        }
    });
}

/// The output is linear in `values`. So with the output as its own gradient, the values' gradient
/// has the output's squared norm as its product with them, if both passes drop the same scores.
#[track_caller]
fn assert_both_passes_drop_alike(output: &Tensor, values: &Tensor) {
    let loss = (output * output.detach()).sum(Kind::Float);
    let gradient = Tensor::run_backward(&[loss], &[values], false, false).remove(0);
    let ratio = dot(&gradient, values) / dot(output, output);
    assert!((ratio - 1.0).abs() < 0.01, "{ratio}");
}

#[test]
fn windows_drop_by_their_seed_and_alike_in_both_passes() {
    in_each_precision(|precision, _| {
        let segments = segments(&[(30, 600), (30, 50)]);
        let attention = Attention { heads: HEADS, scale: 0.2, dropout: 0.5 };
        let tables = [1, 2, 3].map(|seed| draw(&[710, 32], seed, &Pass::evaluation(precision)));
        let attend = |seed| {
            let pass = Pass::training(precision, Seed(seed), false);
            let pattern = Pattern::windows(&segments, 16, 16, device(), &pass);
            pattern.attend(attention, tables.each_ref(), &pass)
        };
        assert!(attend(1).equal(&tch::no_grad(|| attend(1))) && !attend(1).equal(&attend(2)));
        assert_both_passes_drop_alike(&attend(1), &tables[2]);
    });
}

/// A GPU gets more than 2³² scores, and more than 65,535 items in a batch.
#[test]
fn the_largest_calls_drop_alike_in_both_passes() {
    let sizes = match device() {
        Device::Cpu => vec![[3, 20, 50]],
        _ => vec![[80, 1024, 32_768], [1, 40_960, 65_536], [70_000, 4, 8]],
    };
    in_each_precision(|precision, _| {
        for &[batch, rows, keys] in &sizes {
            let pass = Pass::training(precision, Seed(1), false);
            let operands = [rows, keys, keys].map(|length| {
                let shape = [batch, HEADS, length, 8];
                Tensor::randn(shape, (pass.kind(), device())).set_requires_grad(true)
            });
            let [queries, keys, values] = &operands;
            let attention = Attention { heads: HEADS, scale: 0.3, dropout: 0.5 };
            let output = attention.mix([queries, keys, values], None, pass.draw_dropout(0.5));
            assert_both_passes_drop_alike(&output, values);
        }
    });
}

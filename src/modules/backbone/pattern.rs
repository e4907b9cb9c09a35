//! Ready-made attention patterns over the segments of an input.

use itertools::izip;
use tch::Tensor;

use super::EncoderInput;
use crate::data::input::segment_rows;
use crate::nn::attention::{Attention, hiding};
use crate::nn::pattern::{Block, Pattern, Rows, WindowedSegment, Windows};
use crate::nn::{Pass, indices};

/// Which tokens of an input attend to which. Build it once in [`Backbone::encode`], and use it in
/// every layer.
///
/// No token attends beyond its segment. Time and memory grow with the number of tokens times the
/// `radius`, and a `radius` as long as the segments gives full attention.
///
/// [`Backbone::encode`]: super::Backbone::encode
pub struct AttentionPattern(Pattern);

impl AttentionPattern {
    /// Each token attends to `radius` tokens on either side. `head_size` decides whether a GPU can
    /// use flash attention.
    pub fn window(input: &EncoderInput, radius: i64, head_size: i64, pass: &Pass) -> Self {
        let (segments, radius) = (windowed(input), within_segments(input, radius));
        Self(Pattern::windows(&segments, radius, head_size, input.ids.device(), pass))
    }

    /// Each token attends to itself and to the `radius` tokens before it.
    pub fn causal(input: &EncoderInput, radius: i64, head_size: i64, pass: &Pass) -> Self {
        let (segments, radius) = (windowed(input), within_segments(input, radius));
        let windows = Windows { is_causal: true, ..Windows::new(&segments, radius) };
        Self(Pattern::of_windows(&windows, head_size, input.ids.device(), pass))
    }

    /// As [`Self::window`], but each segment's [global tokens](crate::Segment::globals) attend to
    /// all of its tokens, and all of those to them.
    pub fn window_and_globals(input: &EncoderInput, radius: i64, pass: &Pass) -> Self {
        let (tokens, device) = (input.ids.size()[0], input.ids.device());
        let (radius, mut blocks, mut reach) = (radius.min(tokens), Vec::new(), Vec::new());
        for (rows, segment) in izip!(segment_rows(input.segments), input.segments) {
            let globals = rows.start..rows.start + segment.globals as i64;
            reach.extend(rows.clone().map(|row| if row < globals.end { tokens } else { radius }));
            if !globals.is_empty() {
                blocks.push(Block { queries: globals.clone(), near: rows.clone(), shared: 0..0 });
            }
            blocks.extend(Block::window(globals.end..rows.end, radius, globals));
        }
        let reach = indices(reach, device);
        let bias = |rows: &Rows| {
            let is_far = (&rows.near - &rows.queries).abs().gt_tensor(&reach.take(&rows.queries));
            hiding(&is_far.constant_pad_nd([0, rows.shared.size()[2]])).unsqueeze(1)
        };
        Self(Pattern::new(blocks, bias, device, pass))
    }

    /// As [`Self::window`], with a `bias` on the scores, which may be learned. It maps key
    /// positions minus query positions, `[blocks, queries, keys]`, to fp32
    /// `[blocks, heads or 1, queries, keys]`. A bias of `-inf` hides a key.
    pub fn biased(
        input: &EncoderInput,
        radius: i64,
        bias: impl Fn(&Tensor) -> Tensor,
        pass: &Pass,
    ) -> Self {
        let (segments, radius) = (windowed(input), radius.min(input.ids.size()[0]));
        let windows = Windows { near_bias: Some(&bias), ..Windows::new(&segments, radius) };
        // Flash attention takes no bias, so the head size does not matter.
        Self(Pattern::of_windows(&windows, 0, input.ids.device(), pass))
    }

    /// From queries, keys and values, each `[tokens, heads * head_size]`, to the same shape.
    pub fn attend(&self, attention: Attention, projected: [&Tensor; 3], pass: &Pass) -> Tensor {
        self.0.attend(attention, projected.map(|states| pass.cast(states)).each_ref(), pass)
    }
}

/// `radius`, or the longest segment's length if that is less.
fn within_segments(input: &EncoderInput, radius: i64) -> i64 {
    radius.min(input.segments.iter().map(|segment| segment.tokens as i64).max().unwrap_or(0))
}

fn windowed(input: &EncoderInput) -> Vec<WindowedSegment> {
    segment_rows(input.segments).map(|tokens| WindowedSegment { tokens, shared: 0..0 }).collect()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use tch::{Device, Kind};

    use super::*;
    use crate::Seed;
    use crate::data::input::Segment;
    use crate::nn::device::as_on_a_gpu;
    use crate::nn::{Init, Precision};
    use crate::testing::max_difference;

    #[test]
    fn each_pattern_is_dense_attention_under_its_mask() {
        let segments =
            [(40, 3), (2, 2), (25, 0)].map(|(tokens, globals)| Segment { tokens, globals });
        let input = EncoderInput {
            ids: indices(0..67, Device::Cpu),
            token_types: None,
            structure: None,
            segments: &segments,
            every_layer: false,
            keeps_keys_and_values: false,
        };
        let [queries, keys, values] =
            [0, 1, 2].map(|seed| Init::Normal(1.0).draw(&[67, 4], Seed(seed)));
        let (attention, pass) =
            (Attention { heads: 1, scale: 0.5, dropout: 0.0 }, Pass::evaluation(Precision::Fp32));
        let segment = |token: i64| [40, 42].partition_point(|&end| end <= token);
        let is_global = |token: i64| matches!(token, 0..3 | 40..42);
        let check = |pattern: AttentionPattern, sees: &dyn Fn(i64, i64) -> bool| {
            let pairs = (0..67).cartesian_product(0..67);
            let hidden =
                pairs.map(|(query, key)| segment(query) != segment(key) || !sees(query, key));
            let hidden = Tensor::from_slice(&hidden.collect_vec()).view([67, 67]);
            let scores = (queries.matmul(&keys.tr()) * 0.5).masked_fill(&hidden, f64::NEG_INFINITY);
            let dense = scores.softmax(1, Kind::Float).matmul(&values);
            let ours = pattern.attend(attention, [&queries, &keys, &values], &pass);
            assert!(max_difference(&ours, &dense) < 1e-5);
        };
        let check_all = || {
            check(AttentionPattern::window(&input, 5, 4, &pass), &|q, k| (q - k).abs() <= 5);
            check(AttentionPattern::window(&input, i64::MAX, 4, &pass), &|_, _| true);
            check(AttentionPattern::window_and_globals(&input, 5, &pass), &|q, k| {
                (q - k).abs() <= 5 || is_global(q) || is_global(k)
            });
            check(AttentionPattern::causal(&input, 9, 4, &pass), &|q, k| {
                (0..=9).contains(&(q - k))
            });
            let causal = |offsets: &Tensor| hiding(&offsets.gt(0)).unsqueeze(1);
            check(AttentionPattern::biased(&input, 5, causal, &pass), &|q, k| {
                (0..=5).contains(&(q - k))
            });
        };
        check_all();
        as_on_a_gpu(check_all);
    }
}

//! Full or causal attention over long segments without our CPU kernel. It stores no mask.

use std::ops::Range;

use tch::Tensor;

use super::{Windows, length};
use crate::nn::attention::{Attention, decoder_offsets, hiding};
use crate::nn::{Pass, fused};

/// Up to this length a mask is small, and many segments are faster in one batch.
const SHORT: i64 = 512;

pub(crate) struct Whole {
    segments: Vec<Range<i64>>,
    is_causal: bool,
}

impl Whole {
    /// `None` unless each window holds its whole segment and nothing else. There must be no bias.
    pub(super) fn new(windows: &Windows) -> Option<Self> {
        let longest = windows.segments.iter().map(|it| length(&it.tokens)).max()?;
        let shares = windows.segments.iter().any(|it| !it.shared.is_empty());
        (longest > SHORT && windows.radius >= longest - 1 && !shares).then(|| Self {
            segments: windows.segments.iter().map(|it| it.tokens.clone()).collect(),
            is_causal: windows.is_causal,
        })
    }

    pub(super) fn attend(&self, attention: Attention, tables: [&Tensor; 3], pass: &Pass) -> Tensor {
        let of_segment = |rows: &Range<i64>| {
            let operands = tables.map(|table| {
                attention.split_heads(&table.narrow(0, rows.start, length(rows)).unsqueeze(0))
            });
            let (operands, dropout) = (operands.each_ref(), pass.draw_dropout(attention.dropout));
            let mixed = if self.is_causal && dropout.is_none() {
                fused::attend_causally(operands, attention.scale)
            } else {
                // No published causal model drops attention weights, so a mask will do here.
                let future = || decoder_offsets(0, length(rows), tables[0].device()).gt(0);
                let bias = self.is_causal.then(|| pass.cast(&hiding(&future())));
                attention.mix(
                    operands,
                    bias.map(|it| it.unsqueeze(0).unsqueeze(0)).as_ref(),
                    dropout,
                )
            };
            mixed.squeeze_dim(0).transpose(0, 1).flatten(1, 2)
        };
        Tensor::cat(&self.segments.iter().map(of_segment).collect::<Vec<_>>(), 0)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Pattern, WindowedSegment};
    use super::*;
    use crate::Seed;
    use crate::nn::device::as_on_a_gpu;
    use crate::nn::{Init, Precision};
    use crate::testing::{device, max_difference};

    #[test]
    fn long_segments_get_the_outputs_and_gradients_of_the_masked_path() {
        let segments = [0..530, 530..540].map(|tokens| WindowedSegment { tokens, shared: 0..0 });
        let tables = [0, 1, 2].map(|seed| {
            Init::Normal(1.0)
                .draw(&[540, 12], Seed(seed))
                .to_device(device())
                .set_requires_grad(true)
        });
        let attention = Attention { heads: 2, scale: 0.4, dropout: 0.0 };
        let pass = Pass::training(Precision::Fp32, Seed(0), false);
        for is_causal in [false, true] {
            let windows = Windows { is_causal, ..Windows::new(&segments, 540) };
            as_on_a_gpu(|| {
                let whole = Pattern::of_windows(&windows, 6, device(), &pass);
                assert!(matches!(whole, Pattern::Whole(_)));
                let [ours, masked] = [whole, windows.masked(device(), &pass)].map(|pattern| {
                    let output = pattern.attend(attention, tables.each_ref(), &pass);
                    let loss = output.square().sum(None);
                    Tensor::run_backward(&[loss], &tables, false, false).into_iter().chain([output])
                });
                assert!(ours.zip(masked).all(|(one, other)| max_difference(&one, &other) < 1e-4));
            });
        }
    }
}

//! Attention within a sliding window, in time and memory linear in the length.
//!
//! Queries go in blocks. Each block gathers the keys that any of its queries can reach, plus a few
//! keys that all blocks share, and takes one fused attention call.

use tch::{Device, Kind, Tensor};

use super::attention::Attention;
use super::{Pass, indices};

/// Blocks per attention call on a CPU, few enough for their keys to stay in its cache.
const CPU_BLOCKS_AT_ONCE: i64 = 2;

/// Which keys each block of queries sees. It is built once and serves every layer.
pub(crate) struct Window {
    tokens: i64,
    /// `[blocks, block]`. The last block is filled up by repeating the last token.
    queries: Tensor,
    /// `[blocks, span]`: a run of tokens that covers the windows of the block's queries.
    near_keys: Tensor,
    /// `[blocks, span + shared]`: rows of the key table.
    keys: Tensor,
}

impl Window {
    /// Each of `tokens` queries sees `radius` tokens to either side, and the rows `shared` of the
    /// key table.
    pub fn new(tokens: i64, radius: i64, shared: std::ops::Range<i64>, device: Device) -> Self {
        // Larger blocks compute more hidden scores; smaller ones gather each key more often.
        let largest = ((radius as u64 + 1).next_power_of_two() as i64).clamp(16, 256);
        let divide = |length: i64, by: i64| (length + by - 1) / by;
        let blocks = if tokens <= largest + 2 * radius { 1 } else { divide(tokens, largest) };
        let block = divide(tokens, blocks);
        let span = tokens.min(block + 2 * radius);

        let queries = indices((0..blocks * block).map(|token| token.min(tokens - 1)), device)
            .view([blocks, block]);
        let starts = indices(
            (0..blocks).map(|index| (index * block - radius).clamp(0, tokens - span)),
            device,
        );
        let near_keys = starts.unsqueeze(1) + Tensor::arange(span, (Kind::Int64, device));
        let keys = Tensor::cat(
            &[&near_keys, &indices(shared, device).unsqueeze(0).expand([blocks, -1], false)],
            1,
        );
        Self { tokens, queries, near_keys, keys }
    }

    /// The position of each query, `[blocks, block, 1]`.
    pub fn query_positions(&self) -> Tensor {
        self.queries.unsqueeze(2)
    }

    /// The position of each key that is not shared, `[blocks, 1, span]`.
    pub fn key_positions(&self) -> Tensor {
        self.near_keys.unsqueeze(1)
    }

    /// - `queries`: `[tokens, inner]`
    /// - `keys`, `values`: `[tokens or more, inner]`, the tables that `shared` points into
    /// - `bias`: `[blocks, heads or 1, block, span + shared]`, `-inf` outside each query's window
    ///
    /// Returns `[tokens, inner]`.
    pub fn attend(
        &self,
        attention: &Attention,
        [queries, keys, values]: [&Tensor; 3],
        bias: &Tensor,
        pass: &Pass,
    ) -> Tensor {
        let at_once =
            if queries.device().is_cuda() { self.queries.size()[0] } else { CPU_BLOCKS_AT_ONCE };
        let groups = itertools::izip!(
            gather(queries, &self.queries, at_once),
            gather(keys, &self.keys, at_once),
            gather(values, &self.keys, at_once),
            bias.split(at_once, 0),
        );
        let mixed = groups.map(|(queries, keys, values, bias)| {
            let [queries, keys, values] =
                [queries, keys, values].map(|states| attention.split_heads(&states));
            attention.attend(&queries, &keys, &values, Some(&bias), pass)
        });
        Tensor::cat(&mixed.collect::<Vec<_>>(), 0).flatten(0, 1).narrow(0, 0, self.tokens)
    }
}

/// The `rows` `[blocks, n]` of `table`, as `[at_once, n, inner]` for one group of blocks at a time.
fn gather<'a>(
    table: &'a Tensor,
    rows: &Tensor,
    at_once: i64,
) -> Box<dyn Iterator<Item = Tensor> + 'a> {
    let select =
        |rows: &Tensor| table.index_select(0, &rows.flatten(0, 1)).unflatten(0, rows.size());
    if table.requires_grad() {
        // Each selection costs a gradient as large as the table, so one per group would be quadratic.
        Box::new(select(rows).split(at_once, 0).into_iter())
    } else {
        Box::new(rows.split(at_once, 0).into_iter().map(move |rows| select(&rows)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::nn::Precision;
    use crate::nn::attention::hiding;
    use crate::testing::{max_difference, seeded_cases};

    #[test]
    fn scores_grow_with_length_times_window() {
        let scores = |tokens, radius| {
            let window = Window::new(tokens, radius, 0..20, Device::Cpu);
            window.queries.numel() as i64 * window.keys.size()[1]
        };
        assert_eq!(scores(16384, 512), 16384 * (256 + 1024 + 20));
        assert_eq!(scores(16384, 512), 4 * scores(4096, 512));
        assert!(scores(16384, 63) * 6 < scores(16384, 512));
        assert_eq!(scores(100, 512), 100 * 120);
    }

    proptest! {
        #![proptest_config(seeded_cases(60))]

        #[test]
        fn blocks_equal_a_dense_banded_softmax(tokens in 1i64..150, radius in 0i64..20) {
            let states = |phase: f64| (Tensor::arange(tokens * 6, (Kind::Float, Device::Cpu)) * phase).sin().view([tokens, 6]);
            let [queries, keys, values] = [0.7, 1.3, 2.9].map(states);
            let window = Window::new(tokens, radius, 0..0, Device::Cpu);
            let bias = hiding(&(window.key_positions() - window.query_positions()).abs().gt(radius)).unsqueeze(1);
            let attention = Attention { heads: 1, scale: 0.5, dropout: 0.0 };
            let blocked = window.attend(&attention, [&queries, &keys, &values], &bias, &Pass::evaluation(Precision::Fp32));

            let band = Tensor::ones([tokens, tokens], (Kind::Float, Device::Cpu)).triu(-radius).tril(radius);
            let dense = (queries.matmul(&keys.tr()) * 0.5 + band.log()).softmax(1, Kind::Float).matmul(&values);
            prop_assert!(max_difference(&blocked, &dense) < 1e-5);
        }
    }
}

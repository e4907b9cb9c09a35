//! Dense multi-head attention, and the keys and values that a decoder keeps between steps.

use tch::{Kind, Tensor};

use super::Pass;

/// The constants of an attention layer.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Attention {
    pub heads: i64,
    /// Multiplies the scores.
    pub scale: f64,
    pub dropout: f64,
}

impl Attention {
    /// `[batch, length, heads * head_size]` to `[batch, heads, length, head_size]`.
    pub fn split_heads(&self, states: &Tensor) -> Tensor {
        states.unflatten(-1, [self.heads, -1]).transpose(1, 2)
    }

    /// - `queries`: `[batch, heads, queries, head_size]`
    /// - `keys`, `values`: `[batch, heads, keys, head_size]`
    /// - `bias`: added to the scores `[batch, heads, queries, keys]`, with size 1 allowed in the
    ///   first two axes; `-inf` hides a key
    ///
    /// Returns `[batch, queries, heads * head_size]`.
    pub fn attend(
        &self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        bias: Option<&Tensor>,
        pass: &Pass,
    ) -> Tensor {
        let bias = bias.map(|bias| pass.cast(bias));
        let dropout = if pass.is_training() { self.dropout } else { 0.0 };
        let mixed = if dropout > 0.0 && !queries.device().is_cuda() {
            // The fused CPU kernel has no dropout, and libtorch's fallback draws slow masks.
            let mut scores = (queries * self.scale).matmul(&keys.transpose(2, 3));
            if let Some(bias) = bias {
                scores += bias;
            }
            pass.cast(&pass.dropout(&scores.softmax(-1, Kind::Float), dropout)).matmul(values)
        } else {
            if let Some(seed) = pass.draw().filter(|_| dropout > 0.0) {
                tch::manual_seed(seed.0 as i64);
            }
            Tensor::scaled_dot_product_attention(
                queries, keys, values, bias, dropout, false, self.scale, false,
            )
        };
        mixed.transpose(1, 2).flatten(2, 3)
    }

    /// A decoder's attention to its own tokens, those in `cache` included.
    ///
    /// - `projected`: queries, keys and values, each `[beams, new tokens, inner]`
    /// - `bias`: `[1, heads or 1, new tokens, all tokens]`, which must hide the future
    pub fn attend_to_past(
        &self,
        projected: [Tensor; 3],
        bias: &Tensor,
        cache: &mut LayerCache,
        pass: &Pass,
    ) -> Tensor {
        let [queries, mut keys, mut values] = projected.map(|states| self.split_heads(&states));
        if let Some([past_keys, past_values]) = cache.past.take() {
            (keys, values) =
                (Tensor::cat(&[past_keys, keys], 2), Tensor::cat(&[past_values, values], 2));
        }
        let [keys, values] = cache.past.insert([keys, values]);
        self.attend(&queries, keys, values, Some(bias), pass)
    }

    /// A decoder's attention to the encoder. All beams query one copy of its keys and values.
    ///
    /// - `queries`: `[beams, new tokens, inner]`
    /// - `project`: gives keys and values `[memory, inner]`, and is called once per cache
    pub fn attend_to_memory(
        &self,
        queries: &Tensor,
        project: impl FnOnce() -> [Tensor; 2],
        cache: &mut LayerCache,
        pass: &Pass,
    ) -> Tensor {
        let by_head = |states: Tensor| self.split_heads(&states.unsqueeze(0));
        let [keys, values] = cache
            .memory
            .get_or_insert_with(|| project().map(|states| by_head(states).contiguous()));
        self.attend(&by_head(queries.flatten(0, 1)), keys, values, None, pass)
            .reshape(queries.size())
    }
}

/// What one decoder layer keeps between steps.
#[derive(Default)]
pub(crate) struct LayerCache {
    /// Keys and values `[beams, heads, tokens so far, head_size]`.
    past: Option<[Tensor; 2]>,
    /// Keys and values `[1, heads, memory, head_size]`.
    memory: Option<[Tensor; 2]>,
}

impl LayerCache {
    /// Makes beam `i` continue what was beam `parents[i]`.
    pub fn reorder(&mut self, parents: &Tensor) {
        self.past = self.past.take().map(|past| past.map(|states| states.index_select(0, parents)));
    }
}

/// Key position minus query position, `[new, past + new]`, for `new` tokens that follow `past`.
pub(crate) fn decoder_offsets(past: i64, new: i64, device: tch::Device) -> Tensor {
    let positions = Tensor::arange(past + new, (Kind::Int64, device));
    positions.unsqueeze(0) - positions.narrow(0, past, new).unsqueeze(1)
}

/// A bias that is `-inf` where `is_hidden`, and 0 elsewhere.
pub(crate) fn hiding(is_hidden: &Tensor) -> Tensor {
    Tensor::zeros(is_hidden.size(), (Kind::Float, is_hidden.device()))
        .masked_fill_(is_hidden, f64::NEG_INFINITY)
}

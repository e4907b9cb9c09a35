//! Dense multi-head attention, and the keys and values that a decoder keeps between steps.

use tch::{Kind, Tensor};

use super::dropout::Dropout;
use super::{Linear, Pass, fused};

/// The hyperparameters of a multi-head attention layer. Its projections are the caller's.
#[derive(Debug, Clone, Copy)]
pub struct Attention {
    /// The number of heads.
    pub heads: i64,
    /// Multiplies the scores; usually one over the square root of the head size.
    pub scale: f64,
    /// The dropout rate of the attention weights.
    pub dropout: f64,
}

impl Attention {
    /// `[batch, length, heads * head_size]` to `[batch, heads, length, head_size]`.
    pub fn split_heads(&self, states: &Tensor) -> Tensor {
        states.unflatten(-1, [self.heads, -1]).transpose(1, 2)
    }

    /// Dense attention, as in one step of decoding.
    ///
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
        let dropout = pass.draw_dropout(self.dropout);
        self.mix([queries, keys, values], bias.as_ref(), dropout).transpose(1, 2).flatten(2, 3)
    }

    /// [`Self::attend`] with the heads still apart: `[batch, heads, queries, head_size]`.
    pub(super) fn mix(
        &self,
        [queries, keys, values]: [&Tensor; 3],
        bias: Option<&Tensor>,
        dropout: Option<Dropout>,
    ) -> Tensor {
        if queries.device().is_cuda() {
            return fused::attend([queries, keys, values], bias, self.scale, dropout);
        }
        match dropout {
            // The fused CPU kernel has no dropout, and libtorch's fallback draws slow masks.
            Some(dropout) => {
                let shares = dropout.forward(&self.shares(queries, keys, bias));
                shares.to_kind(values.kind()).matmul(values)
            }
            None => Tensor::scaled_dot_product_attention(
                queries, keys, values, bias, 0.0, false, self.scale, false,
            ),
        }
    }

    /// How much each query takes of each key, fp32 `[batch, heads, queries, keys]`.
    pub(super) fn shares(&self, queries: &Tensor, keys: &Tensor, bias: Option<&Tensor>) -> Tensor {
        let mut scores = (queries * self.scale).matmul(&keys.transpose(2, 3));
        if let Some(bias) = bias {
            scores += bias;
        }
        scores.softmax(-1, Kind::Float)
    }

    /// `queries` `[few, inner]` attend to all of `states` `[rows, hidden]`, of which `maps` make
    /// keys and values. Returns `[few, inner]`.
    pub(crate) fn attend_to_all(
        &self,
        queries: &Tensor,
        states: &Tensor,
        maps: [&Linear; 2],
        pass: &Pass,
    ) -> Tensor {
        let (queries, states) = (self.split_heads(&queries.unsqueeze(0)), pass.cast(states));
        let is_few = queries.size()[2] <= queries.size()[3];
        let (true, [Some((key, _)), Some((value, value_bias))]) =
            (is_few, maps.map(Linear::unadapted))
        else {
            let [keys, values] = self.project(&states, maps, pass);
            return self.attend(&queries, &keys, &values, None, pass).squeeze_dim(0);
        };
        // With so few queries it is cheaper to fold the key and value maps into them than to project
        // every row. The key's bias moves all scores of a query alike, and so drops out.
        let per_head = |weight: &Tensor| pass.cast(weight).unflatten(0, [self.heads, -1]);
        let folded = (queries.squeeze_dim(0) * self.scale).matmul(&per_head(key)); // [heads, few, hidden]
        let shares = folded.matmul(&states.tr()).softmax(-1, Kind::Float); // [heads, few, rows]
        let shares = pass.cast(&pass.dropout(&shares, self.dropout));
        // The map comes first, so that its gradient has its layout and need not be transposed.
        let mut mixed = per_head(value).matmul(&shares.matmul(&states).transpose(1, 2)); // [heads, head_size, few]
        if let Some(bias) = value_bias {
            mixed +=
                shares.sum_dim_intlist(-1, false, None).unsqueeze(1) * per_head(bias).unsqueeze(2);
        }
        mixed.flatten(0, 1).tr()
    }

    /// Keys and values `[1, heads, rows, head_size]`.
    fn project(&self, states: &Tensor, maps: [&Linear; 2], pass: &Pass) -> [Tensor; 2] {
        maps.map(|map| self.split_heads(&map.forward(states, pass).unsqueeze(0)))
    }

    /// A decoder's attention to its own tokens, those in `cache` included.
    ///
    /// - `projected`: queries, keys and values, each `[beams, new tokens, inner]`
    /// - `bias`: `[1, heads or 1, new tokens, all tokens]`, which must hide the future
    pub(crate) fn attend_to_past(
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
    /// - `memory`: `[rows, hidden]`, of which `maps` make keys and values
    pub(crate) fn attend_to_memory(
        &self,
        queries: &Tensor,
        memory: &Tensor,
        maps: [&Linear; 2],
        cache: &mut LayerCache,
        pass: &Pass,
    ) -> Tensor {
        let rows = queries.flatten(0, 1);
        if !cache.has_more_steps {
            return self.attend_to_all(&rows, memory, maps, pass).reshape(queries.size());
        }
        let project = || self.project(memory, maps, pass).map(|states| states.contiguous());
        let [keys, values] = cache.memory.get_or_insert_with(project);
        self.attend(&self.split_heads(&rows.unsqueeze(0)), keys, values, None, pass)
            .reshape(queries.size())
    }
}

/// What one decoder layer keeps between steps.
#[derive(Default)]
pub(crate) struct LayerCache {
    has_more_steps: bool,
    /// Keys and values `[beams, heads, tokens so far, head_size]`.
    past: Option<[Tensor; 2]>,
    /// Keys and values `[1, heads, memory, head_size]`.
    memory: Option<[Tensor; 2]>,
}

impl LayerCache {
    /// A cache for decoding token by token. The default one serves a single call.
    pub fn for_steps() -> Self {
        Self { has_more_steps: true, ..Self::default() }
    }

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

//! What T5's encoder and decoder have in common.

use tch::{Kind, Tensor};

use super::config::Config;
use crate::Result;
use crate::nn::attention::Attention;
use crate::nn::{Activation, Epilogue, Linear, Pass, RmsNorm, Scope};

pub(super) fn norm(scope: &Scope, config: &Config) -> Result<RmsNorm> {
    RmsNorm::load(scope, config.d_model, config.layer_norm_epsilon)
}

/// An attention sublayer, with the norm before it.
pub(super) struct AttentionBlock {
    pub attention: Attention,
    pub norm: RmsNorm,
    pub query: Linear,
    pub key: Linear,
    pub value: Linear,
    output: Linear,
}

impl AttentionBlock {
    pub fn load(layer: &Scope, name: &str, config: &Config) -> Result<Self> {
        let (scope, inner) = (layer.at(name), config.num_heads * config.d_kv);
        let load = |name| Linear::load(&scope.at(name), config.d_model, inner, false);
        Ok(Self {
            // T5 folds the usual scale into its weights.
            attention: Attention {
                heads: config.num_heads,
                scale: 1.0,
                dropout: config.dropout_rate,
            },
            norm: norm(&layer.at("layer_norm"), config)?,
            query: load("q")?,
            key: load("k")?,
            value: load("v")?,
            output: Linear::load(&scope.at("o"), inner, config.d_model, false)?,
        })
    }

    /// Projects the attention output `mixed`, and adds it to the sublayer's `input`.
    pub fn finish(&self, input: &Tensor, mixed: &Tensor, pass: &Pass) -> Tensor {
        self.output.forward_then(mixed, Epilogue::added_to(input, self.attention.dropout), pass)
    }
}

pub(super) struct FeedForward {
    norm: RmsNorm,
    widen: Linear,
    gated: Option<Linear>,
    narrow: Linear,
    activation: Activation,
    dropout: f64,
}

impl FeedForward {
    pub fn load(layer: &Scope, config: &Config) -> Result<Self> {
        let (scope, (activation, is_gated)) = (layer.at("DenseReluDense"), config.feed_forward()?);
        let widen = |name| Linear::load(&scope.at(name), config.d_model, config.d_ff, false);
        Ok(Self {
            norm: norm(&layer.at("layer_norm"), config)?,
            widen: widen(if is_gated { "wi_0" } else { "wi" })?,
            gated: is_gated.then(|| widen("wi_1")).transpose()?,
            narrow: Linear::load(&scope.at("wo"), config.d_ff, config.d_model, false)?,
            activation,
            dropout: config.dropout_rate,
        })
    }

    pub fn forward(&self, states: &Tensor, pass: &Pass) -> Tensor {
        let (normed, dropout) = (self.norm.operand(states, pass), self.dropout);
        let factor = self.gated.as_ref().map(|gated| gated.forward(&normed, pass));
        let then =
            Epilogue { factor: factor.as_ref(), dropout, ..Epilogue::activated(self.activation) };
        let wide = self.widen.forward_then(&normed, then, pass);
        self.narrow.forward_then(&wide, Epilogue::added_to(states, dropout), pass)
    }
}

/// A learned bias per head for each bucket of distances, shared by all layers of a stack.
pub(super) struct RelativeBias {
    /// `[buckets, heads]`
    table: Tensor,
    max_distance: i64,
    looks_ahead: bool,
}

impl RelativeBias {
    pub fn load(scope: &Scope, config: &Config, looks_ahead: bool) -> Result<Self> {
        let table =
            scope.load("weight", &[config.relative_attention_num_buckets, config.num_heads])?;
        Ok(Self { table, max_distance: config.relative_attention_max_distance, looks_ahead })
    }

    /// Near distances have a bucket each, and far ones share buckets that widen geometrically. The
    /// arithmetic is in fp32, as in transformers, because rounding decides the buckets' bounds.
    fn buckets(&self, offsets: &Tensor) -> Tensor {
        let per_side = self.table.size()[0] / if self.looks_ahead { 2 } else { 1 };
        let (distance, exact) = (offsets.abs(), per_side / 2);
        let scale = (self.max_distance as f64 / exact as f64).ln();
        let far = (distance.clamp_min(1).to_kind(Kind::Float) / exact as f64).log() / scale
            * (per_side - exact) as f64;
        let bucket = distance.where_self(
            &distance.lt(exact),
            &(far.to_kind(Kind::Int64) + exact).clamp_max(per_side - 1),
        );
        if self.looks_ahead { bucket + offsets.gt(0) * per_side } else { bucket }
    }

    /// From key minus query positions `[batch, queries, keys]` to `[batch, heads, queries, keys]`,
    /// with `-inf` where `is_hidden`.
    pub fn at(&self, offsets: &Tensor, is_hidden: Option<&Tensor>) -> Tensor {
        let [hidden_bucket, heads] = [0, 1].map(|axis| self.table.size()[axis]);
        let mut buckets = self.buckets(offsets);
        if let Some(is_hidden) = is_hidden {
            buckets = buckets.masked_fill(is_hidden, hidden_bucket);
        }
        let by_head = self.table.tr().pad([0, 1], "constant", f64::NEG_INFINITY);
        // Each query gathers from its own view of the table, so that the backward pass does not add
        // millions of values onto the same few addresses.
        let (batch, queries) = (offsets.size()[0], offsets.size()[1]);
        let tables = by_head.unsqueeze(1).expand([batch, heads, queries, -1], false);
        tables.gather(3, &buckets.unsqueeze(1).expand([-1, heads, -1, -1], false), false)
    }
}

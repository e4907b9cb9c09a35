//! LED's decoder, which is BART's.

use std::rc::Rc;

use tch::Tensor;

use super::config::Config;
use super::layers::{self, Embeddings, FeedForward, Residual, projection};
use super::names::{LOGITS_BIAS, TABLES};
use crate::Result;
use crate::modules::backbone::Backbone;
use crate::modules::backbone::decoder::{DecoderEnds, DecoderLayer, EncoderDecoder};
use crate::modules::backbone::embedding::TokenTable;
use crate::nn::attention::{Attention, LayerCache, hiding};
use crate::nn::{Init, Linear, Pass, Scope, indices};

pub(super) fn load(
    root: &Scope,
    config: &Config,
    table: &TokenTable,
    shared: &Tensor,
    encoder: Box<dyn Backbone>,
) -> Result<Box<dyn Backbone>> {
    let scope = root.at("led.decoder");
    let tokens = table.load_or_share(root, TABLES.decoder, shared)?;
    let ends = Embeddings::load(&scope, config, &tokens, config.max_decoder_position_embeddings)?;
    let layer = |index| Layer::load(&scope.at("layers").at(index), config).map(Rc::new);
    let layers = (0..config.decoder_layers).map(layer).collect::<Result<_>>()?;
    // transformers keeps this bias constant, and models saved without their head have none.
    let (shape, rows) = ([1, config.vocab_size], table.tokens as i64);
    let load_bias = || root.load_grown(LOGITS_BIAS, &shape, 1, rows, Init::Constant(0.0));
    let bias = root.has(LOGITS_BIAS).then(load_bias).transpose()?;
    let weight = match config.tie_word_embeddings {
        true => table.load_or_share(root, TABLES.head, shared)?,
        false => table.load(root, TABLES.head)?,
    };
    let head = Linear::tied(weight, bias.map(|bias| bias.set_requires_grad(false).squeeze_dim(0)));
    Ok(Box::new(EncoderDecoder { encoder, ends, layers, head, output_scale: 1.0 }))
}

impl DecoderEnds for Embeddings {
    fn embed(&self, ids: &Tensor, past: i64, pass: &Pass) -> Tensor {
        self.normalise(&self.look_up(ids, &indices(past..past + ids.size()[1], ids.device())), pass)
    }

    fn bias(&self, offsets: &Tensor) -> Tensor {
        hiding(&offsets.gt(0)).unsqueeze(0).unsqueeze(0)
    }
}

struct AttentionBlock {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    residual: Residual,
}

impl AttentionBlock {
    fn load(scope: &Scope, name: &str, config: &Config) -> Result<Self> {
        let load = |part| projection(&scope.at(name), part, config);
        Ok(Self {
            query: load("q_proj")?,
            key: load("k_proj")?,
            value: load("v_proj")?,
            output: load("out_proj")?,
            residual: Residual::load(scope, &format!("{name}_layer_norm"), config)?,
        })
    }

    fn finish(&self, input: &Tensor, mixed: &Tensor, pass: &Pass) -> Tensor {
        self.output.forward_then(mixed, self.residual.around(input), pass)
    }
}

struct Layer {
    attention: Attention,
    own: AttentionBlock,
    cross: AttentionBlock,
    feed_forward: FeedForward,
    layer_drop: f64,
}

impl Layer {
    fn load(scope: &Scope, config: &Config) -> Result<Self> {
        Ok(Self {
            attention: layers::attention(config, config.decoder_attention_heads),
            own: AttentionBlock::load(scope, "self_attn", config)?,
            cross: AttentionBlock::load(scope, "encoder_attn", config)?,
            feed_forward: FeedForward::load(scope, config, config.decoder_ffn_dim)?,
            layer_drop: config.decoder_layerdrop,
        })
    }
}

impl DecoderLayer for Layer {
    fn forward(
        &self,
        states: &Tensor,
        bias: &Tensor,
        memory: &Tensor,
        cache: &mut LayerCache,
        pass: &Pass,
    ) -> Tensor {
        let Self { attention, own, cross, feed_forward, layer_drop } = self;
        let input = states;
        let projected = [&own.query, &own.key, &own.value].map(|map| map.forward(states, pass));
        let states =
            own.finish(states, &attention.attend_to_past(projected, bias, cache, pass), pass);
        let (queries, maps) = (cross.query.forward(&states, pass), [&cross.key, &cross.value]);
        let mixed = attention.attend_to_memory(&queries, memory, maps, cache, pass);
        let output = feed_forward.forward(&cross.finish(&states, &mixed, pass), pass);
        layers::layer_drop(input, output, *layer_drop, pass)
    }
}

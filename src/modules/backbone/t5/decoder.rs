//! The decoder of T5 and LongT5.

use std::rc::Rc;

use tch::Tensor;

use super::config::Config;
use super::layers::{AttentionBlock, FeedForward, RelativeBias, norm};
use super::names::TABLES;
use crate::Result;
use crate::modules::backbone::Backbone;
use crate::modules::backbone::decoder::{DecoderEnds, DecoderLayer, EncoderDecoder};
use crate::modules::backbone::embedding::TokenTable;
use crate::nn::attention::LayerCache;
use crate::nn::{Linear, Pass, RmsNorm, Scope, embed_tokens};

pub(super) fn load(
    root: &Scope,
    config: &Config,
    table: &TokenTable,
    shared: &Tensor,
    encoder: Box<dyn Backbone>,
) -> Result<Box<dyn Backbone>> {
    let scope = root.at("decoder");
    let ends = Ends {
        tokens: table.load_or_share(root, TABLES.decoder, shared)?,
        bias: RelativeBias::load(
            &scope.at("block.0.layer.0.SelfAttention.relative_attention_bias"),
            config,
            false,
        )?,
        final_norm: norm(&scope.at("final_layer_norm"), config)?,
        dropout: config.dropout_rate,
    };
    let layer = |index| {
        let scope = scope.at("block").at(index);
        Ok(Rc::new(Layer {
            own: AttentionBlock::load(&scope.at("layer.0"), "SelfAttention", config)?,
            cross: AttentionBlock::load(&scope.at("layer.1"), "EncDecAttention", config)?,
            feed_forward: FeedForward::load(&scope.at("layer.2"), config)?,
        }))
    };
    let layers = (0..config.num_decoder_layers.unwrap_or(config.num_layers))
        .map(layer)
        .collect::<Result<_>>()?;
    // `long-t5-local` has no head of its own, though its configuration calls the head untied.
    let head = Linear::tied(table.load_or_share(root, TABLES.head, shared)?, None);
    Ok(Box::new(EncoderDecoder {
        encoder,
        ends,
        layers,
        head,
        output_scale: config.output_scale(),
    }))
}

struct Ends {
    tokens: Tensor,
    bias: RelativeBias,
    final_norm: RmsNorm,
    dropout: f64,
}

impl DecoderEnds for Ends {
    fn embed(&self, ids: &Tensor, _past: i64, pass: &Pass) -> Tensor {
        pass.dropout(&embed_tokens(&self.tokens, ids), self.dropout)
    }

    fn bias(&self, offsets: &Tensor) -> Tensor {
        self.bias.at(&offsets.unsqueeze(0), Some(&offsets.gt(0)))
    }

    fn finish(&self, states: Tensor, pass: &Pass) -> Tensor {
        pass.dropout(&self.final_norm.forward(&states), self.dropout)
    }
}

struct Layer {
    own: AttentionBlock,
    cross: AttentionBlock,
    feed_forward: FeedForward,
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
        let Self { own, cross, feed_forward } = self;
        let normed = own.norm.operand(states, pass);
        let projected = [&own.query, &own.key, &own.value].map(|map| map.forward(&normed, pass));
        let states =
            own.finish(states, &own.attention.attend_to_past(projected, bias, cache, pass), pass);

        let queries = cross.query.forward(&cross.norm.operand(&states, pass), pass);
        let maps = [&cross.key, &cross.value];
        let mixed = cross.attention.attend_to_memory(&queries, memory, maps, cache, pass);
        feed_forward.forward(&cross.finish(&states, &mixed, pass), pass)
    }
}

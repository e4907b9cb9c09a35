//! Warm-starts LongT5 from T5. The few new tensors get values that change T5's outputs little.

use tch::Kind;

use super::config::Config;
use crate::nn::Weights;

pub(super) fn extend_weights(weights: &mut Weights, config: &Config) {
    let attention = config.encoder_attention_name();
    weights.rename(|name| match name.starts_with("encoder.") {
        true => name.replace(".SelfAttention.", &format!(".{attention}.")),
        false => name.to_owned(),
    });
    if !config.has_global_blocks() {
        return;
    }
    for block in 0..config.num_layers {
        // A block's summary starts out as large as a token. With the usual weight of 1 it would be
        // about ten times larger, and drown the window.
        let layer = format!("encoder.block.{block}.layer.0");
        let (new, source) = (
            format!("{layer}.{attention}.global_input_layer_norm.weight"),
            format!("{layer}.layer_norm.weight"),
        );
        weights.derive_new(&new, &source, |weight| {
            Ok(weight.ones_like() * weight.abs().mean(Kind::Float))
        });
    }
    // Summaries stand in for distant tokens, so each head starts with its bias for the most distant.
    let table = |name: &str| format!("encoder.block.0.layer.0.{attention}.{name}.weight");
    let buckets = config.relative_attention_num_buckets;
    weights.derive_new(
        &table("global_relative_attention_bias"),
        &table("relative_attention_bias"),
        move |bias| {
            Ok(bias.zeros_like() + (bias.f_get(buckets / 2 - 1)? + bias.f_get(buckets - 1)?) / 2.0)
        },
    );
}

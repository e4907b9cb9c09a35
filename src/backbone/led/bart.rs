//! Extends BART to LED as LED's authors did, with no further training.

use serde::Deserialize;

use super::config::{Config, Windows};
use crate::Result;
use crate::backbone::Checkpoint;
use crate::nn::{Weights, embed, indices};
use crate::support::error::require;

const POSITIONS: usize = 16384;
const WINDOW: i64 = 1024;
/// BART's position tables start with rows that it never uses; LED's do not.
const UNUSED_ROWS: i64 = 2;

#[derive(Deserialize)]
struct BartOnly {
    max_position_embeddings: i64,
    #[serde(default)]
    scale_embedding: bool,
}

pub(super) fn extended_config(checkpoint: &Checkpoint, max_tokens: usize) -> Result<Config> {
    let bart: BartOnly = checkpoint.config()?;
    require!(
        !bart.scale_embedding,
        "{} scales its embeddings, which LED cannot",
        checkpoint.name()
    );
    Ok(Config {
        max_encoder_position_embeddings: POSITIONS.max(max_tokens) as i64,
        max_decoder_position_embeddings: bart.max_position_embeddings,
        attention_window: Windows::All(WINDOW),
        attention_dropout: 0.0,
        activation_dropout: 0.0,
        ..checkpoint.config()?
    })
}

pub(super) fn extend_weights(weights: &mut Weights, config: &Config) {
    let period = config.max_decoder_position_embeddings;
    for (stack, positions) in
        [("encoder", config.max_encoder_position_embeddings), ("decoder", period)]
    {
        let name = format!("led.{stack}.embed_positions.weight");
        weights.derive(&name, &name, move |table| {
            let used = table.f_narrow(0, UNUSED_ROWS, period)?;
            Ok(embed(
                &used,
                &indices((0..positions).map(|position| position % period), used.device()),
            ))
        });
    }
    let copies = [
        ("longformer_self_attn.query", "q_proj"),
        ("longformer_self_attn.key", "k_proj"),
        ("longformer_self_attn.value", "v_proj"),
        ("longformer_self_attn.query_global", "q_proj"),
        ("longformer_self_attn.key_global", "k_proj"),
        ("longformer_self_attn.value_global", "v_proj"),
        ("output", "out_proj"),
    ];
    for (layer, (led, bart), part) in
        itertools::iproduct!(0..config.encoder_layers, copies, ["weight", "bias"])
    {
        let name = |projection| format!("led.encoder.layers.{layer}.self_attn.{projection}.{part}");
        weights.derive(&name(led), &name(bart), Ok);
    }
}

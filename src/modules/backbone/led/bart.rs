//! Extends BART to LED as LED's authors did, with no further training.

use anyhow::ensure;
use serde::Deserialize;

use super::config::{ALIASES, Config, Windows};
use crate::Result;
use crate::modules::backbone::Checkpoint;
use crate::nn::{Weights, embed, indices};
use crate::support::error::require;

const POSITIONS: usize = 16384;
/// transformers' default for `max_position_embeddings`.
const BART_POSITIONS: u32 = 1024;
const WINDOW: i64 = 1024;
/// BART's position tables start with rows that it never uses; LED's do not.
const UNUSED_ROWS: i64 = 2;

#[derive(Deserialize)]
struct BartOnly {
    max_position_embeddings: Option<u32>,
    #[serde(default)]
    scale_embedding: bool,
}

pub(super) fn extended_config(checkpoint: &Checkpoint, max_tokens: usize) -> Result<Config> {
    let settings = checkpoint.settings(&ALIASES[..3])?;
    let bart: BartOnly = checkpoint.parse_config(settings.clone())?;
    require!(
        !bart.scale_embedding,
        "{}: `scale_embedding` is not supported, since LED does not scale its embeddings",
        checkpoint.name()
    );
    let positions = bart.max_position_embeddings.unwrap_or(BART_POSITIONS);
    require!(positions > 0, "{}: `max_position_embeddings` is 0", checkpoint.name());
    Ok(Config {
        max_encoder_position_embeddings: POSITIONS.max(max_tokens) as i64,
        max_decoder_position_embeddings: positions.into(),
        attention_window: Windows::All(WINDOW),
        attention_dropout: 0.0,
        activation_dropout: 0.0,
        ..checkpoint.parse_config(settings)?
    })
}

/// BART unchanged. transformers pads an LED's input to a whole window, which needs positions too.
pub(super) fn whole_config(checkpoint: &Checkpoint) -> Result<Config> {
    let (extended, own) = (extended_config(checkpoint, 0)?, Config::read(checkpoint)?);
    let window = 2 * extended.max_decoder_position_embeddings;
    Ok(Config {
        max_encoder_position_embeddings: window,
        attention_window: Windows::All(window),
        attention_dropout: own.attention_dropout,
        activation_dropout: own.activation_dropout,
        ..extended
    })
}

pub(super) fn extend_weights(weights: &mut Weights, config: &Config) {
    let period = config.max_decoder_position_embeddings;
    for (stack, positions) in
        [("encoder", config.max_encoder_position_embeddings), ("decoder", period)]
    {
        let name = format!("led.{stack}.embed_positions.weight");
        weights.derive(&name, &name, move |table| {
            let rows = table.size().first().copied().unwrap_or_default();
            ensure!(
                rows == UNUSED_ROWS + period,
                "it has {rows} rows, but `max_position_embeddings` is {period}"
            );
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

//! The Longformer Encoder-Decoder (Beltagy et al., 2020).

mod bart;
mod config;
mod decoder;
mod encoder;
mod layers;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::embedding::{self, TokenTable};
use super::{Architecture, Backbone, BackboneInfo, Checkpoint, CheckpointName, Encoder, names};
use crate::Result;
use crate::data::input::SpecialTokens;
use crate::nn::{Init, Scope, Weights};
use crate::support::error::{Blame, require};
use config::{Config, Windows};

/// The standard deviation of LED's token embeddings, as the structure paper measured it.
const TABLE_DEVIATION: f64 = 0.0305;

/// LED: attention within a window, plus global attention for the question.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Led {
    /// An LED checkpoint, or a BART one to extend to LED: a hub name or a folder.
    checkpoint: CheckpointName,
    /// Longer inputs lose their end.
    #[schemars(range(min = 8, max = 1_048_576))]
    max_tokens: usize,
    /// The width of the attention window, half to each side, in place of the checkpoint's.
    #[schemars(range(min = 2, max = 1_048_576), extend("multipleOf" = 2))]
    window: Option<i64>,
    /// Dropout between layers, in place of the checkpoint's.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: Option<f64>,
}

impl Default for Led {
    fn default() -> Self {
        Self {
            checkpoint: CheckpointName("allenai/led-base-16384".to_owned()),
            max_tokens: 16384,
            window: None,
            dropout: None,
        }
    }
}

impl Encoder for Led {
    fn checkpoint(&self) -> &CheckpointName {
        &self.checkpoint
    }

    fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    fn other_route(&self) -> Option<&str> {
        Some(
            "LED is BART with longer positions: `--set encoder.checkpoint=facebook/bart-base` extends BART as LED's authors did.",
        )
    }

    fn open(&self, checkpoint: &Checkpoint) -> Result<Box<dyn Architecture>> {
        let from_bart = checkpoint.model_type(&["led", "bart"])? == "bart";
        let mut config: Config = if from_bart {
            bart::extended_config(checkpoint, self.max_tokens)?
        } else {
            Config::read(checkpoint)?
        };
        config.attention_window = self.window.map_or(config.attention_window, Windows::All);
        config.dropout = self.dropout.unwrap_or(config.dropout);
        config.check().blame(checkpoint.name())?;
        let positions = config.max_encoder_position_embeddings;
        require!(
            self.max_tokens as i64 <= positions,
            "`encoder.max_tokens` is {}, but {} has {positions} positions; add `--set encoder.max_tokens={positions}`",
            self.max_tokens,
            checkpoint.name()
        );
        Ok(Box::new(LedArchitecture { config, from_bart }))
    }
}

struct LedArchitecture {
    config: Config,
    from_bart: bool,
}

impl Architecture for LedArchitecture {
    fn info(&self) -> BackboneInfo {
        let config = &self.config;
        let (end, other_ends) = config.eos_token_id.split(config::END);
        let special =
            SpecialTokens::new(Some(config.bos_token_id), end, config.decoder_start_token_id);
        let conversion = format!(
            "BART extended to LED with {} positions",
            config.max_encoder_position_embeddings
        );
        BackboneInfo {
            max_target_tokens: Some(config.max_decoder_position_embeddings as usize),
            conversion: self.from_bart.then_some(conversion),
            other_ends,
            ..BackboneInfo::new(
                config.d_model,
                config.vocab_size as usize,
                special,
                TABLE_DEVIATION,
            )
        }
    }

    fn adapt(&self, weights: &mut Weights) -> Result<()> {
        // fairseq left these in the checkpoints that were converted from it.
        weights.expect_unused(|name| name.ends_with("coder.version"));
        names::normalize(weights, "encoder.layers.", "led.")?;
        if self.from_bart {
            bart::extend_weights(weights, &self.config);
        }
        embedding::adapt(weights, "led.", self.config.tie_word_embeddings)
    }

    fn build(&self, scope: &Scope, tokens: usize, with_decoder: bool) -> Result<Backbone> {
        let config = &self.config;
        let table = TokenTable {
            stored_rows: config.vocab_size,
            hidden: config.d_model,
            tokens,
            new_rows: Init::Normal(config.init_std),
        };
        let shared = table.load(scope, "led.shared.weight")?;
        Ok(Backbone {
            encoder: Box::new(encoder::LedEncoder::load(
                &scope.at("led.encoder"),
                config,
                &shared,
            )?),
            decoder: with_decoder
                .then(|| decoder::load(scope, config, &table, &shared))
                .transpose()?,
        })
    }

    fn config(&self, tokens: usize) -> Result<Value> {
        let vocab_size = self.config.vocab_size.max(tokens as i64);
        Ok(serde_json::to_value(Config { vocab_size, ..self.config.clone() })?)
    }
}

//! The Longformer Encoder-Decoder (Beltagy et al., 2020).

mod bart;
mod config;
mod decoder;
mod encoder;
mod layers;
mod names;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::Tensor;

use super::embedding::TokenTable;
use super::{
    Architecture, Backbone, BackboneInfo, Checkpoint, CheckpointName, Encoder, TensorNames,
};
use crate::Result;
use crate::data::input::Vocabulary;
use crate::nn::{Init, Scope, Weights};
use crate::support::error::Blame;
use config::{Config, Windows};
use names::TABLES;

/// The standard deviation of LED's token embeddings, as the structure paper measured it.
const EMBEDDING_STD: f64 = 0.0305;

/// LED: attention within a window, plus global attention for the question.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Led {
    /// An LED checkpoint, or a BART one to extend to LED: a hub name or a folder.
    checkpoint: CheckpointName,
    /// The most tokens of an input; longer ones are truncated.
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

    fn download_hint(&self) -> Option<&str> {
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
        checkpoint.require_positions(self.max_tokens, positions)?;
        let conversion =
            from_bart.then(|| format!("BART extended to LED with {positions} positions"));
        Ok(Box::new(LedArchitecture { config, conversion }))
    }
}

/// BART, in which every token attends to all others.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Bart {
    /// A BART checkpoint: a hub name or a folder.
    checkpoint: CheckpointName,
    /// The most tokens of an input; longer ones are truncated. The encoder `led` reads more.
    #[schemars(range(min = 8))]
    max_tokens: usize,
}

impl Default for Bart {
    fn default() -> Self {
        Self { checkpoint: CheckpointName("facebook/bart-base".to_owned()), max_tokens: 1024 }
    }
}

impl Encoder for Bart {
    fn checkpoint(&self) -> &CheckpointName {
        &self.checkpoint
    }

    fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    /// BART runs, and is saved, as an LED whose window holds any input.
    fn open(&self, checkpoint: &Checkpoint) -> Result<Box<dyn Architecture>> {
        let from_bart = checkpoint.model_type(&["bart", "led"])? == "bart";
        let config =
            if from_bart { bart::whole_config(checkpoint)? } else { Config::read(checkpoint)? };
        config.check().blame(checkpoint.name())?;
        let reach =
            config.radii().into_iter().fold(config.max_encoder_position_embeddings, i64::min);
        checkpoint.require_positions(self.max_tokens, reach)?;
        let conversion = from_bart.then(|| "BART in LED's layout".to_owned());
        Ok(Box::new(LedArchitecture { config, conversion }))
    }
}

struct LedArchitecture {
    config: Config,
    /// Set if the checkpoint is BART.
    conversion: Option<String>,
}

impl Architecture for LedArchitecture {
    fn vocab_size(&self) -> usize {
        self.config.vocab_size as usize
    }

    fn info(&self, _: &Vocabulary) -> Result<BackboneInfo> {
        let config = &self.config;
        let start = Some(config.bos_token_id);
        let frame = config.eos_token_id.frame(start, config::END, config.decoder_start_token_id);
        Ok(BackboneInfo {
            max_target_tokens: Some(config.max_decoder_position_embeddings as usize),
            conversion: self.conversion.clone(),
            ..BackboneInfo::new(config.d_model, EMBEDDING_STD, frame)
        })
    }

    fn tensor_names(&self) -> TensorNames {
        names::TENSORS
    }

    fn adapt(&self, weights: &mut Weights) -> Result<()> {
        names::PREFIX.normalize(weights)?;
        if self.conversion.is_some() {
            bart::extend_weights(weights, &self.config);
        }
        TABLES.adapt(weights, self.config.tie_word_embeddings)
    }

    fn build(&self, scope: &Scope, tokens: usize, with_decoder: bool) -> Result<Box<dyn Backbone>> {
        let config = &self.config;
        let table = TokenTable {
            stored_rows: config.vocab_size,
            hidden: config.d_model,
            tokens,
            new_rows: Init::Normal(config.init_std),
        };
        let shared = table.load(scope, TABLES.shared)?;
        let encoder =
            Box::new(encoder::LedEncoder::load(&scope.at("led.encoder"), config, &shared)?);
        if with_decoder {
            decoder::load(scope, config, &table, &shared, encoder)
        } else {
            Ok(encoder)
        }
    }

    fn config(&self, tokens: usize) -> Result<Value> {
        let vocab_size = self.config.vocab_size.max(tokens as i64);
        Ok(serde_json::to_value(Config { vocab_size, ..self.config.clone() })?)
    }

    fn export(&self, tensors: &mut Vec<(String, Tensor)>) -> Option<&'static str> {
        // Without tying, transformers would draw each stack's own table at random.
        for table in [TABLES.encoder, TABLES.decoder] {
            let find = |wanted: &str| tensors.iter().find(|(name, _)| name == wanted);
            if !self.config.tie_word_embeddings && find(table).is_none() {
                let shared = find(TABLES.shared)?.1.shallow_clone();
                tensors.push((table.to_owned(), shared));
            }
        }
        Some("LEDForConditionalGeneration")
    }
}

//! T5 (Raffel et al., 2020) and LongT5 (Guo et al., 2022), which differ only in what the encoder's
//! tokens attend to.

mod config;
mod decoder;
mod encoder;
mod layers;
mod names;
mod warm_start;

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
use crate::support::error::{Blame, require};
use config::{Config, LongAttention};
use names::TABLES;

/// The standard deviation of LongT5's token embeddings, as the structure paper measured it.
const EMBEDDING_STD: f64 = 4.875;

/// T5 1.0, 1.1 or Flan-T5: every token attends to all others.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct T5 {
    /// A T5 checkpoint: a hub name or a folder.
    checkpoint: CheckpointName,
    /// The most tokens of an input; longer ones are truncated. Time and memory are quadratic in it.
    #[schemars(range(min = 8, max = 16384))]
    max_tokens: usize,
    /// Dropout everywhere in the model, in place of the checkpoint's.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: Option<f64>,
}

impl Default for T5 {
    fn default() -> Self {
        Self {
            checkpoint: CheckpointName("google-t5/t5-base".to_owned()),
            max_tokens: 512,
            dropout: None,
        }
    }
}

impl Encoder for T5 {
    fn checkpoint(&self) -> &CheckpointName {
        &self.checkpoint
    }

    fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    fn open(&self, checkpoint: &Checkpoint) -> Result<Box<dyn Architecture>> {
        let config = Config::read(checkpoint, checkpoint.model_type(&["t5", "mt5"])?)?;
        T5Architecture::open(checkpoint, config, self.dropout, false)
    }
}

/// LongT5: attention within a radius, and optionally to a summary of each block of tokens.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct LongT5 {
    /// A LongT5 checkpoint, or a T5 one to warm-start from: a hub name or a folder.
    checkpoint: CheckpointName,
    /// The most tokens of an input; longer ones are truncated.
    #[schemars(range(min = 8, max = 1_048_576))]
    max_tokens: usize,
    /// The attention to give a T5 checkpoint, by default "transient-global". A LongT5 checkpoint
    /// keeps its own.
    attention: Option<LongAttention>,
    /// How many tokens to either side a token attends to, in place of the checkpoint's.
    #[schemars(range(min = 1, max = 1_048_576))]
    radius: Option<i64>,
    /// Dropout everywhere in the model, in place of the checkpoint's.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: Option<f64>,
}

impl Default for LongT5 {
    fn default() -> Self {
        let checkpoint = CheckpointName("google/long-t5-tglobal-base".to_owned());
        Self { checkpoint, max_tokens: 8192, attention: None, radius: None, dropout: None }
    }
}

impl Encoder for LongT5 {
    fn checkpoint(&self) -> &CheckpointName {
        &self.checkpoint
    }

    fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    fn download_hint(&self) -> Option<&str> {
        Some(
            "`--set encoder.checkpoint=google/flan-t5-base` warm-starts the same architecture from T5. That is not Google's LongT5, which was pre-trained on its own.",
        )
    }

    fn open(&self, checkpoint: &Checkpoint) -> Result<Box<dyn Architecture>> {
        let model_type = checkpoint.model_type(&["longt5", "t5", "mt5"])?;
        let (mut config, from_t5) = (Config::read(checkpoint, model_type)?, model_type != "longt5");
        let attention = if from_t5 {
            self.attention.unwrap_or(LongAttention::TransientGlobal)
        } else {
            config.encoder_attention_type.unwrap_or(LongAttention::Local)
        };
        require!(
            self.attention.is_none_or(|wanted| wanted == attention),
            "{} has {attention} attention, which `encoder.attention` cannot change",
            checkpoint.name()
        );
        config.encoder_attention_type = Some(attention);
        config.local_radius = self.radius.unwrap_or(config.local_radius);
        T5Architecture::open(checkpoint, config, self.dropout, from_t5)
    }
}

struct T5Architecture {
    config: Config,
    is_warm_start: bool,
}

impl T5Architecture {
    fn open(
        checkpoint: &Checkpoint,
        mut config: Config,
        dropout: Option<f64>,
        is_warm_start: bool,
    ) -> Result<Box<dyn Architecture>> {
        config.dropout_rate = dropout.unwrap_or(config.dropout_rate);
        config.check().blame(checkpoint.name())?;
        Ok(Box::new(Self { config, is_warm_start }))
    }
}

impl Architecture for T5Architecture {
    fn vocab_size(&self) -> usize {
        self.config.vocab_size as usize
    }

    fn info(&self, _: &Vocabulary) -> Result<BackboneInfo> {
        let config = &self.config;
        let frame = config.eos_token_id.frame(None, config::END, config.decoder_start_token_id);
        let attention = config.encoder_attention_type.filter(|_| self.is_warm_start);
        let conversion = attention.map(|attention| {
            format!("T5 warm-started with {attention} attention, which is not Google's LongT5")
        });
        Ok(BackboneInfo { conversion, ..BackboneInfo::new(config.d_model, EMBEDDING_STD, frame) })
    }

    fn tensor_names(&self) -> TensorNames {
        names::TENSORS
    }

    fn adapt(&self, weights: &mut Weights) -> Result<()> {
        names::PREFIX.normalize(weights)?;
        if self.is_warm_start {
            warm_start::extend_weights(weights, &self.config);
        }
        let is_tied = self.config.tie_word_embeddings || !weights.contains(TABLES.head);
        TABLES.adapt(weights, is_tied)
    }

    fn build(&self, scope: &Scope, tokens: usize, with_decoder: bool) -> Result<Box<dyn Backbone>> {
        let config = &self.config;
        let table = TokenTable {
            stored_rows: config.vocab_size,
            hidden: config.d_model,
            tokens,
            new_rows: Init::Normal(config.initializer_factor),
        };
        let shared = table.load(scope, TABLES.shared)?;
        let encoder = Box::new(encoder::T5Encoder::load(&scope.at("encoder"), config, &shared)?);
        if with_decoder {
            decoder::load(scope, config, &table, &shared, encoder)
        } else {
            Ok(encoder)
        }
    }

    fn config(&self, tokens: usize) -> Result<Value> {
        let vocab_size = self.config.vocab_size.max(tokens as i64);
        let mut config = serde_json::to_value(Config { vocab_size, ..self.config.clone() })?;
        config["model_type"] =
            if self.config.encoder_attention_type.is_some() { "longt5" } else { "t5" }.into();
        Ok(config)
    }

    fn export(&self, _: &mut Vec<(String, Tensor)>) -> Option<&'static str> {
        Some(match self.config.encoder_attention_type {
            Some(_) => "LongT5ForConditionalGeneration",
            None => "T5ForConditionalGeneration",
        })
    }
}

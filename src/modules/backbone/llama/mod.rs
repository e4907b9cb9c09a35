//! Decoder-only models of Llama's shape: Llama, Qwen2, Qwen3 and Mistral.

mod chat;
mod config;
mod decoding;
mod layer;
mod network;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tch::Tensor;

use super::names::Prefix;
use super::{
    Architecture, Backbone, BackboneInfo, Checkpoint, CheckpointName, Encoder, TensorNames,
    embedding,
};
use crate::Result;
use crate::data::input::Vocabulary;
use crate::nn::{Scope, Weights};
use chat::Chat;
use config::{Config, Family};

const TABLE: &str = "model.embed_tokens.weight";
const HEAD: &str = "lm_head.weight";

/// Llama, Qwen2, Qwen3 or Mistral: causal attention, and answers that continue the input. The state
/// of a node is that of its last token.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Llama {
    /// A Llama, Qwen2, Qwen3 or Mistral checkpoint: a hub name or a folder.
    checkpoint: CheckpointName,
    /// The most tokens of a segment, with those of the chat template and without the answer's.
    #[schemars(range(min = 8, max = 1_048_576))]
    max_tokens: usize,
    /// Lays each input out as a user's turn, if the checkpoint has a chat template.
    chat: bool,
    /// The dropout rate of the attention weights, in place of the checkpoint's.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: Option<f64>,
}

impl Default for Llama {
    fn default() -> Self {
        let checkpoint = CheckpointName("Qwen/Qwen3-1.7B".to_owned());
        Self { checkpoint, max_tokens: 8192, chat: true, dropout: None }
    }
}

impl Encoder for Llama {
    fn checkpoint(&self) -> &CheckpointName {
        &self.checkpoint
    }

    fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    fn open(&self, checkpoint: &Checkpoint) -> Result<Box<dyn Architecture>> {
        let config = Config::read(checkpoint, self.dropout)?;
        checkpoint.require_positions(self.max_tokens, config.positions)?;
        let chat = Chat::read(checkpoint, &config.keys, self.chat)?;
        Ok(Box::new(Model { config, chat }))
    }
}

struct Model {
    config: Config,
    chat: Chat,
}

impl Architecture for Model {
    fn vocab_size(&self) -> usize {
        self.config.keys.vocab_size as usize
    }

    fn info(&self, vocabulary: &Vocabulary) -> Result<BackboneInfo> {
        let keys = &self.config.keys;
        Ok(BackboneInfo::new(
            keys.hidden_size,
            keys.initializer_range,
            self.chat.frame(vocabulary)?,
        ))
    }

    fn tensor_names(&self) -> TensorNames {
        TensorNames {
            token_embeddings: &["embed_tokens."],
            never_redrawn: &["norm."],
            decoder: &[],
            output_layer: &[HEAD],
            // Older versions of transformers saved the frequencies.
            ignored: &["rotary_emb."],
        }
    }

    fn adapt(&self, weights: &mut Weights) -> Result<()> {
        let modules = &["embed_tokens.", "layers.", "norm."];
        Prefix { wanted: "model.", layers: "layers.", modules, outside: &[HEAD] }
            .normalize(weights)?;
        if self.config.keys.tie_word_embeddings {
            embedding::tie(weights, TABLE, HEAD)
        } else {
            Ok(())
        }
    }

    fn build(&self, scope: &Scope, tokens: usize, generates: bool) -> Result<Box<dyn Backbone>> {
        Ok(Box::new(network::Network::load(scope, &self.config, tokens, generates)?))
    }

    fn config(&self, tokens: usize) -> Result<Value> {
        let vocab_size = self.config.keys.vocab_size.max(tokens as i64);
        let ends = &self.chat.ends;
        let ends = ends.iter().exactly_one().map_or_else(|_| json!(ends), |only| json!(only));
        let changes = json!({ "vocab_size": vocab_size, "bos_token_id": self.chat.start, "eos_token_id": ends });
        Ok(super::config::saved(&self.config.stored, changes))
    }

    fn files(&self) -> Vec<(&'static str, &str)> {
        self.chat.files()
    }

    fn export(&self, _: &mut Vec<(String, Tensor)>) -> Option<&'static str> {
        Some(match self.config.keys.model_type {
            Family::Llama => "LlamaForCausalLM",
            Family::Qwen2 => "Qwen2ForCausalLM",
            Family::Qwen3 => "Qwen3ForCausalLM",
            Family::Mistral => "MistralForCausalLM",
        })
    }
}

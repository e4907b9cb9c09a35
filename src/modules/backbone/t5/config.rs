//! The `config.json` of T5, mT5 and LongT5.

use std::fmt;

use anyhow::{Context, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Result;
use crate::modules::backbone::Checkpoint;
use crate::modules::backbone::config::EndTokens;
use crate::nn::Activation;

pub(super) const END: u32 = 1;
/// The `attribute_map` of transformers' config classes, except `num_hidden_layers`.
const ALIASES: [(&str, &str); 3] =
    [("hidden_size", "d_model"), ("num_attention_heads", "num_heads"), ("head_dim", "d_kv")];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum LongAttention {
    /// Only the tokens within the radius.
    Local,
    /// The tokens within the radius, and a summary of each block of tokens in the whole input.
    TransientGlobal,
}

impl fmt::Display for LongAttention {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Keys that a file leaves out take transformers' defaults.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    pub vocab_size: i64,
    pub d_model: i64,
    pub d_kv: i64,
    pub d_ff: i64,
    pub num_heads: i64,
    pub num_layers: usize,
    pub num_decoder_layers: Option<usize>,
    pub relative_attention_num_buckets: i64,
    pub relative_attention_max_distance: i64,
    pub feed_forward_proj: String,
    /// This and `is_gated_act` override what `feed_forward_proj` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dense_act_fn: Option<Activation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_gated_act: Option<bool>,
    pub dropout_rate: f64,
    pub layer_norm_epsilon: f64,
    pub initializer_factor: f64,
    pub tie_word_embeddings: bool,
    /// transformers 5 writes this key, and then always sets `tie_word_embeddings`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_decoder_outputs: Option<bool>,
    pub pad_token_id: u32,
    pub eos_token_id: EndTokens,
    pub decoder_start_token_id: u32,
    /// `None` is T5's full attention.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoder_attention_type: Option<LongAttention>,
    pub local_radius: i64,
    pub global_block_size: i64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 32128,
            d_model: 512,
            d_kv: 64,
            d_ff: 2048,
            num_heads: 8,
            num_layers: 6,
            num_decoder_layers: None,
            relative_attention_num_buckets: 32,
            relative_attention_max_distance: 128,
            feed_forward_proj: "relu".to_owned(),
            dense_act_fn: None,
            is_gated_act: None,
            dropout_rate: 0.1,
            layer_norm_epsilon: 1e-6,
            initializer_factor: 1.0,
            tie_word_embeddings: true,
            scale_decoder_outputs: None,
            pad_token_id: 0,
            eos_token_id: EndTokens::One(END),
            decoder_start_token_id: 0,
            encoder_attention_type: None,
            local_radius: 127,
            global_block_size: 16,
        }
    }
}

impl Config {
    /// `model_type` is the checkpoint's: `t5`, `mt5` or `longt5`.
    pub fn read(checkpoint: &Checkpoint, model_type: &str) -> Result<Self> {
        let mut settings = checkpoint.settings(&ALIASES)?;
        if model_type == "mt5" {
            // mT5 is T5 1.1 with other defaults. It never scales the decoder's states.
            for (key, default) in [
                ("vocab_size", json!(250112)),
                ("d_ff", json!(1024)),
                ("num_layers", json!(8)),
                ("num_heads", json!(6)),
                ("feed_forward_proj", json!("gated-gelu")),
            ] {
                settings.entry(key).or_insert(default);
            }
            settings.remove("scale_decoder_outputs");
            settings.insert("tie_word_embeddings".to_owned(), false.into());
        }
        // transformers applies this alias after the decoder has taken its depth from `num_layers`.
        if let Some(layers) = settings.remove("num_hidden_layers") {
            let before = settings.insert("num_layers".to_owned(), layers);
            let before = before.unwrap_or(Self::default().num_layers.into());
            settings.entry("num_decoder_layers").or_insert(before);
        }
        if model_type != "longt5" {
            settings.remove("encoder_attention_type");
        }
        checkpoint.parse_config(settings)
    }

    /// The feed-forward activation, and whether it gates a second projection.
    pub fn feed_forward(&self) -> Result<(Activation, bool)> {
        let name = match self.feed_forward_proj.as_str() {
            "gated-gelu" => "gelu_new",
            other => other.trim_start_matches("gated-"),
        };
        let named = || serde_json::from_value(name.into()).context("unknown `feed_forward_proj`");
        let is_gated = self.is_gated_act.unwrap_or(self.feed_forward_proj.starts_with("gated-"));
        Ok((self.dense_act_fn.map_or_else(named, Ok)?, is_gated))
    }

    /// The name of the attention module in an encoder block.
    pub fn encoder_attention_name(&self) -> &'static str {
        match self.encoder_attention_type {
            None => "SelfAttention",
            Some(LongAttention::Local) => "LocalSelfAttention",
            Some(LongAttention::TransientGlobal) => "TransientGlobalSelfAttention",
        }
    }

    pub fn has_global_blocks(&self) -> bool {
        self.encoder_attention_type == Some(LongAttention::TransientGlobal)
    }

    /// T5 1.0 shrinks the decoder's states before its tied head; later models do not.
    pub fn output_scale(&self) -> f64 {
        if self.scale_decoder_outputs.unwrap_or(self.tie_word_embeddings) {
            (self.d_model as f64).powf(-0.5)
        } else {
            1.0
        }
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.num_layers > 0 && self.num_heads > 0,
            "`num_layers` and `num_heads` must be positive"
        );
        ensure!(
            self.local_radius > 0 && self.global_block_size > 0,
            "`local_radius` and `global_block_size` must be positive"
        );
        ensure!(
            self.relative_attention_num_buckets >= 4,
            "`relative_attention_num_buckets` must be at least 4"
        );
        ensure!(
            (0.0..1.0).contains(&self.dropout_rate),
            "`dropout_rate` must be at least 0 and below 1"
        );
        self.feed_forward().map(drop)
    }
}

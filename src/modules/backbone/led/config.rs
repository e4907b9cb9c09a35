//! LED's `config.json`.

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::modules::backbone::Checkpoint;
use crate::modules::backbone::config::EndTokens;
use crate::nn::Activation;

pub(super) const END: u32 = 2;
/// The `attribute_map` of transformers' `LEDConfig`. `BartConfig` has the first three.
pub(super) const ALIASES: [(&str, &str); 5] = [
    ("hidden_size", "d_model"),
    ("num_attention_heads", "encoder_attention_heads"),
    ("num_hidden_layers", "encoder_layers"),
    ("attention_probs_dropout_prob", "attention_dropout"),
    ("initializer_range", "init_std"),
];

/// Keys that a file leaves out take transformers' defaults. Generation settings are not read:
/// the recipe decides them.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, tag = "model_type", rename = "led")]
pub(super) struct Config {
    pub vocab_size: i64,
    pub d_model: i64,
    pub encoder_layers: usize,
    pub encoder_attention_heads: i64,
    pub encoder_ffn_dim: i64,
    pub decoder_layers: usize,
    pub decoder_attention_heads: i64,
    pub decoder_ffn_dim: i64,
    pub max_encoder_position_embeddings: i64,
    pub max_decoder_position_embeddings: i64,
    pub attention_window: Windows,
    pub activation_function: Activation,
    pub dropout: f64,
    pub attention_dropout: f64,
    pub activation_dropout: f64,
    pub encoder_layerdrop: f64,
    pub decoder_layerdrop: f64,
    pub init_std: f64,
    pub tie_word_embeddings: bool,
    pub bos_token_id: u32,
    pub pad_token_id: u32,
    pub eos_token_id: EndTokens,
    pub decoder_start_token_id: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a width, or a list with one for each layer")]
pub(super) enum Windows {
    All(i64),
    PerLayer(Vec<i64>),
}

impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 50265,
            d_model: 1024,
            encoder_layers: 12,
            encoder_attention_heads: 16,
            encoder_ffn_dim: 4096,
            decoder_layers: 12,
            decoder_attention_heads: 16,
            decoder_ffn_dim: 4096,
            max_encoder_position_embeddings: 16384,
            max_decoder_position_embeddings: 1024,
            attention_window: Windows::All(512),
            activation_function: Activation::Gelu,
            dropout: 0.1,
            attention_dropout: 0.0,
            activation_dropout: 0.0,
            encoder_layerdrop: 0.0,
            decoder_layerdrop: 0.0,
            init_std: 0.02,
            tie_word_embeddings: true,
            bos_token_id: 0,
            pad_token_id: 1,
            eos_token_id: EndTokens::One(END),
            decoder_start_token_id: 2,
        }
    }
}

impl Config {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        checkpoint.parse_config(checkpoint.settings(&ALIASES)?)
    }

    /// For each encoder layer, how many tokens to either side a token attends to.
    pub fn radii(&self) -> Vec<i64> {
        match &self.attention_window {
            Windows::All(window) => vec![window / 2; self.encoder_layers],
            Windows::PerLayer(windows) => windows.iter().map(|window| window / 2).collect(),
        }
    }

    pub fn check(&self) -> Result<()> {
        let radii = self.radii();
        ensure!(self.encoder_layers > 0, "`encoder_layers` is 0");
        ensure!(
            radii.len() == self.encoder_layers && radii.iter().all(|&radius| radius > 0),
            "`attention_window` needs a width of at least 2 for each encoder layer"
        );
        for (key, rate) in [
            ("dropout", self.dropout),
            ("attention_dropout", self.attention_dropout),
            ("activation_dropout", self.activation_dropout),
            ("encoder_layerdrop", self.encoder_layerdrop),
            ("decoder_layerdrop", self.decoder_layerdrop),
        ] {
            ensure!((0.0..1.0).contains(&rate), "`{key}` must be at least 0 and below 1");
        }
        for heads in [self.encoder_attention_heads, self.decoder_attention_heads] {
            ensure!(
                heads > 0 && self.d_model % heads == 0,
                "`d_model` does not divide into {heads} heads"
            );
        }
        Ok(())
    }
}

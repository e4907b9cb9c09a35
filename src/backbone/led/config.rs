//! LED's `config.json`.

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::nn::Activation;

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
    pub init_std: f64,
    pub tie_word_embeddings: bool,
    pub bos_token_id: u32,
    pub pad_token_id: u32,
    pub eos_token_id: u32,
    pub decoder_start_token_id: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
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
            init_std: 0.02,
            tie_word_embeddings: true,
            bos_token_id: 0,
            pad_token_id: 1,
            eos_token_id: 2,
            decoder_start_token_id: 2,
        }
    }
}

impl Config {
    /// How far each encoder layer sees to either side.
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
        for heads in [self.encoder_attention_heads, self.decoder_attention_heads] {
            ensure!(
                heads > 0 && self.d_model % heads == 0,
                "`d_model` does not divide into {heads} heads"
            );
        }
        Ok(())
    }
}

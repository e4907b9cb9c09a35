//! The `config.json` of BERT, RoBERTa and XLM-R.

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Result;
use crate::modules::backbone::Checkpoint;
use crate::modules::backbone::classification::Classification;
use crate::modules::backbone::config::check_ranges;
use crate::nn::Activation;
use crate::support::error::Blame;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Family {
    Bert,
    Roberta,
    XlmRoberta,
}

/// Keys that a file leaves out take transformers' defaults.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    pub model_type: Family,
    pub vocab_size: i64,
    pub hidden_size: i64,
    pub num_hidden_layers: usize,
    pub num_attention_heads: i64,
    pub intermediate_size: i64,
    pub hidden_act: Activation,
    pub hidden_dropout_prob: f64,
    pub attention_probs_dropout_prob: f64,
    pub classifier_dropout: Option<f64>,
    pub max_position_embeddings: i64,
    pub type_vocab_size: i64,
    pub initializer_range: f64,
    pub layer_norm_eps: f64,
    pub pad_token_id: u32,
    #[serde(flatten)]
    pub classification: Classification,
    /// A saved model has a `tokenizer.json`, which needs no class.
    #[serde(skip_serializing)]
    pub tokenizer_class: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            model_type: Family::Bert,
            vocab_size: 30522,
            hidden_size: 768,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            intermediate_size: 3072,
            hidden_act: Activation::Gelu,
            hidden_dropout_prob: 0.1,
            attention_probs_dropout_prob: 0.1,
            classifier_dropout: None,
            max_position_embeddings: 512,
            type_vocab_size: 2,
            initializer_range: 0.02,
            layer_norm_eps: 1e-12,
            pad_token_id: 0,
            classification: Classification::default(),
            tokenizer_class: None,
        }
    }
}

impl Config {
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let model_type = checkpoint.model_type(&["bert", "roberta", "xlm-roberta"])?;
        let mut settings = checkpoint.settings(&[])?;
        refuse_variants(&settings).blame(checkpoint.name())?;
        if model_type != "bert" {
            settings.entry("pad_token_id").or_insert(1.into());
        }
        if model_type == "roberta" {
            settings.entry("vocab_size").or_insert(50265.into());
        }
        let mut config: Self = checkpoint.parse_config(settings)?;
        config.check().blame(checkpoint.name())?;
        Ok(config)
    }

    /// The row of the position embeddings for a segment's first token. RoBERTa keeps the rows up to
    /// its padding id for padding.
    pub fn first_position(&self) -> i64 {
        if self.model_type == Family::Bert { 0 } else { i64::from(self.pad_token_id) + 1 }
    }

    fn check(&mut self) -> Result<()> {
        let sizes = [
            ("vocab_size", self.vocab_size),
            ("hidden_size", self.hidden_size),
            ("num_hidden_layers", self.num_hidden_layers as i64),
            ("num_attention_heads", self.num_attention_heads),
            ("max_position_embeddings", self.max_position_embeddings),
            ("type_vocab_size", self.type_vocab_size),
        ];
        let rates = [
            ("hidden_dropout_prob", self.hidden_dropout_prob),
            ("attention_probs_dropout_prob", self.attention_probs_dropout_prob),
            ("classifier_dropout", self.classifier_dropout.unwrap_or(0.0)),
        ];
        check_ranges(&sizes, &rates)?;
        let heads = self.num_attention_heads;
        ensure!(self.hidden_size % heads == 0, "`hidden_size` does not divide into {heads} heads");
        self.classification.complete()
    }
}

/// Fails on a setting that makes transformers 4 or 5 compute something else than a plain encoder.
fn refuse_variants(settings: &Map<String, Value>) -> Result<()> {
    for (key, plain) in [
        ("position_embedding_type", json!("absolute")),
        ("is_decoder", json!(false)),
        ("add_cross_attention", json!(false)),
        ("pruned_heads", json!({})),
    ] {
        let value = settings.get(key).unwrap_or(&plain);
        ensure!(*value == plain, "`{key}` is {value}, but only {plain} is supported");
    }
    Ok(())
}

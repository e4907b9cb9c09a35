//! The `config.json` of ModernBERT, as transformers 4 and 5 write it.

use anyhow::ensure;
use serde::Deserialize;
use serde_json::Value;

use crate::Result;
use crate::modules::backbone::Checkpoint;
use crate::modules::backbone::classification::Classification;
use crate::modules::backbone::config::{LayerType, check_ranges};
use crate::modules::backbone::rotary::Rope;
use crate::nn::Activation;
use crate::support::error::Blame;

const DROPOUTS: [&str; 4] =
    ["embedding_dropout", "attention_dropout", "mlp_dropout", "classifier_dropout"];

pub(super) struct Config {
    pub keys: Keys,
    /// For the layers with full and with sliding attention.
    pub ropes: [Rope; 2],
    pub positions: i64,
    pub stored: Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Pooling {
    Cls,
    Mean,
}

/// Keys that a file leaves out take transformers' defaults.
#[derive(Deserialize)]
#[serde(default)]
pub(super) struct Keys {
    pub vocab_size: i64,
    pub hidden_size: i64,
    pub intermediate_size: i64,
    pub num_hidden_layers: usize,
    pub num_attention_heads: i64,
    pub hidden_activation: Activation,
    max_position_embeddings: i64,
    pub initializer_range: f64,
    pub norm_eps: f64,
    pub norm_bias: bool,
    pub attention_bias: bool,
    pub mlp_bias: bool,
    pub decoder_bias: bool,
    pub classifier_bias: bool,
    pub embedding_dropout: f64,
    pub attention_dropout: f64,
    pub mlp_dropout: f64,
    pub classifier_dropout: f64,
    /// The width of the window, to both sides together.
    pub local_attention: i64,
    layer_types: Option<Vec<LayerType>>,
    global_attn_every_n_layers: usize,
    global_rope_theta: f64,
    local_rope_theta: f64,
    pub classifier_pooling: Pooling,
    pub classifier_activation: Activation,
    pub tie_word_embeddings: bool,
    #[serde(flatten)]
    pub classification: Classification,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            vocab_size: 50368,
            hidden_size: 768,
            intermediate_size: 1152,
            num_hidden_layers: 22,
            num_attention_heads: 12,
            hidden_activation: Activation::Gelu,
            max_position_embeddings: 8192,
            initializer_range: 0.02,
            norm_eps: 1e-5,
            norm_bias: false,
            attention_bias: false,
            mlp_bias: false,
            decoder_bias: true,
            classifier_bias: false,
            embedding_dropout: 0.0,
            attention_dropout: 0.0,
            mlp_dropout: 0.0,
            classifier_dropout: 0.0,
            local_attention: 128,
            layer_types: None,
            global_attn_every_n_layers: 3,
            global_rope_theta: 160_000.0,
            local_rope_theta: 10_000.0,
            classifier_pooling: Pooling::Cls,
            classifier_activation: Activation::Gelu,
            tie_word_embeddings: true,
            classification: Classification::default(),
        }
    }
}

impl Config {
    /// `dropout` replaces every rate.
    pub fn read(checkpoint: &Checkpoint, dropout: Option<f64>) -> Result<Self> {
        checkpoint.model_type(&["modernbert"])?;
        let (stored, mut settings) =
            (checkpoint.stored_config().clone(), checkpoint.settings(&[])?);
        settings
            .extend(dropout.iter().flat_map(|&rate| DROPOUTS.map(|it| (it.into(), rate.into()))));
        Self::new(checkpoint.parse_config(settings)?, stored).blame(checkpoint.name())
    }

    fn new(mut keys: Keys, stored: Value) -> Result<Self> {
        keys.check()?;
        // In transformers 4, a null gives the local layers the global ones' base.
        if stored.get("local_rope_theta").is_some_and(Value::is_null) {
            keys.local_rope_theta = keys.global_rope_theta;
        }
        let stated = keys.max_position_embeddings;
        let rope = |kind: &str, theta| {
            Rope::read(&[&stored["rope_parameters"][kind], &stored["rope_scaling"]], theta, stated)
        };
        let ropes = [
            rope("full_attention", keys.global_rope_theta)?,
            rope("sliding_attention", keys.local_rope_theta)?,
        ];
        Ok(Self { positions: ropes[0].positions(stated), keys, ropes, stored })
    }
}

impl Keys {
    pub fn head_size(&self) -> i64 {
        self.hidden_size / self.num_attention_heads
    }

    pub fn is_local(&self, layer: usize) -> bool {
        match &self.layer_types {
            Some(types) => types[layer] == LayerType::SlidingAttention,
            None => !layer.is_multiple_of(self.global_attn_every_n_layers),
        }
    }

    fn check(&mut self) -> Result<()> {
        let sizes = [
            ("vocab_size", self.vocab_size),
            ("hidden_size", self.hidden_size),
            ("intermediate_size", self.intermediate_size),
            ("num_hidden_layers", self.num_hidden_layers as i64),
            ("num_attention_heads", self.num_attention_heads),
            ("local_attention", self.local_attention),
            ("global_attn_every_n_layers", self.global_attn_every_n_layers as i64),
        ];
        let rates = [
            self.embedding_dropout,
            self.attention_dropout,
            self.mlp_dropout,
            self.classifier_dropout,
        ];
        check_ranges(&sizes, &DROPOUTS.into_iter().zip(rates).collect::<Vec<_>>())?;
        let heads = self.num_attention_heads;
        ensure!(
            self.hidden_size % heads == 0 && self.head_size() % 2 == 0,
            "`hidden_size` does not divide into {heads} heads of an even size"
        );
        ensure!(
            self.layer_types.as_ref().is_none_or(|it| it.len() == self.num_hidden_layers),
            "`layer_types` must have an entry for each layer"
        );
        self.classification.complete()
    }
}

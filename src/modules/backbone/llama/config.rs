//! The `config.json` of Llama, Qwen2, Qwen3 and Mistral, as transformers 4 and 5 write it.

use anyhow::ensure;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;
use crate::modules::backbone::Checkpoint;
use crate::modules::backbone::config::{EndTokens, LayerType, check_ranges};
use crate::modules::backbone::rotary::Rope;
use crate::nn::Activation;
use crate::support::error::Blame;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Family {
    Llama,
    Qwen2,
    Qwen3,
    Mistral,
}

pub(super) struct Config {
    pub keys: Keys,
    pub rope: Rope,
    pub positions: i64,
    pub stored: Value,
}

#[derive(Deserialize)]
pub(super) struct Keys {
    pub model_type: Family,
    pub vocab_size: i64,
    pub hidden_size: i64,
    pub intermediate_size: i64,
    pub num_hidden_layers: usize,
    pub num_attention_heads: i64,
    num_key_value_heads: Option<i64>,
    head_dim: Option<i64>,
    pub hidden_act: Activation,
    max_position_embeddings: i64,
    pub initializer_range: f64,
    pub rms_norm_eps: f64,
    rope_theta: f64,
    pub tie_word_embeddings: bool,
    attention_bias: bool,
    mlp_bias: bool,
    pub attention_dropout: f64,
    /// How many tokens a token sees, itself included.
    sliding_window: Option<i64>,
    use_sliding_window: bool,
    /// Qwen's layers from this one on have the window.
    max_window_layers: usize,
    layer_types: Option<Vec<LayerType>>,
    pub bos_token_id: Option<u32>,
    pub eos_token_id: Option<EndTokens>,
}

/// What transformers takes for the keys that a file leaves out.
fn defaults(model_type: &str) -> [Value; 2] {
    let shared = json!({
        "vocab_size": 32000, "hidden_size": 4096, "num_hidden_layers": 32,
        "num_attention_heads": 32, "hidden_act": "silu", "initializer_range": 0.02,
        "rms_norm_eps": 1e-6, "rope_theta": 1e4, "tie_word_embeddings": false,
        "attention_bias": false, "mlp_bias": false, "attention_dropout": 0,
        "use_sliding_window": false, "max_window_layers": 28,
    });
    let own = match model_type {
        "llama" => json!({
            "intermediate_size": 11008, "max_position_embeddings": 2048,
            "bos_token_id": 1, "eos_token_id": 2,
        }),
        "mistral" => json!({
            "intermediate_size": 14336, "max_position_embeddings": 131_072,
            "num_key_value_heads": 8, "sliding_window": 4096, "bos_token_id": 1, "eos_token_id": 2,
        }),
        _ => json!({
            "vocab_size": 151_936, "intermediate_size": 22016, "max_position_embeddings": 32768,
            "num_key_value_heads": 32, "sliding_window": 4096,
            "head_dim": (model_type == "qwen3").then_some(128),
        }),
    };
    [own, shared]
}

impl Config {
    pub fn read(checkpoint: &Checkpoint, dropout: Option<f64>) -> Result<Self> {
        let model_type = checkpoint.model_type(&["llama", "qwen2", "qwen3", "mistral"])?;
        let (stored, mut settings) =
            (checkpoint.stored_config().clone(), checkpoint.settings(&[])?);
        settings.extend(dropout.map(|rate| ("attention_dropout".to_owned(), rate.into())));
        // For these keys a null means none, and not the default.
        let may_be_null = ["sliding_window", "num_key_value_heads", "bos_token_id", "eos_token_id"];
        for (key, value) in defaults(model_type).iter().filter_map(Value::as_object).flatten() {
            if !may_be_null.contains(&key.as_str()) || stored.get(key).is_none() {
                settings.entry(key).or_insert(value.clone());
            }
        }
        Self::new(checkpoint.parse_config(settings)?, stored).blame(checkpoint.name())
    }

    fn new(keys: Keys, stored: Value) -> Result<Self> {
        keys.check()?;
        let is_scaled = stored["rope_scaling"].as_object().is_some_and(|it| !it.is_empty());
        let table = &stored[if is_scaled { "rope_scaling" } else { "rope_parameters" }];
        let outer = ["partial_rotary_factor", "original_max_position_embeddings"];
        let outer = outer.into_iter().map(|key| (key, stored[key].clone())).collect();
        let rope = Rope::read(&[table, &outer], keys.rope_theta, keys.max_position_embeddings)?;
        Ok(Self { positions: rope.positions(keys.max_position_embeddings), keys, rope, stored })
    }
}

impl Keys {
    pub fn head_size(&self) -> i64 {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads.max(1))
    }

    /// The number of heads of keys and values, each of which a group of queries' heads shares.
    pub fn groups(&self) -> i64 {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    /// Whether there is a bias on the maps into attention, on the one out of it, and on the MLP's.
    pub fn biases(&self) -> [bool; 3] {
        match self.model_type {
            Family::Llama => [self.attention_bias, self.attention_bias, self.mlp_bias],
            Family::Qwen2 => [true, false, false],
            Family::Qwen3 => [self.attention_bias, self.attention_bias, false],
            Family::Mistral => [false; 3],
        }
    }

    /// How many earlier tokens a token sees in `layer`.
    pub fn radius(&self, layer: usize) -> i64 {
        let slides = match (self.model_type, &self.layer_types) {
            (Family::Llama, _) => false,
            (Family::Mistral, _) => true,
            (_, _) if !self.use_sliding_window => false,
            (_, Some(types)) => types[layer] == LayerType::SlidingAttention,
            (_, None) => layer >= self.max_window_layers,
        };
        self.sliding_window.filter(|_| slides).map_or(i64::MAX, |window| window.max(0) - 1)
    }

    fn check(&self) -> Result<()> {
        let sizes = [
            ("vocab_size", self.vocab_size),
            ("hidden_size", self.hidden_size),
            ("intermediate_size", self.intermediate_size),
            ("num_hidden_layers", self.num_hidden_layers as i64),
            ("num_attention_heads", self.num_attention_heads),
            ("num_key_value_heads", self.groups()),
            ("head_dim", self.head_size()),
        ];
        check_ranges(&sizes, &[("attention_dropout", self.attention_dropout)])?;
        ensure!(self.head_size() % 2 == 0, "`head_dim` must be even");
        ensure!(
            self.num_attention_heads % self.groups() == 0,
            "`num_key_value_heads` must divide `num_attention_heads`"
        );
        if let Some(types) = &self.layer_types {
            ensure!(
                types.len() == self.num_hidden_layers,
                "`layer_types` must have an entry for each layer"
            );
            ensure!(
                self.model_type != Family::Mistral,
                "`layer_types` is not supported for Mistral"
            );
        }
        let has_room = (0..self.num_hidden_layers).all(|layer| self.radius(layer) >= 0);
        ensure!(has_room, "`sliding_window` must be at least 1");
        Ok(())
    }
}

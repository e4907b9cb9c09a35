//! ModernBERT (Warner et al., 2024), with the checkpoint's own classification head.

mod config;
mod network;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tch::Tensor;

use super::names::Prefix;
use super::{
    Architecture, Backbone, BackboneInfo, Checkpoint, CheckpointName, Encoder, SCORE, TensorNames,
    embedding,
};
use crate::Result;
use crate::data::input::Vocabulary;
use crate::nn::{Scope, Weights};
use config::Config;

const TABLE: &str = "model.embeddings.tok_embeddings.weight";
const DECODER: &str = "decoder.weight";

/// ModernBERT: rotary positions, local and global layers in turn, and no decoder. A checkpoint for
/// sequence classification, such as a reranker, also gives its logits as the state "score".
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ModernBert {
    /// A ModernBERT checkpoint: a hub name or a folder.
    checkpoint: CheckpointName,
    /// The most tokens of a segment. Of a question and a text that do not fit, the longer is
    /// truncated first.
    #[schemars(range(min = 8, max = 1_048_576))]
    max_tokens: usize,
    /// The rate of every dropout, in place of the checkpoint's.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: Option<f64>,
}

impl Default for ModernBert {
    fn default() -> Self {
        let checkpoint = CheckpointName("answerdotai/ModernBERT-base".to_owned());
        Self { checkpoint, max_tokens: 8192, dropout: None }
    }
}

impl Encoder for ModernBert {
    fn checkpoint(&self) -> &CheckpointName {
        &self.checkpoint
    }

    fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    fn states(&self) -> Vec<String> {
        vec![SCORE.to_owned()]
    }

    fn open(&self, checkpoint: &Checkpoint) -> Result<Box<dyn Architecture>> {
        let config = Config::read(checkpoint, self.dropout)?;
        checkpoint.require_positions(self.max_tokens, config.positions)?;
        Ok(Box::new(config))
    }
}

impl Architecture for Config {
    fn vocab_size(&self) -> usize {
        self.keys.vocab_size as usize
    }

    fn pair_tokenizer(&self) -> Option<&str> {
        Some("PreTrainedTokenizerFast")
    }

    fn info(&self, vocabulary: &Vocabulary) -> Result<BackboneInfo> {
        let (keys, mut frame) = (&self.keys, vocabulary.pair_frame()?);
        frame.token_types = None;
        let mut info = BackboneInfo::new(keys.hidden_size, keys.initializer_range, frame);
        keys.classification.describe(&mut info);
        // A classifier has taken over the layers that predicted tokens.
        if !keys.classification.has_head() {
            info.mask_token =
                ["[MASK]", "<mask>"].iter().find_map(|it| vocabulary.token_id(it).ok());
        }
        Ok(info)
    }

    fn tensor_names(&self) -> TensorNames {
        TensorNames {
            token_embeddings: &["tok_embeddings."],
            never_redrawn: &["norm."],
            decoder: &[],
            output_layer: &["head.", "decoder.", "classifier."],
            ignored: &[],
        }
    }

    fn adapt(&self, weights: &mut Weights) -> Result<()> {
        let modules = &["embeddings.", "layers.", "final_norm."];
        let outside = &[
            "head.dense.weight",
            "head.dense.bias",
            "head.norm.weight",
            "head.norm.bias",
            DECODER,
            "decoder.bias",
            "classifier.weight",
            "classifier.bias",
        ];
        Prefix { wanted: "model.", layers: "layers.", modules, outside }.normalize(weights)?;
        if self.keys.tie_word_embeddings { embedding::tie(weights, TABLE, DECODER) } else { Ok(()) }
    }

    fn build(&self, scope: &Scope, tokens: usize, predicts: bool) -> Result<Box<dyn Backbone>> {
        Ok(Box::new(network::Network::load(scope, self, tokens, predicts)?))
    }

    fn config(&self, tokens: usize) -> Result<Value> {
        let vocab_size = self.keys.vocab_size.max(tokens as i64);
        Ok(super::config::saved(&self.stored, json!({ "vocab_size": vocab_size })))
    }

    fn export(&self, _: &mut Vec<(String, Tensor)>) -> Option<&'static str> {
        let has_head = self.keys.classification.has_head();
        Some(if has_head { "ModernBertForSequenceClassification" } else { "ModernBertModel" })
    }
}

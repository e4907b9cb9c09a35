//! BERT (Devlin et al., 2019), RoBERTa and XLM-R, with the checkpoint's own classification head.

mod config;
mod names;
mod network;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tch::Tensor;

use super::{
    Architecture, Backbone, BackboneInfo, Checkpoint, CheckpointName, Encoder, SCORE, TensorNames,
};
use crate::Result;
use crate::data::input::Vocabulary;
use crate::nn::{Scope, Weights};
use crate::support::error::require;
use config::{Config, Family};

/// BERT, RoBERTa or XLM-R: full attention within each segment, and no decoder. A checkpoint for
/// sequence classification, such as a cross-encoder, also gives its logits as the state "score".
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Bert {
    /// A BERT, RoBERTa or XLM-R checkpoint: a hub name or a folder.
    checkpoint: CheckpointName,
    /// The most tokens of a segment. Of a question and a text that do not fit, the longer is
    /// truncated first.
    #[schemars(range(min = 8, max = 1_048_576))]
    max_tokens: usize,
    /// The rate of every dropout, in place of the checkpoint's.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: Option<f64>,
}

impl Default for Bert {
    fn default() -> Self {
        let checkpoint = CheckpointName("google-bert/bert-base-uncased".to_owned());
        Self { checkpoint, max_tokens: 512, dropout: None }
    }
}

impl Encoder for Bert {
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
        let mut config = Config::read(checkpoint)?;
        if let Some(rate) = self.dropout {
            (config.hidden_dropout_prob, config.attention_probs_dropout_prob) = (rate, rate);
            config.classifier_dropout = None;
        }
        let positions = config.max_position_embeddings - config.first_position();
        checkpoint.require_positions(self.max_tokens, positions)?;
        Ok(Box::new(config))
    }
}

impl Architecture for Config {
    fn vocab_size(&self) -> usize {
        self.vocab_size as usize
    }

    fn pair_tokenizer(&self) -> Option<&str> {
        Some(self.tokenizer_class.as_deref().unwrap_or(match self.model_type {
            Family::Bert => "BertTokenizer",
            Family::Roberta => "RobertaTokenizer",
            Family::XlmRoberta => "XLMRobertaTokenizer",
        }))
    }

    fn info(&self, vocabulary: &Vocabulary) -> Result<BackboneInfo> {
        let mut frame = vocabulary.pair_frame()?;
        // Some RoBERTa models have BERT's tokenizer, but no embedding for its second token type.
        frame.token_types.take_if(|_| self.type_vocab_size == 1);
        let highest_type = frame.token_types.into_iter().flatten().max().unwrap_or(0);
        require!(
            i64::from(highest_type) < self.type_vocab_size,
            "the tokenizer gives the token type {highest_type}, but `type_vocab_size` is {}",
            self.type_vocab_size
        );
        let mut info = BackboneInfo::new(self.hidden_size, self.initializer_range, frame);
        self.classification.describe(&mut info);
        Ok(info)
    }

    fn tensor_names(&self) -> TensorNames {
        names::TENSORS
    }

    fn adapt(&self, weights: &mut Weights) -> Result<()> {
        names::normalize(weights, self.model_type)
    }

    fn build(&self, scope: &Scope, tokens: usize, _: bool) -> Result<Box<dyn Backbone>> {
        Ok(Box::new(network::Network::load(scope, self, tokens)?))
    }

    fn config(&self, tokens: usize) -> Result<Value> {
        let vocab_size = self.vocab_size.max(tokens as i64);
        let mut config = serde_json::to_value(Self { vocab_size, ..self.clone() })?;
        let ids = self.classification.labels().into_iter().zip((0..).map(Value::from));
        config["label2id"] = ids.collect::<Map<_, _>>().into();
        Ok(config)
    }

    fn export(&self, _: &mut Vec<(String, Tensor)>) -> Option<&'static str> {
        Some(match (self.model_type, self.classification.has_head()) {
            (Family::Bert, true) => "BertForSequenceClassification",
            (Family::Bert, false) => "BertModel",
            (Family::Roberta, true) => "RobertaForSequenceClassification",
            (Family::Roberta, false) => "RobertaModel",
            (Family::XlmRoberta, true) => "XLMRobertaForSequenceClassification",
            (Family::XlmRoberta, false) => "XLMRobertaModel",
        })
    }
}

//! Pretrained models: their checkpoints, their networks, and generation.
//!
//! A family is a folder here and a line in [`register`]. It implements three traits, each of which
//! makes the next: [`Encoder`] is its recipe settings, [`Architecture`] adds a checkpoint's
//! configuration and states the family's conventions, and [`Backbone`] adds the weights.

mod bert;
mod checkpoint;
mod classification;
mod config;
mod decoder;
mod embedding;
mod frozen;
pub(crate) mod generation;
mod hub;
mod led;
mod llama;
mod modernbert;
mod names;
mod network;
mod pattern;
pub(crate) mod peft;
mod randomize;
mod rotary;
mod search_settings;
mod t5;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::Tensor;

pub(crate) use checkpoint::{
    CHECKPOINT_FORMAT, CONFIG_FILE, SPEC_FILE, TRAINING_EXAMPLES_FILE, WEIGHTS_FILE,
};
pub use checkpoint::{Checkpoint, CheckpointName};
pub(crate) use frozen::{Learns, WithoutDropout};
pub(crate) use hub::hub_cache;
pub use names::TensorNames;
pub use network::{Backbone, Decoding, EncoderInput, EncoderOutput, Prompt};
pub use pattern::AttentionPattern;
pub(crate) use search_settings::{GENERATION_FILE, SearchSettings};

use crate::Result;
use crate::component::{Catalog, Role, Shared, is_default, role};
use crate::data::input::{Frame, Vocabulary};
use crate::nn::{Scope, Weights};

/// The name of the logits of a checkpoint's own classification head, which have a row per segment.
pub(crate) const SCORE: &str = "score";

/// A family of pretrained models, as a recipe's `[encoder]` table chooses and configures it.
pub trait Encoder {
    /// The checkpoint that the recipe names.
    fn checkpoint(&self) -> &CheckpointName;

    /// The most tokens that one segment of an input may have.
    fn max_tokens(&self) -> usize;

    /// The names in [`BackboneInfo::states`], so that a recipe can be checked without a checkpoint.
    fn states(&self) -> Vec<String> {
        Vec::new()
    }

    /// Advice to add to the error if the checkpoint cannot be downloaded, such as an alternative.
    fn download_hint(&self) -> Option<&str> {
        None
    }

    /// Reads the checkpoint's configuration, but no weights. `checkpoint` is the recipe's, or a
    /// saved model with the [`Architecture::config`] of this family.
    fn open(&self, checkpoint: &Checkpoint) -> Result<Box<dyn Architecture>>;
}
role!(Encoder, "encoder");

pub(crate) fn register(encoders: &mut Catalog<dyn Encoder>) -> Result<()> {
    encoders.add::<led::Led>("led")?;
    encoders.add::<led::Bart>("bart")?;
    encoders.add::<t5::LongT5>("longt5")?;
    encoders.add::<t5::T5>("t5")?;
    encoders.add::<bert::Bert>("bert")?;
    encoders.add::<modernbert::ModernBert>("modernbert")?;
    encoders.add::<llama::Llama>("llama")
}

/// The pretrained model that reads the document.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct EncoderSettings {
    /// Replaces the pretrained layers by random ones, as a control; `{}` keeps the embeddings.
    pub randomize: Option<randomize::Randomize>,
    /// Which of the pretrained weights train, by default "all".
    #[serde(default, skip_serializing_if = "is_default")]
    pub learns: Learns,
}

impl Shared for EncoderSettings {
    const ROLE: &'static str = <dyn Encoder>::NAME;
}

/// One model of a family, with its sizes known but its weights not yet loaded.
pub trait Architecture {
    /// The number of rows in the checkpoint's token embeddings.
    fn vocab_size(&self) -> usize;

    /// For a model that reads pairs of texts as BERT does, the transformers class of its tokenizer,
    /// unless the checkpoint names one. A question and a text are then tokenised apart, and the
    /// longer of the two is truncated first.
    fn pair_tokenizer(&self) -> Option<&str> {
        None
    }

    /// The model's width and input conventions. `vocabulary` is the checkpoint's tokenizer, for
    /// special tokens whose ids are not in the configuration.
    fn info(&self, vocabulary: &Vocabulary) -> Result<BackboneInfo>;

    /// Which tensors play which part.
    fn tensor_names(&self) -> TensorNames;

    /// Gives the checkpoint's tensors the names and shapes that [`Self::build`] asks for.
    fn adapt(&self, _weights: &mut Weights) -> Result<()> {
        Ok(())
    }

    /// Loads the network, with token embeddings for at least `tokens` ids. If `with_decoder` is
    /// false, no head generates, and the tensors that only generation needs must not be loaded.
    fn build(&self, scope: &Scope, tokens: usize, with_decoder: bool) -> Result<Box<dyn Backbone>>;

    /// The `config.json` to save with a network that was built for `tokens` ids.
    fn config(&self, tokens: usize) -> Result<Value>;

    /// Further files of the checkpoint that decide what the model computes, by name and text. A
    /// saved model carries them.
    fn files(&self) -> Vec<(&'static str, &str)> {
        Vec::new()
    }

    /// The transformers class that loads the model, after adding to `tensors` any that this class
    /// needs besides. With `None`, `docstruct export` refuses the model.
    fn export(&self, _tensors: &mut Vec<(String, Tensor)>) -> Option<&'static str> {
        None
    }
}

/// What inputs, graph modules and heads need to know about a backbone.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BackboneInfo {
    /// The width of the token states.
    pub hidden: i64,
    /// The standard deviation of the token embeddings, with which new `emb` tables are drawn.
    pub embedding_std: f64,
    /// The layout of inputs and answers.
    pub frame: Frame,
    /// The width of each named state that the backbone gives besides its token states, such as
    /// the logit of the checkpoint's own classification head.
    pub states: IndexMap<String, i64>,
    /// The label of each column of the state `score`, if the labels exclude each other.
    pub labels: Vec<String>,
    /// The same, if any number of the labels may hold.
    pub(crate) independent_labels: Vec<String>,
    /// The most tokens that the decoder can take, if it has a limit.
    pub max_target_tokens: Option<usize>,
    /// The token that hides another, if the model can [predict](Backbone::token_loss) hidden ones.
    pub mask_token: Option<u32>,
    /// How the model was converted from the checkpoint, if it was, for the run's log.
    pub conversion: Option<String>,
    /// The width of each of the model's graph modules that has a width of its own.
    pub(crate) module_widths: IndexMap<String, i64>,
}

impl BackboneInfo {
    /// A backbone with no named states, no limit on targets and no conversion.
    pub fn new(hidden: i64, embedding_std: f64, frame: Frame) -> Self {
        let (states, labels, max_target_tokens, conversion, module_widths) = Default::default();
        Self {
            hidden,
            embedding_std,
            frame,
            states,
            labels,
            independent_labels: Vec::new(),
            max_target_tokens,
            mask_token: None,
            conversion,
            module_widths,
        }
    }

    /// The width of the state that a head or graph module reads under `name`.
    pub fn width(&self, name: &str) -> i64 {
        self.states.get(name).or(self.module_widths.get(name)).copied().unwrap_or(self.hidden)
    }
}

//! Pretrained encoder-decoder models: their checkpoints, their networks, and generation.

mod checkpoint;
mod config;
mod decoder;
mod embedding;
pub(crate) mod generation;
mod hub;
mod led;
mod names;
mod randomize;
mod t5;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::Tensor;

pub(crate) use checkpoint::{
    CHECKPOINT_FORMAT, CONFIG_FILE, SPEC_FILE, TRAINING_EXAMPLES_FILE, WEIGHTS_FILE,
};
pub use checkpoint::{Checkpoint, CheckpointName};
pub use decoder::{Decoder, Decoding};
pub(crate) use hub::hub_cache;
pub(crate) use names::is_decoder_tensor;

use crate::Result;
use crate::component::{Catalog, Role, Shared, role};
use crate::data::input::{Segment, SpecialTokens};
use crate::nn::{Pass, Scope, Weights};

/// A family of pretrained models, as `[encoder]` chooses and configures it.
pub trait Encoder {
    /// Where its weights are.
    fn checkpoint(&self) -> &CheckpointName;

    /// The most tokens of an input.
    fn max_tokens(&self) -> usize;

    /// What a user can do if the hub will not give the checkpoint.
    fn other_route(&self) -> Option<&str> {
        None
    }

    /// Reads the checkpoint's configuration, but no weights.
    fn open(&self, checkpoint: &Checkpoint) -> Result<Box<dyn Architecture>>;
}
role!(Encoder, "encoder");

pub(crate) fn register(encoders: &mut Catalog<dyn Encoder>) -> Result<()> {
    encoders.add::<led::Led>("led")?;
    encoders.add::<t5::LongT5>("longt5")?;
    encoders.add::<t5::T5>("t5")
}

/// The pretrained model that reads the document.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct EncoderSettings {
    /// Replaces the pretrained layers by random ones, as a control; `{}` keeps the embeddings.
    pub randomize: Option<randomize::Randomize>,
}

impl Shared for EncoderSettings {
    const ROLE: &'static str = <dyn Encoder>::NAME;
}

/// One model of a family, with its sizes known.
pub trait Architecture {
    /// What the rest of a model must know of it.
    fn info(&self) -> BackboneInfo;

    /// Gives the checkpoint's tensors the names and shapes that [`Self::build`] asks for.
    fn adapt(&self, weights: &mut Weights) -> Result<()>;

    /// Loads the networks, with an embedding row for each of at least `tokens` ids. Without
    /// `with_decoder`, none of the decoder's tensors is read.
    fn build(&self, scope: &Scope, tokens: usize, with_decoder: bool) -> Result<Backbone>;

    /// The `config.json` under which what [`Self::build`] made opens again.
    fn config(&self, tokens: usize) -> Result<Value>;
}

/// What inputs, infusion and heads need to know of a backbone.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BackboneInfo {
    /// The width of its states.
    pub hidden: i64,
    /// The rows of its stored token embeddings.
    pub token_rows: usize,
    /// The ids that frame its sequences.
    pub special: SpecialTokens,
    /// The standard deviation of new `emb` tables, which matches that of its token embeddings.
    pub table_deviation: f64,
    /// The most tokens that its decoder can take, if it has a limit.
    pub max_target_tokens: Option<usize>,
    /// How it differs from the checkpoint, if it does; the run's log says so.
    pub conversion: Option<String>,
    /// Further ids that end a generated sequence.
    pub(crate) other_ends: Vec<u32>,
}

impl BackboneInfo {
    /// Facts of a backbone that has no limit on targets and is loaded as it was stored.
    pub fn new(
        hidden: i64,
        token_rows: usize,
        special: SpecialTokens,
        table_deviation: f64,
    ) -> Self {
        Self {
            hidden,
            token_rows,
            special,
            table_deviation,
            max_target_tokens: None,
            conversion: None,
            other_ends: Vec::new(),
        }
    }

    /// Whether generated `ids` close with an end token.
    pub(crate) fn is_ended(&self, ids: &[u32]) -> bool {
        ids.last().is_some_and(|id| *id == self.special.end || self.other_ends.contains(id))
    }
}

/// The loaded networks.
pub struct Backbone {
    /// Reads the input.
    pub encoder: Box<dyn EncoderNetwork>,
    /// Present if it was asked for.
    pub decoder: Option<Box<dyn Decoder>>,
}

/// A model input as tensors.
#[non_exhaustive]
pub struct EncoderInput<'a> {
    /// `[tokens]`, all segments end to end and without padding.
    pub ids: Tensor,
    /// `[tokens, hidden]`, to add to the token embeddings.
    pub structure: Option<Tensor>,
    /// No token attends beyond its segment, and positions start anew in each.
    pub segments: &'a [Segment],
    /// Whether the output of every layer is wanted, or only the last.
    pub every_layer: bool,
}

impl EncoderInput<'_> {
    /// Adds the structure, if any, to embeddings `[tokens, hidden]`.
    pub fn infuse(&self, embeddings: Tensor) -> Tensor {
        match &self.structure {
            Some(structure) => embeddings + structure,
            None => embeddings,
        }
    }

    /// Runs checkpointed `layers` in turn, and returns the outputs that are wanted.
    pub fn through<L>(
        &self,
        first: Tensor,
        layers: impl Iterator<Item = L>,
        pass: &Pass,
    ) -> Vec<Tensor>
    where
        L: Fn(&Pass, &Tensor) -> Tensor + 'static,
    {
        let (mut states, mut outputs) = (first, Vec::new());
        for layer in layers {
            states = pass.checkpoint(&states, layer);
            if !self.every_layer {
                outputs.clear();
            }
            outputs.push(states.shallow_clone());
        }
        outputs
    }
}

/// Turns tokens into states.
pub trait EncoderNetwork {
    /// The fp32 outputs `[tokens, hidden]` of the wanted layers; the last is the encoder's output.
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> Vec<Tensor>;
}

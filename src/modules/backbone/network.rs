//! A backbone with its weights: what goes in, what comes out, and how it generates.

use anyhow::bail;
use indexmap::IndexMap;
use tch::Tensor;

use crate::Result;
use crate::data::input::{ModelInput, Segment};
use crate::modules::level::Level;
use crate::nn::{Pass, indices};
use crate::support::error::bad_input;

/// A pretrained network with its weights. An encoder-only model implements just [`Self::encode`].
pub trait Backbone {
    /// Turns tokens into states.
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> EncoderOutput;

    /// The fp32 logits `[length, vocabulary]` of the token that follows each of the decoder's
    /// inputs `ids` `[length]`. A causal model has already read `ids` in [`Self::encode`], and only
    /// applies its output layer to [`Prompt::target_states`].
    fn target_logits(&self, _prompt: &Prompt, _ids: &Tensor, _pass: &Pass) -> Result<Tensor> {
        bail!(NO_DECODER)
    }

    /// The decoder's final states `[length, hidden]` for its inputs `ids` `[length]`. A classifier
    /// reads these from an encoder-decoder model; a causal model is never asked for them.
    fn decoder_states(&self, _prompt: &Prompt, _ids: &Tensor, _pass: &Pass) -> Result<Tensor> {
        bail!(NO_DECODER)
    }

    /// For pre-training: the mean cross-entropy of the token ids `labels` `[tokens]`, which a causal
    /// or masked language model predicts from its final `states` `[tokens, hidden]`.
    fn token_loss(&self, _states: &Tensor, _labels: &Tensor, _pass: &Pass) -> Result<Tensor> {
        Err(bad_input!("the backbone has no loss for pre-training; set `pretrain = false`"))
    }

    /// Starts to generate token by token.
    fn start<'a>(&'a self, _prompt: &'a Prompt, _pass: &'a Pass) -> Result<Box<dyn Decoding + 'a>> {
        bail!(NO_DECODER)
    }
}

const NO_DECODER: &str = "the backbone has no decoder, or no head said that it needs one";

/// The state of generation for several beams, which all continue the same [`Prompt`].
pub trait Decoding {
    /// Appends `ids[i]` to the beam that was number `parents[i]` in the last step. Both are
    /// `[beams]`. Returns the logits of the next tokens, `[beams, vocabulary]`.
    fn step(&mut self, ids: &Tensor, parents: &Tensor) -> Tensor;
}

/// A model input as tensors.
#[non_exhaustive]
pub struct EncoderInput<'a> {
    /// `[tokens]`, all segments concatenated without padding. When a causal model computes a loss,
    /// each example's segment ends with the decoder's inputs for its target.
    pub ids: Tensor,
    /// `[tokens]`, if the family's [`Frame`](crate::plugin::Frame) has token types.
    pub token_types: Option<Tensor>,
    /// The sum of the `emb` signals' embeddings, `[tokens, hidden]`.
    pub(crate) structure: Option<Tensor>,
    /// No token may attend beyond its segment, and positions restart in each.
    pub segments: &'a [Segment],
    /// Whether the output of every layer is wanted, or only that of the last.
    pub every_layer: bool,
    /// Whether a causal model is about to generate, and so must return its keys and values. The
    /// input is then one segment.
    pub keeps_keys_and_values: bool,
}

impl EncoderInput<'_> {
    /// Each token's position within its segment, `[tokens]`.
    pub fn positions(&self) -> Tensor {
        indices(self.segments.iter().flat_map(|segment| 0..segment.tokens), self.ids.device())
    }

    /// Adds the embeddings of the recipe's `emb` signals to token `embeddings` `[tokens, hidden]`.
    /// Every backbone must call this.
    pub fn infuse(&self, embeddings: Tensor) -> Tensor {
        match &self.structure {
            Some(structure) => embeddings + structure,
            None => embeddings,
        }
    }

    /// Applies `layers` in turn to `states`, each under [`Pass::checkpoint`], and keeps the outputs
    /// that [`Self::every_layer`] asks for.
    pub fn through<L>(
        &self,
        mut states: Tensor,
        layers: impl Iterator<Item = L>,
        pass: &Pass,
    ) -> EncoderOutput
    where
        L: Fn(&Pass, &Tensor) -> Tensor + 'static,
    {
        let mut earlier_layers = Vec::new();
        for (index, layer) in layers.enumerate() {
            if self.every_layer && index > 0 {
                earlier_layers.push(states.shallow_clone());
            }
            states = pass.checkpoint(&states, layer);
        }
        EncoderOutput { earlier_layers, ..EncoderOutput::new(states) }
    }
}

/// What [`Backbone::encode`] gives.
#[non_exhaustive]
pub struct EncoderOutput {
    /// The final states, fp32 `[tokens, hidden]`.
    pub tokens: Tensor,
    /// The outputs of all layers but the last, if [`EncoderInput::every_layer`] is set.
    pub earlier_layers: Vec<Tensor>,
    /// The states that [`BackboneInfo::states`](super::BackboneInfo::states) lists, each fp32 with
    /// a row per token or per segment. If one is computed from [`Self::tokens`], pass those through
    /// [`Pass::share`] first.
    pub states: IndexMap<String, (Level, Tensor)>,
    /// Each layer's keys and values, if [`EncoderInput::keeps_keys_and_values`] is set.
    pub keys_and_values: Vec<[Tensor; 2]>,
    /// The sorted positions that [`Self::tokens`] has rows for, if the cache kept only those.
    pub(crate) kept_tokens: Option<Vec<usize>>,
}

impl EncoderOutput {
    /// An output that has only the final states, fp32 `[tokens, hidden]`.
    pub fn new(tokens: Tensor) -> Self {
        let (earlier_layers, states, keys_and_values) = Default::default();
        Self { tokens, earlier_layers, states, keys_and_values, kept_tokens: None }
    }

    /// Applies a pre-norm model's final `norm` to every layer's output. Without it, the few huge
    /// values of the middle layers would be all that a probe sees.
    pub(super) fn normalized(mut self, norm: impl Fn(&Tensor) -> Tensor) -> Self {
        self.earlier_layers.iter_mut().chain([&mut self.tokens]).for_each(|it| *it = norm(it));
        self
    }

    /// Joins the outputs for consecutive batches of an input's segments.
    pub(crate) fn concat(batches: &[Self]) -> Self {
        let join = |part: &dyn Fn(&Self) -> &Tensor| {
            Tensor::cat(&batches.iter().map(part).collect::<Vec<_>>(), 0)
        };
        let mut all = Self::new(join(&|batch| &batch.tokens));
        for layer in 0..batches[0].earlier_layers.len() {
            all.earlier_layers.push(join(&|batch| &batch.earlier_layers[layer]));
        }
        for (name, (level, _)) in &batches[0].states {
            all.states.insert(name.clone(), (*level, join(&|batch| &batch.states[name].1)));
        }
        all
    }

    /// Splits the final and named states of packed `inputs` into an output for each.
    pub(crate) fn split(self, inputs: &[ModelInput], pass: &Pass) -> Result<Vec<Self>> {
        let split = |level: Level, state| {
            let sizes: Vec<_> = inputs.iter().map(|input| level.rows(input)).collect();
            pass.share(state).f_split_with_sizes(sizes, 0)
        };
        let mut outputs: Vec<_> =
            split(Level::Token, self.tokens)?.into_iter().map(Self::new).collect();
        for (name, (level, state)) in self.states {
            for (output, part) in outputs.iter_mut().zip(split(level, state)?) {
                output.states.insert(name.clone(), (level, part));
            }
        }
        Ok(outputs)
    }

    pub(crate) fn into_layers(self) -> Vec<Tensor> {
        self.earlier_layers.into_iter().chain([self.tokens]).collect()
    }
}

/// What generation is conditioned on, for one example.
#[non_exhaustive]
pub struct Prompt<'a> {
    /// The states that an encoder-decoder model's decoder attends to, `[rows, hidden]`.
    pub memory: Tensor,
    /// A causal model's [`EncoderOutput::keys_and_values`], for [`Backbone::start`].
    pub keys_and_values: &'a [[Tensor; 2]],
    /// A causal model's final states at the appended target, `[length, hidden]`, for
    /// [`Backbone::target_logits`].
    pub target_states: Option<&'a Tensor>,
}

impl Prompt<'_> {
    pub(crate) fn of_memory(memory: Tensor) -> Self {
        Self { memory, keys_and_values: &[], target_states: None }
    }
}

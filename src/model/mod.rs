//! A whole model: inputs, backbone, infusion tables, graph modules and heads.

mod blueprint;
pub(crate) mod check;
mod described;
mod endpoints;
mod export;
mod folder;
mod origin;
mod output_cache;
mod paths;
mod peft;
mod requirements;
mod selector;
mod spec;
pub(crate) mod states;
#[cfg(test)]
mod tests;
mod threshold;
mod training_examples;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Context;
use indexmap::IndexMap;
use itertools::Itertools;
use tch::{Device, Tensor};

pub(crate) use blueprint::{Blueprint, Purpose};
pub(crate) use export::{Form, export};
pub(crate) use folder::{SavedModel, is_model_folder, training_examples};
pub(crate) use paths::RECIPE_FILE;
pub(crate) use selector::{Selector, best_nodes};
pub(crate) use spec::{HeadSpec, ModelSpec, SELECTOR, SelectSpec};
pub(crate) use training_examples::TrainingExamples;

use crate::data::dataset::EVIDENCE;
use crate::data::input::{InputBuilder, ModelInput};
use crate::document::Document;
use crate::modules::backbone::generation::Search;
use crate::modules::backbone::{Backbone, EncoderInput, EncoderOutput, Prompt, SCORE};
use crate::modules::encoded::Encoded;
use crate::modules::graph::GraphNetwork;
use crate::modules::head::{HeadContext, HeadNetwork};
use crate::modules::level::Level;
use crate::nn::{Parameters, Pass, Precision, embed, indices};
use crate::task::prediction::{Output, Prediction, Targets};
use crate::{Result, Seed};

/// The prefixes of the parameter names of heads and of graph modules.
const HEADS_PREFIX: &str = "heads";
const GRAPH_PREFIX: &str = "graph";

/// The most tokens that the encoder takes at once outside training, unless one segment has more.
const CPU_BATCH_TOKENS: usize = 2048;
const GPU_BATCH_TOKENS: usize = 32_768;

/// Whether a parameter belongs to the layers on top of the backbone, which pre-training leaves out.
pub(crate) fn is_task_parameter(name: &str) -> bool {
    name.split('.').next().is_some_and(|first| [HEADS_PREFIX, GRAPH_PREFIX].contains(&first))
}

/// A model with its weights on a device.
pub struct Model {
    blueprint: Rc<Blueprint>,
    device: Device,
    parameters: Parameters,
    /// The tensors that the checkpoint did not hold.
    new_tensors: Vec<String>,
    /// The tokens and tensors whose weights were drawn at random.
    pub(crate) untrained: Vec<String>,
    backbone: Box<dyn Backbone>,
    /// Whether a head needs the backbone's decoder, which is otherwise not loaded.
    with_decoder: bool,
    /// `[labels + 1, hidden]` for each `emb` signal.
    tables: Vec<Tensor>,
    graph: Vec<Module>,
    /// Each head with the weight of its loss.
    heads: IndexMap<String, (f64, Box<dyn HeadNetwork>)>,
    pub(crate) top_evidence: Option<usize>,
    /// The threshold that the head `evidence` is saved with.
    pub(crate) fitted_threshold: Cell<Option<f64>>,
    /// Whether a head or graph module reads token states besides those at anchors.
    pub(crate) reads_every_token: bool,
    /// Set only in a run, so that no other use of a model leaves states on disk.
    output_cache: Option<output_cache::OutputCache>,
}

struct Module {
    name: String,
    level: Level,
    network: Box<dyn GraphNetwork>,
}

/// What to keep from the backbone besides its final states.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    FinalStates,
    EveryLayer,
    KeysAndValues,
}

/// One training example.
#[derive(Clone)]
pub(crate) struct Sample<'a> {
    pub document: &'a Document,
    pub input: ModelInput,
    pub targets: Targets,
}

impl Model {
    /// Tokenises a document and an optional question as the model reads them.
    pub fn input(&self, document: &Document, question: Option<&str>) -> Result<ModelInput> {
        self.blueprint.inputs.build(document, question)
    }

    /// The encoder's output, fp32 `[tokens, hidden]`.
    pub fn encode(&self, input: &ModelInput) -> Tensor {
        self.infer(input, Wanted::FinalStates).tokens
    }

    /// The logits of the checkpoint's own head, fp32 `[segments, labels]`, if it has one.
    pub(crate) fn segment_scores(&self, input: &ModelInput) -> Option<Tensor> {
        Some(self.infer(input, Wanted::FinalStates).states.get(SCORE)?.1.shallow_clone())
    }

    /// Each head's output for the `input` that [`Self::input`] made of `document`.
    pub fn predict(&self, document: &Document, input: &ModelInput) -> Result<Prediction> {
        Ok(self.predict_with_cut(document, input)?.0)
    }

    /// [`Self::predict`], and whether a length limit cut any output short.
    pub(crate) fn predict_with_cut(
        &self,
        document: &Document,
        input: &ModelInput,
    ) -> Result<(Prediction, bool)> {
        self.predict_from(document, input, self.output_for_heads(input)?)
    }

    fn output_for_heads(&self, input: &ModelInput) -> Result<EncoderOutput> {
        match self.cached_output(input) {
            Some(cached) => cached.get(),
            None => Ok(self.infer(input, self.wanted_by_heads())),
        }
    }

    /// Shows each head its training targets.
    pub(crate) fn observe<'a>(&self, all: impl Iterator<Item = &'a Targets> + Clone) {
        for (name, (_, head)) in &self.heads {
            head.observe(&all.clone().filter_map(|targets| targets.get(name)).collect_vec());
        }
    }

    /// Runs the backbone on all `inputs` together, for [`Self::predict_from`]. `None` for a causal
    /// model that generates, since its keys and values are kept for one input at a time.
    pub(crate) fn encode_together(
        &self,
        inputs: &[ModelInput],
    ) -> Result<Option<Vec<EncoderOutput>>> {
        if self.wanted_by_heads() != Wanted::FinalStates {
            return Ok(None);
        }
        let output = self.infer(&ModelInput::packed(inputs), Wanted::FinalStates);
        output.split(inputs, &self.evaluation()).map(Some)
    }

    /// [`Self::predict_with_cut`] from the backbone's `output` for `input`.
    pub(crate) fn predict_from(
        &self,
        document: &Document,
        input: &ModelInput,
        output: EncoderOutput,
    ) -> Result<(Prediction, bool)> {
        let _no_gradients = tch::no_grad_guard();
        self.with_context(document, input, output, &self.evaluation(), |context| {
            let (mut prediction, mut is_cut) = (Prediction::new(), false);
            for (name, (_, head)) in &self.heads {
                let (output, cut) = head.predict_with_cut(context)?;
                prediction.insert(name.clone(), output);
                is_cut |= cut;
            }
            if let Some(selection) = &input.selection {
                prediction.insert(EVIDENCE.to_owned(), Output::Nodes(selection.evidence.clone()));
            }
            Ok((prediction, is_cut))
        })
    }

    /// Lets the graph modules do what they can before training, such as parsing.
    pub(crate) fn prepare(&self, document: &Document, input: &ModelInput) -> Result<()> {
        self.graph.iter().try_for_each(|module| module.network.prepare(document, input))
    }

    /// The loss without dropout.
    pub(crate) fn loss(&self, sample: &Sample) -> Result<f64> {
        let samples = std::slice::from_ref(sample);
        let loss = tch::no_grad(|| self.summed_loss(samples, &self.evaluation()))?;
        Ok(loss.map_or(0.0, |loss| loss.double_value(&[])))
    }

    pub(crate) fn training(&self, seed: Seed, checkpointing: bool) -> Pass {
        Pass::training(self.precision(), seed, checkpointing)
    }

    /// Adds `share` times each sample's gradients to the parameters' gradients, in one forward pass
    /// for all. Returns `share` times the summed loss as a tensor, so that a GPU is not waited for.
    pub(crate) fn learn_together(
        &self,
        samples: &[Sample],
        share: f64,
        pass: Pass,
    ) -> Result<Option<Tensor>> {
        let Some(loss) = self.summed_loss(samples, &pass)?.map(|loss| loss * share) else {
            return Ok(None);
        };
        let value = loss.detach();
        pass.backward(loss);
        Ok(Some(value))
    }

    /// The tokens that the model generates for `input`.
    pub(crate) fn generate(&self, input: &ModelInput, search: Search) -> Result<Vec<u32>> {
        let EncoderOutput { tokens, keys_and_values, .. } =
            self.infer(input, self.wanted_by_heads());
        self.search(
            &Prompt { keys_and_values: &keys_and_values, ..Prompt::of_memory(tokens) },
            search,
        )
    }

    pub(crate) fn search(&self, prompt: &Prompt, search: Search) -> Result<Vec<u32>> {
        let frame =
            self.blueprint.info.frame.answer.as_ref().context("the model has no decoder")?;
        tch::no_grad(|| Ok(search.run(&*self.backbone, prompt, frame, &self.evaluation())?.ids))
    }

    /// The score that a node must exceed to be selected as evidence on its own merit.
    pub(crate) fn evidence_threshold(&self) -> Option<f64> {
        let own = || self.heads.values().find_map(|(_, head)| head.threshold());
        self.spec().select.map_or_else(own, |select| select.threshold)
    }

    pub(crate) fn spec(&self) -> &ModelSpec {
        &self.blueprint.spec
    }

    pub(crate) fn inputs(&self) -> &Arc<InputBuilder> {
        &self.blueprint.inputs
    }

    pub(crate) fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    pub(crate) fn new_tensors(&self) -> &[String] {
        &self.new_tensors
    }

    fn wanted_by_heads(&self) -> Wanted {
        let continues = self.with_decoder && self.blueprint.info.frame.is_causal();
        if continues { Wanted::KeysAndValues } else { Wanted::FinalStates }
    }

    fn evaluation(&self) -> Pass {
        Pass::evaluation(self.precision())
    }

    fn precision(&self) -> Precision {
        self.blueprint.spec.precision.on(self.device)
    }

    /// Runs the backbone without gradients. Segments go through in batches, so that the working
    /// memory does not grow with their number.
    fn infer(&self, input: &ModelInput, wanted: Wanted) -> EncoderOutput {
        let (_no_gradients, pass) = (tch::no_grad_guard(), self.evaluation());
        let limit = if self.device.is_cuda() { GPU_BATCH_TOKENS } else { CPU_BATCH_TOKENS };
        let run = |input: &ModelInput| self.run_backbone(&self.tables, input, wanted, &pass);
        if input.ids.len() <= limit || input.segments.len() == 1 {
            return run(input);
        }
        EncoderOutput::concat(&input.batches(limit).map(|batch| run(&batch)).collect_vec())
    }

    /// `tables` are the `emb` tables to use.
    fn run_backbone(
        &self,
        tables: &[Tensor],
        input: &ModelInput,
        wanted: Wanted,
        pass: &Pass,
    ) -> EncoderOutput {
        let on_device = |ids: &[u32]| indices(ids.iter().copied(), self.device);
        let vectors = tables.iter().zip(&input.signals).map(|(table, rows)| {
            // A causal model's appended target looks up a row of zeros after the table.
            let padded = table.constant_pad_nd([0, 0, 0, 1]);
            embed(&padded, &on_device(rows).clamp_max(table.size()[0]))
        });
        let input = EncoderInput {
            ids: on_device(&input.ids),
            token_types: (!input.token_types.is_empty()).then(|| on_device(&input.token_types)),
            structure: vectors.reduce(|sum, vectors| sum + vectors),
            segments: &input.segments,
            every_layer: wanted == Wanted::EveryLayer,
            keeps_keys_and_values: wanted == Wanted::KeysAndValues,
        };
        self.backbone.encode(&input, pass)
    }

    /// Runs the graph modules on the backbone's `output`, and then calls `work`.
    fn with_context<T>(
        &self,
        document: &Document,
        input: &ModelInput,
        output: EncoderOutput,
        pass: &Pass,
        work: impl FnOnce(&HeadContext) -> Result<T>,
    ) -> Result<T> {
        let (info, vocabulary) = (&self.blueprint.info, self.blueprint.inputs.vocabulary());
        let (backbone, top_evidence) = (&*self.backbone, self.top_evidence);
        let mut states = Encoded::new(output, input, info, pass)?;
        for Module { name, level, network } in &self.graph {
            let encoded = &states;
            let context =
                HeadContext { document, input, encoded, vocabulary, pass, top_evidence, backbone };
            let state = network.forward(&context)?;
            states.insert(name, (*level, state), input, info, pass)?;
        }
        let encoded = &states;
        work(&HeadContext { document, input, encoded, vocabulary, pass, top_evidence, backbone })
    }

    /// The sample's input, followed by its target if the backbone is causal.
    fn training_input(&self, sample: &Sample) -> Result<ModelInput> {
        let mut input = ModelInput::packed([&sample.input]);
        for (name, (_, head)) in self.heads.iter().filter(|_| self.blueprint.info.frame.is_causal())
        {
            if let Some(target) = sample.targets.get(name) {
                input.append(&head.decoder_inputs(target, self.blueprint.inputs.vocabulary())?);
            }
        }
        Ok(input)
    }

    /// The backbone's output for each sample: from the cache, or from one pass over all.
    fn training_outputs(&self, samples: &[Sample], pass: &Pass) -> Result<Vec<EncoderOutput>> {
        if self.output_cache.is_some() {
            let cached = samples.iter().filter_map(|sample| self.cached_output(&sample.input));
            return cached.map(|cached| cached.get()).collect();
        }
        let inputs: Vec<_> = samples.iter().map(|it| self.training_input(it)).try_collect()?;
        let all = self.run_backbone(
            &self.tables,
            &ModelInput::packed(&inputs),
            Wanted::FinalStates,
            pass,
        );
        all.split(&inputs, pass)
    }

    /// The weighted losses of all heads, summed over `samples`.
    fn summed_loss(&self, samples: &[Sample], pass: &Pass) -> Result<Option<Tensor>> {
        let mut losses = Vec::new();
        for (sample, output) in samples.iter().zip(self.training_outputs(samples, pass)?) {
            self.with_context(sample.document, &sample.input, output, pass, |context| {
                for (name, (weight, head)) in &self.heads {
                    if let Some(target) = sample.targets.get(name) {
                        losses.extend(head.loss(context, target)?.map(|loss| loss * *weight));
                    }
                }
                Ok(())
            })?;
        }
        Ok(losses.into_iter().reduce(|sum, loss| sum + loss))
    }
}

//! A whole model: inputs, backbone, infusion tables, graph modules and heads.

mod blueprint;
pub(crate) mod check;
mod endpoints;
mod export;
mod folder;
mod origin;
mod paths;
mod spec;
pub(crate) mod states;
#[cfg(test)]
mod tests;
mod training_examples;

use std::rc::Rc;

use anyhow::Context;
use indexmap::IndexMap;
use tch::{Device, Tensor};

pub(crate) use blueprint::{Blueprint, Purpose};
pub(crate) use export::export;
pub(crate) use folder::{SavedModel, is_model_folder, training_examples};
pub(crate) use paths::RECIPE_FILE;
pub(crate) use spec::{HeadSpec, ModelSpec};
pub(crate) use training_examples::TrainingExamples;

use crate::data::input::{InputBuilder, ModelInput};
use crate::document::Document;
use crate::modules::backbone::generation::Search;
use crate::modules::backbone::{Backbone, EncoderInput};
use crate::modules::encoded::{Encoded, Level};
use crate::modules::graph::GraphNetwork;
use crate::modules::head::{HeadContext, HeadNetwork};
use crate::nn::{Parameters, Pass, embed, indices};
use crate::task::prediction::{Prediction, Targets};
use crate::{Result, Seed};

/// Start the names of heads' and graph modules' parameters.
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
    backbone: Backbone,
    /// `[labels + 1, hidden]` for each `emb` signal.
    tables: Vec<Tensor>,
    graph: Vec<Module>,
    /// With the weight of each loss.
    heads: IndexMap<String, (f64, Box<dyn HeadNetwork>)>,
    pub(crate) top_evidence: Option<usize>,
}

struct Module {
    name: String,
    level: Level,
    network: Box<dyn GraphNetwork>,
}

/// One training example.
pub(crate) struct Sample<'a> {
    pub document: &'a Document,
    pub input: ModelInput,
    pub targets: Targets,
}

impl Model {
    /// What the model reads of a document and an optional question.
    pub fn input(&self, document: &Document, question: Option<&str>) -> Result<ModelInput> {
        self.blueprint.inputs.build(document, question)
    }

    /// The encoder's output, fp32 `[tokens, hidden]`.
    pub fn encode(&self, input: &ModelInput) -> Tensor {
        self.inferred_states(input, false).pop().expect("an encoder has a layer")
    }

    /// Each node's first and last token state after every layer, `[layers, nodes, 2 * hidden]`.
    pub(crate) fn node_endpoints(&self, input: &ModelInput) -> Tensor {
        self.endpoints(&self.inferred_states(input, true), input)
    }

    /// Each head's output.
    pub fn predict(&self, document: &Document, input: &ModelInput) -> Result<Prediction> {
        Ok(self.predict_with_cut(document, input)?.0)
    }

    /// [`Self::predict`], and whether a length limit cut any output short.
    pub(crate) fn predict_with_cut(
        &self,
        document: &Document,
        input: &ModelInput,
    ) -> Result<(Prediction, bool)> {
        let _no_gradients = tch::no_grad_guard();
        let pass = self.evaluation();
        self.with_context(document, input, self.encode(input), &pass, |context| {
            let (mut prediction, mut is_cut) = (Prediction::new(), false);
            for (name, (_, head)) in &self.heads {
                let (output, cut) = head.predict_with_cut(context)?;
                prediction.insert(name.clone(), output);
                is_cut |= cut;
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
        Pass::training(self.blueprint.spec.precision, seed, checkpointing)
    }

    /// Adds `share` of each sample's gradients to the parameters', with one run of the encoder for
    /// all. Returns that share of their losses as a tensor, so that a GPU need not be waited for.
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

    /// What beam search writes about the encoder's `states`.
    pub(crate) fn search(&self, states: &Tensor, search: Search) -> Result<Vec<u32>> {
        let (_no_gradients, pass) = (tch::no_grad_guard(), self.evaluation());
        let decoder = self.backbone.decoder.as_ref().context("the model has no decoder")?;
        search.run(&mut *decoder.start(states, &pass), &self.blueprint.info, self.device)
    }

    /// The score that a node must exceed to be selected as evidence on its own merit.
    pub(crate) fn evidence_threshold(&self) -> Option<f64> {
        self.heads.values().find_map(|(_, head)| head.threshold())
    }

    pub(crate) fn input_builder(&self) -> &InputBuilder {
        &self.blueprint.inputs
    }

    pub(crate) fn spec(&self) -> &ModelSpec {
        &self.blueprint.spec
    }

    pub(crate) fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    pub(crate) fn new_tensors(&self) -> &[String] {
        &self.new_tensors
    }

    fn evaluation(&self) -> Pass {
        Pass::evaluation(self.blueprint.spec.precision)
    }

    /// [`Self::layer_states`] without gradients. Segments go through in batches, so that the
    /// encoder's working memory does not grow with their number.
    fn inferred_states(&self, input: &ModelInput, every_layer: bool) -> Vec<Tensor> {
        let (_no_gradients, pass) = (tch::no_grad_guard(), self.evaluation());
        let limit = if self.device.is_cuda() { GPU_BATCH_TOKENS } else { CPU_BATCH_TOKENS };
        if input.ids.len() <= limit || input.segments.len() == 1 {
            return self.layer_states(input, every_layer, &pass);
        }
        let batches: Vec<_> = input
            .batches(limit)
            .map(|batch| self.layer_states(&batch, every_layer, &pass))
            .collect();
        let of_layer =
            |layer: usize| batches.iter().map(|layers| &layers[layer]).collect::<Vec<_>>();
        (0..batches[0].len()).map(|layer| Tensor::cat(&of_layer(layer), 0)).collect()
    }

    fn layer_states(&self, input: &ModelInput, every_layer: bool, pass: &Pass) -> Vec<Tensor> {
        self.layer_states_with(&self.tables, input, every_layer, pass)
    }

    fn layer_states_with(
        &self,
        tables: &[Tensor],
        input: &ModelInput,
        every_layer: bool,
        pass: &Pass,
    ) -> Vec<Tensor> {
        let on_device = |ids: &[u32]| indices(ids.iter().copied(), self.device);
        let vectors =
            tables.iter().zip(&input.signals).map(|(table, rows)| embed(table, &on_device(rows)));
        let structure = vectors.reduce(|sum, vectors| sum + vectors);
        let input = EncoderInput {
            ids: on_device(&input.ids),
            structure,
            segments: &input.segments,
            every_layer,
        };
        self.backbone.encoder.encode(&input, pass)
    }

    fn token_states(&self, input: &ModelInput, pass: &Pass) -> Tensor {
        self.layer_states(input, false, pass).pop().expect("an encoder has a layer")
    }

    fn with_context<T>(
        &self,
        document: &Document,
        input: &ModelInput,
        tokens: Tensor,
        pass: &Pass,
        work: impl FnOnce(&HeadContext) -> Result<T>,
    ) -> Result<T> {
        let mut encoded = Encoded::new(tokens, input, pass)?;
        let (vocabulary, decoder) =
            (self.blueprint.inputs.vocabulary(), self.backbone.decoder.as_deref());
        let top_evidence = self.top_evidence;
        for Module { name, level, network } in &self.graph {
            let state = network.forward(&HeadContext {
                document,
                input,
                encoded: &encoded,
                vocabulary,
                pass,
                top_evidence,
                decoder,
            })?;
            encoded.insert(name, *level, state, input, pass)?;
        }
        work(&HeadContext {
            document,
            input,
            encoded: &encoded,
            vocabulary,
            pass,
            top_evidence,
            decoder,
        })
    }

    /// The sum over samples and heads.
    fn summed_loss(&self, samples: &[Sample], pass: &Pass) -> Result<Option<Tensor>> {
        let inputs = samples.iter().map(|sample| &sample.input);
        let lengths: Vec<_> = inputs.clone().map(|input| input.ids.len() as i64).collect();
        let states = pass.share(self.token_states(&ModelInput::packed(inputs), pass));
        let mut losses = Vec::new();
        for (sample, tokens) in samples.iter().zip(states.split_with_sizes(lengths, 0)) {
            self.with_context(sample.document, &sample.input, tokens, pass, |context| {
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

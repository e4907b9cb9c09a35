//! Where a probe gets a document's states: from the cache, or from the encoder with its own tables.

use tch::{Device, Tensor};

use super::corpus::Corpus;
use super::examples::ProbeExamples;
use crate::data::dataset::Split;
use crate::data::input::ModelInput;
use crate::model::states::StateFile;
use crate::nn::{Init, Scope};
use crate::{Model, Result};

/// The encoder that is probed.
pub(crate) enum ProbedEncoder {
    /// No part of the encoder trains, so its states are read from the cache, onto this device.
    Cached(Device),
    /// Each probe trains a copy of the `emb` tables, so every step runs the frozen model.
    Live { model: Box<Model>, checkpointing: bool },
}

impl ProbedEncoder {
    pub fn live(model: Model, checkpointing: bool) -> Self {
        model.freeze();
        Self::Live { model: Box::new(model), checkpointing }
    }

    /// Adds trainable copies of the model's `emb` tables to a probe's `scope`, if they are to
    /// train.
    pub(super) fn copy_tables(&self, scope: &Scope) -> Result<Vec<Tensor>> {
        let Self::Live { model, .. } = self else { return Ok(Vec::new()) };
        let copy = |(signal, table): (&str, &Tensor)| {
            let scope = scope.at("infusion").at(signal);
            let own = scope.load_or_init("weight", &table.size(), Init::Constant(0.0))?;
            own.detach().copy_(table);
            Ok(own)
        };
        model.tables().map(copy).collect()
    }

    pub(super) fn read(
        &self,
        corpus: &Corpus,
        split: Split,
        examples: &ProbeExamples,
    ) -> Result<States<'_>> {
        Ok(match self {
            Self::Cached(device) => States::Fixed(StateFile(&examples.states).read(*device)?),
            Self::Live { model, checkpointing } => States::Computed {
                model,
                input: Box::new(corpus.input(split, examples)),
                checkpointing: *checkpointing,
            },
        })
    }
}

/// One document's node states, `[layers, nodes, 2 * hidden]`, for a probe with any tables.
pub(super) enum States<'a> {
    Fixed(Tensor),
    Computed { model: &'a Model, input: Box<ModelInput>, checkpointing: bool },
}

impl States<'_> {
    /// The states under a probe's `tables`, without gradients.
    pub fn get(&self, tables: &[Tensor]) -> Tensor {
        match self {
            Self::Fixed(states) => states.shallow_clone(),
            Self::Computed { model, input, .. } => tch::no_grad(|| {
                model.node_endpoints_with(tables, input, &model.deterministic_pass(false))
            }),
        }
    }

    /// Computes `loss` of the states, accumulates its gradients in the probe's tensors, and returns
    /// it.
    pub fn backward(&self, tables: &[Tensor], loss: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
        match self {
            Self::Fixed(states) => {
                let loss = loss(states);
                loss.backward();
                loss
            }
            Self::Computed { model, input, checkpointing } => {
                let pass = model.deterministic_pass(*checkpointing);
                let loss = loss(&model.node_endpoints_with(tables, input, &pass));
                let value = loss.detach();
                pass.backward(loss);
                value
            }
        }
    }
}

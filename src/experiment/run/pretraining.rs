//! The pre-training objective: span denoising on a task's documents.

use std::sync::Arc;

use rayon::prelude::*;

use super::context::TaskContext;
use crate::data::dataset::{Split, documents_of};
use crate::data::input::ModelInput;
use crate::data::input::denoising::Noise;
use crate::document::Document;
use crate::model::{Blueprint, Model, Sample};
use crate::modules::head::GENERATOR;
use crate::recipe::Pretraining;
use crate::support::error::require;
use crate::task::Metrics;
use crate::task::prediction::Target;
use crate::train::{Objective, PredictionLog, Samples};
use crate::{Result, Seed};

type Documents<'a> = Vec<(&'a Arc<Document>, ModelInput)>;

pub(super) struct Denoising<'a> {
    pub settings: &'a Pretraining,
    first_sentinel: u32,
    train: Documents<'a>,
    dev: Documents<'a>,
}

impl<'a> Denoising<'a> {
    pub fn new(
        context: &'a TaskContext,
        settings: &'a Pretraining,
        blueprint: &Blueprint,
    ) -> Result<Self> {
        let builder = &blueprint.inputs;
        let prepare = |split| -> Result<Documents> {
            let documents = documents_of(context.examples(split)).into_par_iter();
            let mut inputs: Documents = documents
                .map(|document| Ok((document, builder.build_bare(document)?)))
                .collect::<Result<_>>()?;
            inputs.retain(|(_, input)| Noise::fits(input));
            Ok(inputs)
        };
        let (train, dev) = (prepare(Split::Train)?, prepare(Split::Dev)?);
        require!(
            !train.is_empty(),
            "task `{}` cannot pre-train: its documents have no text of the types in `input.node_types`",
            context.name
        );
        let target = train
            .iter()
            .chain(&dev)
            .map(|(_, input)| settings.noise.longest_target(input.ids.len()))
            .max()
            .unwrap_or(0);
        let limit = blueprint.info.max_target_tokens.unwrap_or(usize::MAX);
        require!(
            target <= limit,
            "denoising would ask for up to {target} tokens, but the decoder has {limit} positions; lower `pretrain.noise.density` or `encoder.max_tokens`"
        );
        Ok(Self { settings, first_sentinel: builder.vocabulary().size() as u32, train, dev })
    }

    pub fn mean_tokens(&self) -> usize {
        self.train.iter().map(|(_, input)| input.ids.len()).sum::<usize>() / self.train.len()
    }

    fn corrupt(
        &self,
        (document, input): &(&'a Arc<Document>, ModelInput),
        seed: Seed,
    ) -> Sample<'a> {
        let (input, target) = self.settings.noise.corrupt(input, self.first_sentinel, seed);
        Sample { document, input, targets: [(GENERATOR.to_owned(), Target::Tokens(target))].into() }
    }
}

impl Objective for Denoising<'_> {
    fn samples(&self) -> Samples<'_> {
        Samples::new(self.train.len(), |index, seed| self.corrupt(&self.train[index], seed))
    }

    fn validate(
        &self,
        model: &Model,
        prediction_log: PredictionLog,
    ) -> Result<Option<(Metrics, f64)>> {
        if self.dev.is_empty() {
            return Ok(None);
        }
        // Every validation masks the same spans, so that its losses compare.
        let seed = Seed(self.settings.seed).derive("dev");
        let losses = prediction_log.complete("dev loss", self.dev.len(), |index| {
            model.loss(&self.corrupt(&self.dev[index], seed.derive(index + 1)))
        })?;
        let loss: f64 = losses.iter().map(|loss| loss / losses.len() as f64).sum();
        Ok(Some(([("loss".to_owned(), loss)].into(), -loss)))
    }
}

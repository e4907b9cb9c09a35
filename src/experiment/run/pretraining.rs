//! Pre-training on a task's documents, with the objective of the backbone's family.

use std::sync::Arc;

use rayon::prelude::*;

use super::context::TaskContext;
use crate::data::dataset::{Split, documents_of};
use crate::data::input::ModelInput;
use crate::data::input::denoising::{self, Noise, document_tokens, next_tokens};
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
    objective: denoising::Objective,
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
        let (builder, objective) = (&blueprint.inputs, blueprint.pretraining()?);
        let has_spans = objective == denoising::Objective::Spans;
        let prepare = |split| -> Result<Documents> {
            let documents = documents_of(context.examples(split)).into_par_iter();
            let mut inputs: Documents = documents
                .map(|document| Ok((document, builder.build_bare(document)?)))
                .collect::<Result<_>>()?;
            inputs.retain(|(_, input)| match has_spans {
                true => Noise::fits(input),
                false => document_tokens(input).len() >= 2,
            });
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
            target <= limit || !has_spans,
            "denoising would ask for up to {target} tokens, but the decoder has {limit} positions; lower `pretrain.noise.density` or `encoder.max_tokens`"
        );
        let first_sentinel = builder.vocabulary().size() as u32;
        Ok(Self { settings, objective, first_sentinel, train, dev })
    }

    /// How many tokens the objective adds to the vocabulary.
    pub fn sentinels(&self, max_tokens: usize) -> usize {
        match self.objective {
            denoising::Objective::Spans => self.settings.noise.sentinels(max_tokens),
            _ => 0,
        }
    }

    pub fn mean_tokens(&self) -> usize {
        self.train.iter().map(|(_, input)| input.ids.len()).sum::<usize>() / self.train.len()
    }

    fn corrupt(
        &self,
        (document, input): &(&'a Arc<Document>, ModelInput),
        seed: Seed,
    ) -> Sample<'a> {
        let noise = &self.settings.noise;
        let (input, target) = match self.objective {
            denoising::Objective::Spans => {
                let (input, spans) = noise.corrupt(input, self.first_sentinel, seed);
                (input, Target::Tokens(spans))
            }
            denoising::Objective::MaskedTokens(mask) => {
                let (input, hidden) = noise.mask(input, mask, seed);
                (input, Target::TokensAt(hidden))
            }
            denoising::Objective::NextToken => {
                (input.clone(), Target::TokensAt(next_tokens(input)))
            }
        };
        Sample { document, input, targets: [(GENERATOR.to_owned(), target)].into() }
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
        let tokens = |index: usize| self.dev[index].1.ids.len();
        let losses = prediction_log.complete("dev loss", self.dev.len(), tokens, |index| {
            model.loss(&self.corrupt(&self.dev[index], seed.derive(index + 1)))
        })?;
        let loss: f64 = losses.iter().map(|loss| loss / losses.len() as f64).sum();
        Ok(Some(([("loss".to_owned(), loss)].into(), -loss)))
    }
}

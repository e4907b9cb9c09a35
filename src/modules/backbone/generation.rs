//! Greedy and beam search, giving the tokens that transformers gives without early stopping.

use anyhow::ensure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::{Backbone, Prompt};
use crate::Result;
use crate::data::input::AnswerFrame;
use crate::nn::{Pass, indices};

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Search {
    /// The number of beams; 1 is greedy search.
    #[schemars(range(min = 1, max = 100))]
    pub beams: usize,
    /// The most tokens of an answer, counting the decoder's start token.
    #[schemars(range(min = 2))]
    pub max_tokens: usize,
    /// A finished sequence's log-probability is divided by its length to this power.
    pub length_penalty: f64,
}

impl Default for Search {
    fn default() -> Self {
        Self { beams: 4, max_tokens: 100, length_penalty: 1.0 }
    }
}

/// Generated tokens: without the decoder's start token, and with the stop token if one was reached.
#[derive(Default)]
pub(crate) struct Sequence {
    pub ids: Vec<u32>,
    /// The sum over `ids`.
    log_probability: f64,
}

impl Sequence {
    /// The geometric mean of the tokens' probabilities, from 0 to 1. Unlike their product, it does
    /// not shrink with length, and unlike a beam's rank, it does not depend on `length_penalty`.
    pub fn score(&self) -> f64 {
        (self.log_probability / self.ids.len().max(1) as f64).exp()
    }
}

impl Search {
    /// The best sequence that `backbone` generates for `prompt`.
    pub fn run(
        &self,
        backbone: &dyn Backbone,
        prompt: &Prompt,
        frame: &AnswerFrame,
        pass: &Pass,
    ) -> Result<Sequence> {
        let (device, pass) = (prompt.memory.device(), pass.for_decoding());
        let mut decoding = backbone.start(prompt, &pass)?;
        let penalised = |beam: &Sequence| {
            beam.log_probability / (beam.ids.len() as f64).powf(self.length_penalty)
        };
        let (mut running, mut parents) = (vec![Sequence::default()], vec![0]);
        let mut finished: Vec<Sequence> = Vec::new();
        for length in 1..self.max_tokens {
            let last_ids =
                running.iter().map(|beam| *beam.ids.last().unwrap_or(&frame.decoder_start));
            let logits =
                decoding.step(&indices(last_ids, device), &indices(parents.drain(..), device));
            let continuations =
                self.continuations(&std::mem::take(&mut running), &logits, frame)?;
            for (rank, (parent, sequence)) in continuations.into_iter().enumerate() {
                if frame.is_ended(&sequence.ids) || length + 1 == self.max_tokens {
                    if rank < self.beams {
                        finished.push(sequence);
                    }
                } else if running.len() < self.beams {
                    running.push(sequence);
                    parents.push(parent);
                }
            }
            finished.sort_by(|a, b| penalised(b).total_cmp(&penalised(a)));
            finished.truncate(self.beams);
            let can_improve = |best: &Sequence| {
                finished.get(self.beams - 1).is_none_or(|worst| penalised(best) > penalised(worst))
            };
            if !running.first().is_some_and(can_improve) {
                break;
            }
        }
        Ok(finished.into_iter().next().unwrap_or_default())
    }

    /// The best one-token extensions, each with the index of its beam. There are more extensions
    /// than beams, so that enough remain even if every beam ends here with every stop token.
    fn continuations(
        &self,
        running: &[Sequence],
        logits: &Tensor,
        frame: &AnswerFrame,
    ) -> Result<Vec<(usize, Sequence)>> {
        let vocabulary = logits.size()[1] as usize;
        let so_far: Vec<f32> = running.iter().map(|beam| beam.log_probability as f32).collect();
        let scores = logits.log_softmax(1, Kind::Float)
            + Tensor::from_slice(&so_far).to_device(logits.device()).unsqueeze(1);
        let wanted = (2 + frame.other_ends.len()) * self.beams;
        let (scores, places) =
            scores.flatten(0, 1).topk(wanted.min(scores.numel()) as i64, 0, true, true);
        let (scores, places) = (Vec::<f64>::try_from(scores)?, Vec::<i64>::try_from(places)?);
        ensure!(scores.iter().all(|score| !score.is_nan()), "the decoder's output is not a number");
        let extend = |(log_probability, place): (f64, i64)| {
            let (parent, id) = (place as usize / vocabulary, place as usize % vocabulary);
            let ids = [&running[parent].ids[..], &[id as u32]].concat();
            (parent, Sequence { ids, log_probability })
        };
        Ok(scores.into_iter().zip(places).map(extend).collect())
    }
}

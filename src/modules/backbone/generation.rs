//! Greedy and beam search, giving the tokens that transformers gives without early stopping.

use anyhow::ensure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use super::{BackboneInfo, Decoding};
use crate::Result;
use crate::nn::indices;

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Search {
    /// How many sequences are followed at once; 1 is greedy search.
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

struct Sequence {
    ids: Vec<u32>,
    score: f64,
}

impl Search {
    /// The best sequence: without the start token, and with the end token if it was reached.
    pub fn run(
        &self,
        decoding: &mut dyn Decoding,
        backbone: &BackboneInfo,
        device: Device,
    ) -> Result<Vec<u32>> {
        let special = backbone.special;
        let mut running = vec![Sequence { ids: Vec::new(), score: 0.0 }];
        let mut parents = vec![0];
        let mut finished: Vec<Sequence> = Vec::new();
        for length in 1..self.max_tokens {
            let last_ids =
                running.iter().map(|beam| *beam.ids.last().unwrap_or(&special.decoder_start));
            let logits =
                decoding.step(&indices(last_ids, device), &indices(parents.drain(..), device));
            let normalised = |score: f64| score / (length as f64).powf(self.length_penalty);

            let continuations =
                self.continuations(&std::mem::take(&mut running), &logits, backbone)?;
            for (rank, (parent, sequence)) in continuations.into_iter().enumerate() {
                if backbone.is_ended(&sequence.ids) || length + 1 == self.max_tokens {
                    if rank < self.beams {
                        finished.push(Sequence { score: normalised(sequence.score), ..sequence });
                    }
                } else if running.len() < self.beams {
                    running.push(sequence);
                    parents.push(parent);
                }
            }
            finished.sort_by(|a, b| b.score.total_cmp(&a.score));
            finished.truncate(self.beams);
            let can_improve = |best: &Sequence| {
                finished
                    .get(self.beams - 1)
                    .is_none_or(|worst| normalised(best.score) > worst.score)
            };
            if !running.first().is_some_and(can_improve) {
                break;
            }
        }
        Ok(finished.into_iter().next().map(|best| best.ids).unwrap_or_default())
    }

    /// The best one-token extensions, each with the index of its beam. There are more than beams,
    /// so that enough go on even if every beam could end here with each end token.
    fn continuations(
        &self,
        running: &[Sequence],
        logits: &Tensor,
        backbone: &BackboneInfo,
    ) -> Result<Vec<(usize, Sequence)>> {
        let vocabulary = logits.size()[1] as usize;
        let so_far: Vec<f32> = running.iter().map(|beam| beam.score as f32).collect();
        let scores = logits.log_softmax(1, Kind::Float)
            + Tensor::from_slice(&so_far).to_device(logits.device()).unsqueeze(1);
        let wanted = (2 + backbone.other_ends.len()) * self.beams;
        let (scores, places) =
            scores.flatten(0, 1).topk(wanted.min(scores.numel()) as i64, 0, true, true);
        let (scores, places) = (Vec::<f64>::try_from(scores)?, Vec::<i64>::try_from(places)?);
        ensure!(scores.iter().all(|score| !score.is_nan()), "the decoder's output is not a number");
        let extend = |(score, place): (f64, i64)| {
            let (parent, id) = (place as usize / vocabulary, place as usize % vocabulary);
            (parent, Sequence { ids: [&running[parent].ids[..], &[id as u32]].concat(), score })
        };
        Ok(scores.into_iter().zip(places).map(extend).collect())
    }
}

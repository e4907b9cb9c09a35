//! Greedy and beam search, giving the tokens that transformers gives.

use anyhow::ensure;
use tch::{Kind, Tensor};

use super::{Backbone, Prompt};
use crate::Result;
use crate::data::input::AnswerFrame;
use crate::nn::{Pass, indices};

/// [`SearchSettings`](super::SearchSettings) with a value for each key.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Search {
    pub beams: usize,
    pub max_tokens: usize,
    pub length_penalty: f64,
    pub min_tokens: usize,
    pub no_repeat_ngram: usize,
    pub early_stopping: bool,
    pub first_token: Option<u32>,
    pub force_end: bool,
    /// A place among the generated tokens, and a token that may not stand there.
    pub banned: Option<(usize, u32)>,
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
    /// A search in which any token may follow any other.
    #[cfg(test)]
    pub fn plain(beams: usize, max_tokens: usize, length_penalty: f64) -> Self {
        Self {
            beams,
            max_tokens,
            length_penalty,
            min_tokens: 0,
            no_repeat_ngram: 0,
            early_stopping: false,
            first_token: None,
            force_end: false,
            banned: None,
        }
    }

    /// Whether `max_tokens` ended the sequence, and not the model.
    pub fn has_cut(&self, sequence: &Sequence, frame: &AnswerFrame) -> bool {
        let is_forced = self.force_end && sequence.ids.len() + 1 == self.max_tokens;
        is_forced || !frame.is_ended(&sequence.ids)
    }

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
                let beats = |worst| !self.early_stopping && penalised(best) > penalised(worst);
                finished.get(self.beams - 1).is_none_or(beats)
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
        let scores = self.constrained(logits.log_softmax(1, Kind::Float), running, frame)?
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
        let allowed = scores.into_iter().zip(places).filter(|(score, _)| score.is_finite());
        Ok(allowed.map(extend).collect())
    }

    /// Log-probabilities `[beams, vocabulary]` with minus infinity for the tokens that may not come
    /// next. The others are not normalised again, and a forced token gets 0.
    fn constrained(
        &self,
        scores: Tensor,
        running: &[Sequence],
        frame: &AnswerFrame,
    ) -> Result<Tensor> {
        let (length, vocabulary) = (running[0].ids.len() + 1, scores.size()[1]);
        let ends = || [frame.end].into_iter().chain(frame.other_ends.iter().copied());
        let forced: Vec<_> = match self.first_token {
            _ if self.force_end && length + 1 == self.max_tokens => ends().collect(),
            Some(first) if length == 1 => vec![first],
            _ => Vec::new(),
        };
        if !forced.is_empty() {
            let none = scores.full_like(f64::NEG_INFINITY);
            return Ok(none.f_index_fill(1, &indices(forced, scores.device()), 0.0)?);
        }
        let mut banned = Vec::new();
        for (row, beam) in (0..).zip(running) {
            let early = ends().filter(|_| length < self.min_tokens);
            let own = self.banned.filter(|&(place, _)| place + 1 == length).map(|(_, id)| id);
            let all = early.chain(own).chain(self.repeats(frame.decoder_start, &beam.ids));
            banned.extend(all.map(|id| row * vocabulary + i64::from(id)));
        }
        if !banned.is_empty() {
            let banned = indices(banned, scores.device());
            drop(scores.view(-1).f_index_fill_(0, &banned, f64::NEG_INFINITY)?);
        }
        Ok(scores)
    }

    /// The tokens that would complete an n-gram which `start` and `ids` already have.
    fn repeats(&self, start: u32, ids: &[u32]) -> Vec<u32> {
        let Some(last) = self.no_repeat_ngram.checked_sub(1) else { return Vec::new() };
        let all = [&[start], ids].concat();
        let begun = all.windows(last + 1).filter(|ngram| all.ends_with(&ngram[..last]));
        begun.map(|ngram| ngram[last]).collect()
    }
}

//! How likely the decoder is to write each of a few texts.

use std::collections::BTreeMap;

use anyhow::Context;
use itertools::Itertools;
use tch::{Kind, Tensor};

use super::HeadContext;
use crate::Result;
use crate::data::input::{AnswerFrame, Vocabulary};
use crate::modules::backbone::{BackboneInfo, Prompt};
use crate::nn::indices;
use crate::support::error::{bad_input, require};

pub(super) struct Options {
    pub texts: Vec<String>,
    /// The recipe key that the texts come from, for messages.
    key: &'static str,
    frame: AnswerFrame,
    max_tokens: usize,
}

impl Options {
    pub fn new(texts: Vec<String>, key: &'static str, backbone: &BackboneInfo) -> Result<Self> {
        Ok(Self {
            texts: texts.iter().map(|text| text.trim().to_owned()).collect(),
            key,
            frame: backbone.frame.answer.clone().context("the backbone has no decoder")?,
            max_tokens: backbone.max_target_tokens.unwrap_or(usize::MAX),
        })
    }

    /// The tokens of each text. The end token counts only if one text starts another, since a model
    /// that writes `A)` or `A.` has also chosen `A`.
    fn sequences(&self, vocabulary: &Vocabulary) -> Result<Vec<Vec<u32>>> {
        let (mut all, key) = (Vec::<Vec<u32>>::new(), self.key);
        for text in &self.texts {
            let ids = vocabulary.encode_target(text)?;
            require!(
                !ids.is_empty() && vocabulary.unknown_in(text, &ids)?.unknown_characters == 0,
                "the tokenizer cannot spell `{text}` in {key}"
            );
            let ids = self.frame.start.into_iter().chain(ids).collect_vec();
            require!(ids.len() < self.max_tokens, "a text in {key} is too long for the decoder");
            require!(!all.contains(&ids), "`{text}` stands twice in {key}");
            all.push(ids);
        }
        if all.iter().sorted().tuple_windows().any(|(short, long)| long.starts_with(short)) {
            all.iter_mut().for_each(|ids| ids.push(self.frame.end));
        }
        Ok(all)
    }

    /// What a causal model reads after its input in training, which must serve every text.
    pub fn shared_inputs(&self, vocabulary: &Vocabulary) -> Result<Vec<u32>> {
        let inputs =
            self.sequences(vocabulary)?.into_iter().map(|ids| self.frame.decoder_inputs(&ids));
        inputs.dedup().exactly_one().map_err(|_| {
            bad_input!(
                "a causal model reads one sequence in training, so the texts in {} may differ only in their last token; use letters such as \"A\" and \"B\"",
                self.key
            )
        })
    }

    /// `[inputs, vocabulary]`. Outside training, a causal model has not read `inputs` yet.
    fn logits(&self, inputs: &[u32], context: &HeadContext, prompt: &Prompt) -> Result<Tensor> {
        let (HeadContext { pass, backbone, .. }, device) = (*context, prompt.memory.device());
        let ids = indices(inputs.iter().copied(), device);
        if !self.frame.continues_input || prompt.target_states.is_some() {
            return backbone.target_logits(prompt, &ids, pass);
        }
        let (mut decoding, parent) = (backbone.start(prompt, pass)?, indices([0], device));
        Ok(Tensor::cat(
            &ids.split(1, 0).iter().map(|id| decoding.step(id, &parent)).collect_vec(),
            0,
        ))
    }

    /// The log-probability of each text, `[texts]`.
    pub fn log_probabilities(&self, context: &HeadContext, prompt: &Prompt) -> Result<Tensor> {
        let on_device = |ids: &[u32]| indices(ids.iter().copied(), prompt.memory.device());
        // Texts that differ only in their last token, as letters do, share a pass of the decoder.
        let (mut passes, mut scores) = (BTreeMap::new(), Vec::new());
        for ids in self.sequences(context.vocabulary)? {
            let inputs = self.frame.decoder_inputs(&ids);
            if !passes.contains_key(&inputs) {
                let logits = self.logits(&inputs, context, prompt)?;
                passes.insert(inputs.clone(), logits.log_softmax(1, Kind::Float));
            }
            let own = passes[&inputs].gather(1, &on_device(&ids).unsqueeze(1), false);
            scores.push(own.sum(Kind::Float));
        }
        Ok(Tensor::stack(&scores, 0))
    }
}

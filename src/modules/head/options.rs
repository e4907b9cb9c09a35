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
use crate::support::error::require;

pub(super) struct Options {
    pub texts: Vec<String>,
    /// The recipe key that the texts come from, for messages.
    key: &'static str,
    frame: AnswerFrame,
    max_tokens: usize,
}

impl Options {
    pub fn new(texts: Vec<String>, key: &'static str, backbone: &BackboneInfo) -> Result<Self> {
        require!(
            !backbone.frame.is_causal(),
            "choosing among {key} needs a separate decoder, which a causal model lacks"
        );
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

    /// The log-probability of each text, `[texts]`.
    pub fn log_probabilities(&self, context: &HeadContext, prompt: &Prompt) -> Result<Tensor> {
        let HeadContext { pass, backbone, vocabulary, .. } = *context;
        let on_device = |ids: &[u32]| indices(ids.iter().copied(), prompt.memory.device());
        // Texts that differ only in their last token, as letters do, share a pass of the decoder.
        let (mut passes, mut scores) = (BTreeMap::new(), Vec::new());
        for ids in self.sequences(vocabulary)? {
            let inputs = self.frame.decoder_inputs(&ids);
            if !passes.contains_key(&inputs) {
                let logits = backbone.target_logits(prompt, &on_device(&inputs), pass)?;
                passes.insert(inputs.clone(), logits.log_softmax(1, Kind::Float));
            }
            let own = passes[&inputs].gather(1, &on_device(&ids).unsqueeze(1), false);
            scores.push(own.sum(Kind::Float));
        }
        Ok(Tensor::stack(&scores, 0))
    }
}

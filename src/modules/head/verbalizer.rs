use std::collections::BTreeMap;

use anyhow::{Context, bail};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::{Head, HeadContext, HeadNetwork};
use crate::Result;
use crate::component::is_default;
use crate::data::input::{AnswerFrame, Vocabulary};
use crate::modules::backbone::BackboneInfo;
use crate::modules::encoded::Reads;
use crate::nn::{Scope, indices};
use crate::support::error::{bad_input, require};
use crate::support::wording::suggest;
use crate::task::prediction::{Output, OutputKind, Target};

/// Picks the label whose words the decoder is likeliest to write. It has no weights of its own, so
/// an instruction-tuned model classifies without training.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Verbalizer {
    /// What the model writes for each label, such as the letter of its option in `input.prompt`. The
    /// default is the label itself.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    words: BTreeMap<String, String>,
    /// The states that the decoder attends to, concatenated; by default "tokens".
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Reads,
}

impl Head for Verbalizer {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Class(_))
    }

    fn reads(&self) -> Vec<String> {
        self.reads.names().to_vec()
    }

    fn needs_decoder(&self, _: &BackboneInfo) -> bool {
        true
    }

    fn build(
        &self,
        _: &Scope,
        backbone: &BackboneInfo,
        kind: &OutputKind,
    ) -> Result<Box<dyn HeadNetwork>> {
        let OutputKind::Class(labels) = kind else {
            bail!("a verbalizer cannot give {}", kind.describe())
        };
        require!(
            !backbone.frame.is_causal(),
            "a verbalizer needs a separate decoder, which a causal model lacks; use a `classifier`"
        );
        if let Some(label) = self.words.keys().find(|label| !labels.contains(label)) {
            let help = suggest(label, labels);
            return Err(bad_input!(
                "the verbalizer has `words` for `{label}`, which is no label; {help}"
            ));
        }
        let words = |label| self.words.get(label).unwrap_or(label).trim().to_owned();
        Ok(Box::new(Network {
            words: labels.iter().map(words).collect(),
            frame: backbone.frame.answer.clone().context("the backbone has no decoder")?,
            max_tokens: backbone.max_target_tokens.unwrap_or(usize::MAX),
            reads: self.reads.of_hidden_width(backbone)?,
        }))
    }
}

struct Network {
    /// For each label.
    words: Vec<String>,
    frame: AnswerFrame,
    max_tokens: usize,
    reads: Reads,
}

impl Network {
    /// The tokens that stand for each label. The end token counts only if one label's words start
    /// another's, since a model that writes `A)` or `A.` has also chosen `A`.
    fn sequences(&self, vocabulary: &Vocabulary) -> Result<Vec<Vec<u32>>> {
        let mut all = Vec::<Vec<u32>>::new();
        for words in &self.words {
            let ids = vocabulary.encode_target(words)?;
            require!(
                !ids.is_empty() && vocabulary.unknown_in(words, &ids)?.unknown_characters == 0,
                "the tokenizer cannot spell `{words}`; give the verbalizer other `words`"
            );
            let ids = self.frame.start.into_iter().chain(ids).collect_vec();
            require!(ids.len() < self.max_tokens, "a label's `words` are too long for the decoder");
            require!(!all.contains(&ids), "two labels of the verbalizer have the words `{words}`");
            all.push(ids);
        }
        if all.iter().sorted().tuple_windows().any(|(short, long)| long.starts_with(short)) {
            all.iter_mut().for_each(|ids| ids.push(self.frame.end));
        }
        Ok(all)
    }

    /// The log-probability of each label's words, `[1, labels]`.
    fn logits(&self, context: &HeadContext) -> Result<Tensor> {
        let HeadContext { input, encoded, pass, backbone, vocabulary, .. } = *context;
        let prompt = encoded.prompt(encoded.memory(&self.reads, false, input, pass)?);
        let on_device = |ids: &[u32]| indices(ids.iter().copied(), prompt.memory.device());
        // Labels that differ only in their last token, as letters do, share a pass of the decoder.
        let (mut passes, mut scores) = (BTreeMap::new(), Vec::new());
        for ids in self.sequences(vocabulary)? {
            let inputs = self.frame.decoder_inputs(&ids);
            if !passes.contains_key(&inputs) {
                let logits = backbone.target_logits(&prompt, &on_device(&inputs), pass)?;
                passes.insert(inputs.clone(), logits.log_softmax(1, Kind::Float));
            }
            let own = passes[&inputs].gather(1, &on_device(&ids).unsqueeze(1), false);
            scores.push(own.sum(Kind::Float));
        }
        Ok(Tensor::stack(&scores, 0).unsqueeze(0))
    }
}

impl HeadNetwork for Network {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let &Target::Class(label) = target else { bail!("a verbalizer cannot learn {target:?}") };
        let logits = self.logits(context)?;
        Ok(Some(logits.cross_entropy_for_logits(&indices([label], logits.device()))))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        Ok(Output::Class(self.logits(context)?.softmax(1, Kind::Float).squeeze_dim(0).try_into()?))
    }
}

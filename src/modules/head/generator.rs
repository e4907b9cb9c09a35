use std::cell::Cell;

use anyhow::bail;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::{Head, HeadContext, HeadNetwork, answers};
use crate::Result;
use crate::component::is_default;
use crate::data::input::Vocabulary;
use crate::modules::backbone::BackboneInfo;
use crate::modules::backbone::generation::Search;
use crate::modules::encoded::Reads;
use crate::nn::{Scope, indices};
use crate::support::progress::note;
use crate::task::prediction::{Output, OutputKind, Target};

/// Writes text with the backbone's decoder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Generator {
    #[serde(flatten)]
    search: Search,
    /// The states that the decoder attends to, end to end; by default "tokens".
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Reads,
    /// Where each segment repeats the question, shows the decoder only the first copy.
    #[serde(default, skip_serializing_if = "is_default")]
    question_once: bool,
}

impl Generator {
    fn search_within(&self, backbone: &BackboneInfo) -> Search {
        let limit = backbone.max_target_tokens.unwrap_or(usize::MAX);
        Search { max_tokens: self.search.max_tokens.min(limit), ..self.search }
    }
}

/// What the decoder writes for `target` before its end token, or `None` if that is not text.
fn target_ids(target: &Target, vocabulary: &Vocabulary) -> Result<Option<Vec<u32>>> {
    let text = match target {
        Target::Text(text) => vocabulary.encode_target(text)?,
        Target::Answers(list) => answers::encode(list, vocabulary)?,
        _ => return Ok(None),
    };
    Ok(Some(vocabulary.special().start.into_iter().chain(text).collect()))
}

impl Head for Generator {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Text | OutputKind::Answers)
    }

    fn reads(&self) -> Vec<String> {
        self.reads.names().to_vec()
    }

    fn needs_decoder(&self, _: &BackboneInfo) -> bool {
        true
    }

    fn is_too_long(
        &self,
        target: &Target,
        vocabulary: &Vocabulary,
        backbone: &BackboneInfo,
    ) -> Result<bool> {
        // The decoder's start token and the end token count too.
        let most = self.search_within(backbone).max_tokens;
        Ok(target_ids(target, vocabulary)?.is_some_and(|ids| ids.len() + 2 > most))
    }

    fn build(
        &self,
        _: &Scope,
        backbone: &BackboneInfo,
        kind: &OutputKind,
    ) -> Result<Box<dyn HeadNetwork>> {
        Ok(Box::new(Network {
            search: self.search_within(backbone),
            backbone: backbone.clone(),
            reads: self.reads.clone(),
            question_once: self.question_once,
            gives_answers: *kind == OutputKind::Answers,
            has_cut: Cell::new(false),
        }))
    }
}

struct Network {
    search: Search,
    backbone: BackboneInfo,
    reads: Reads,
    question_once: bool,
    gives_answers: bool,
    has_cut: Cell<bool>,
}

impl Network {
    fn memory(&self, context: &HeadContext) -> Result<Tensor> {
        context.encoded.memory(&self.reads, self.question_once, context.input, context.pass)
    }
}

impl HeadNetwork for Network {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let special = context.vocabulary.special();
        let framed = |ids: Vec<u32>, limit: usize| {
            if ids.len() >= limit && !self.has_cut.replace(true) {
                note(format!(
                    "a target of {} tokens is cut to the generator's {limit}, and so are any further long ones",
                    ids.len() + 1
                ));
            }
            ids.into_iter().take(limit - 1).chain([special.end]).collect()
        };
        let labels: Vec<u32> = match (target, target_ids(target, context.vocabulary)?) {
            (Target::Tokens(ids), _) => ids.clone(),
            (Target::Answers(_), Some(ids)) => framed(ids, self.search.max_tokens),
            (_, Some(ids)) => framed(ids, self.backbone.max_target_tokens.unwrap_or(usize::MAX)),
            (other, None) => bail!("a generator cannot learn {other:?}"),
        };
        let (decoder, memory) = (context.decoder()?, &self.memory(context)?);
        let inputs =
            [special.decoder_start].into_iter().chain(labels.iter().copied()).take(labels.len());
        let states = decoder.states(&indices(inputs, memory.device()), memory, context.pass);
        Ok(Some(
            decoder
                .logits(&states, context.pass)
                .cross_entropy_for_logits(&indices(labels, memory.device())),
        ))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        Ok(self.predict_with_cut(context)?.0)
    }

    fn predict_with_cut(&self, context: &HeadContext) -> Result<(Output, bool)> {
        let memory = &self.memory(context)?;
        let mut decoding = context.decoder()?.start(memory, context.pass);
        let ids = self.search.run(&mut *decoding, &self.backbone, memory.device())?;
        let output = if self.gives_answers {
            Output::Answers(answers::decode(&ids, context.vocabulary)?)
        } else {
            Output::Text(context.vocabulary.decode(&ids)?)
        };
        Ok((output, !self.backbone.is_ended(&ids)))
    }
}

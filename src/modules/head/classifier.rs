use anyhow::{Context, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::scorer::Scorer;
use super::{Head, HeadContext, HeadNetwork};
use crate::Result;
use crate::component::is_default;
use crate::data::input::{Anchor, segment_rows};
use crate::modules::backbone::BackboneInfo;
use crate::modules::encoded::{Reads, TOKENS};
use crate::modules::level::Level;
use crate::nn::{Scope, indices};
use crate::support::error::require;
use crate::task::prediction::{Output, OutputKind, Target};

/// Picks a label for the whole input, from one state.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Classifier {
    /// Which state to classify. The default is "decoder" for a model like T5, whose inputs have no
    /// start token, and else "encoder".
    state: Option<State>,
    /// The states that the classifier or the decoder reads, by default "tokens". States of nodes
    /// and sections are averaged.
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Reads,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    /// The encoder's state at the first token (the last, in a causal model), averaged over the
    /// segments. No decoder is loaded.
    Encoder,
    /// The decoder's state at its start token.
    Decoder,
}

impl Head for Classifier {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Class(_))
    }

    fn reads(&self) -> Vec<String> {
        self.reads.names().to_vec()
    }

    fn reads_every_token(&self, backbone: &BackboneInfo) -> bool {
        self.needs_decoder(backbone) && self.reads.names().iter().any(|name| name == TOKENS)
    }

    fn needs_decoder(&self, backbone: &BackboneInfo) -> bool {
        let frame = &backbone.frame;
        let by_default = frame.prefix.is_empty() && frame.answer.is_some() && !frame.is_causal();
        self.state.map_or(by_default, |state| state == State::Decoder)
    }

    fn build(
        &self,
        scope: &Scope,
        backbone: &BackboneInfo,
        kind: &OutputKind,
    ) -> Result<Box<dyn HeadNetwork>> {
        let OutputKind::Class(labels) = kind else {
            bail!("a classifier cannot give {}", kind.describe())
        };
        let frame = &backbone.frame;
        let (decoder_start, reads, width) = if self.needs_decoder(backbone) {
            require!(
                !frame.is_causal(),
                "a causal model has no separate decoder to classify from; remove `state = \"decoder\"`"
            );
            let answer = frame.answer.as_ref().context("the backbone has no decoder")?;
            (Some(answer.decoder_start), self.reads.of_hidden_width(backbone)?, backbone.hidden)
        } else {
            (None, self.reads.clone(), self.reads.width(backbone))
        };
        let scorer = Scorer::new(scope, width, backbone.hidden, labels.len() as i64)?;
        Ok(Box::new(Network { scorer, reads, anchor: frame.anchor, decoder_start }))
    }
}

struct Network {
    scorer: Scorer,
    reads: Reads,
    anchor: Anchor,
    /// Set if the state is the decoder's.
    decoder_start: Option<u32>,
}

impl Network {
    /// `[1, labels]`
    fn logits(&self, context: &HeadContext) -> Result<Tensor> {
        let HeadContext { input, encoded, pass, .. } = *context;
        let state = if let Some(start) = self.decoder_start {
            let prompt = encoded.prompt(encoded.memory(&self.reads, false, input, pass)?);
            let ids = indices([start], prompt.memory.device());
            context.backbone.decoder_states(&prompt, &ids, pass)?
        } else {
            let summary = |name: &String| {
                Ok(match encoded.level(name)? {
                    Level::Token => {
                        let anchors = segment_rows(&input.segments)
                            .map(|rows| self.anchor.within(rows.start as usize..rows.end as usize));
                        encoded.at_tokens(name, anchors)?.mean_dim(0, true, None)
                    }
                    _ => {
                        let state = encoded.get(name)?;
                        state.sum_dim_intlist(0, true, None) / state.size()[0].max(1)
                    }
                })
            };
            Tensor::cat(&self.reads.names().iter().map(summary).collect::<Result<Vec<_>>>()?, 1)
        };
        Ok(self.scorer.forward(&state, context.pass))
    }
}

impl HeadNetwork for Network {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let &Target::Class(label) = target else { bail!("a classifier cannot learn {target:?}") };
        let logits = self.logits(context)?;
        Ok(Some(logits.cross_entropy_for_logits(&indices([label], logits.device()))))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        Ok(Output::Class(self.logits(context)?.softmax(1, Kind::Float).squeeze_dim(0).try_into()?))
    }
}

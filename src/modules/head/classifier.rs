use anyhow::Context;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::labeller::{Labeller, Logits};
use super::regressor::Regressor;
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
use crate::task::prediction::OutputKind;

/// Gives the whole input a label, several labels or a number, from one state.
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
        matches!(kind, OutputKind::Class(_) | OutputKind::Labels(_) | OutputKind::Value)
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
        let outputs = kind.labels().map_or(1, <[_]>::len);
        let scorer = Scorer::new(scope, width, backbone.hidden, outputs as i64)?;
        let network = Network { scorer, reads, anchor: frame.anchor, decoder_start };
        let logits: Logits = Box::new(move |context| network.logits(context));
        Ok(match kind {
            OutputKind::Value => {
                Box::new(Regressor { logits, moments: scope.buffer("moments", &[2])? })
            }
            _ => {
                Box::new(Labeller { logits, is_multi_label: matches!(kind, OutputKind::Labels(_)) })
            }
        })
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

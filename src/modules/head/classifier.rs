use anyhow::bail;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::scorer::Scorer;
use super::{Head, HeadContext, HeadNetwork};
use crate::Result;
use crate::component::is_default;
use crate::data::input::segment_rows;
use crate::modules::backbone::BackboneInfo;
use crate::modules::encoded::{Level, Reads};
use crate::nn::{Scope, indices};
use crate::task::prediction::{Output, OutputKind, Target};

/// Picks a label for the whole input, from one state.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Classifier {
    /// Whose state: by default the encoder's if inputs open with `<s>`, and else the decoder's.
    state: Option<State>,
    /// The states that it or the decoder sees, by default "tokens". Those of nodes and sections are averaged.
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Reads,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    /// The encoder's at the first token, averaged over the segments. No decoder is loaded.
    Encoder,
    /// The decoder's at its start token.
    Decoder,
}

impl Head for Classifier {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Class(_))
    }

    fn reads(&self) -> Vec<String> {
        self.reads.names().to_vec()
    }

    fn needs_decoder(&self, backbone: &BackboneInfo) -> bool {
        self.state.map_or(backbone.special.start.is_none(), |state| state == State::Decoder)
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
        let reads_decoder = self.needs_decoder(backbone);
        let states = if reads_decoder { 1 } else { self.reads.names().len() as i64 };
        let scorer =
            Scorer::new(scope, states * backbone.hidden, backbone.hidden, labels.len() as i64)?;
        Ok(Box::new(Network { scorer, reads: self.reads.clone(), reads_decoder }))
    }
}

struct Network {
    scorer: Scorer,
    reads: Reads,
    reads_decoder: bool,
}

impl Network {
    /// `[1, labels]`
    fn logits(&self, context: &HeadContext) -> Result<Tensor> {
        let HeadContext { input, encoded, pass, .. } = *context;
        let state = if self.reads_decoder {
            let memory = encoded.memory(&self.reads, false, input, pass)?;
            let start = indices([context.vocabulary.special().decoder_start], memory.device());
            context.decoder()?.states(&start, &memory, pass)
        } else {
            let summary = |name: &String| {
                let state = encoded.get(name)?;
                Ok(match encoded.level(name)? {
                    Level::Token => {
                        let starts = segment_rows(&input.segments).map(|rows| rows.start);
                        state
                            .index_select(0, &indices(starts, state.device()))
                            .mean_dim(0, true, None)
                    }
                    _ => state.sum_dim_intlist(0, true, None) / state.size()[0].max(1),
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

use anyhow::bail;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::{Head, HeadContext, HeadNetwork, TOKENS};
use crate::Result;
use crate::backbone::Facts;
use crate::backbone::generation::Search;
use crate::nn::{Scope, indices};
use crate::prediction::{Output, OutputKind, Target};

/// Writes text with the backbone's decoder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Generator {
    #[serde(flatten)]
    search: Search,
}

impl Head for Generator {
    fn gives(&self, kind: &OutputKind) -> bool {
        *kind == OutputKind::Text
    }

    fn needs_decoder(&self, _: &Facts) -> bool {
        true
    }

    fn build(&self, _: &Scope, backbone: &Facts, _: &OutputKind) -> Result<Box<dyn HeadNetwork>> {
        let limit = backbone.max_target_tokens.unwrap_or(usize::MAX);
        Ok(Box::new(Network {
            search: Search { max_tokens: self.search.max_tokens.min(limit), ..self.search },
            limit,
        }))
    }
}

struct Network {
    search: Search,
    /// The decoder's positions, which bound both targets and search.
    limit: usize,
}

impl HeadNetwork for Network {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let special = context.vocabulary.special();
        let labels = match target {
            Target::Tokens(ids) => ids.clone(),
            Target::Text(text) => {
                let ids = special.start.into_iter().chain(context.vocabulary.encode(text)?);
                ids.take(self.limit - 1).chain([special.end]).collect()
            }
            other => bail!("a generator cannot learn {other:?}"),
        };
        let (decoder, memory) = (context.decoder()?, context.encoded.get(TOKENS)?);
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
        let memory = context.encoded.get(TOKENS)?;
        let mut decoding = context.decoder()?.start(memory, context.pass);
        let ids = self.search.run(&mut *decoding, context.vocabulary.special(), memory.device())?;
        Ok(Output::Text(context.vocabulary.decode(&ids)?))
    }
}

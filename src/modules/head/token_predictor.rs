//! The head of masked-token and next-token pre-training, which no recipe names.

use anyhow::bail;
use tch::Tensor;

use super::{Head, HeadContext, HeadNetwork};
use crate::Result;
use crate::modules::backbone::BackboneInfo;
use crate::modules::encoded::TOKENS;
use crate::nn::{Scope, indices};
use crate::task::prediction::{Output, OutputKind, Target};

pub(crate) struct TokenPredictor;

impl Head for TokenPredictor {
    fn gives(&self, _: &OutputKind) -> bool {
        false
    }

    fn build(&self, _: &Scope, _: &BackboneInfo, _: &OutputKind) -> Result<Box<dyn HeadNetwork>> {
        Ok(Box::new(Self))
    }
}

impl HeadNetwork for TokenPredictor {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let Target::TokensAt(tokens) = target else {
            bail!("pre-training cannot learn {target:?}")
        };
        let states = context.encoded.at_tokens(TOKENS, tokens.iter().map(|&(place, _)| place))?;
        let labels = indices(tokens.iter().map(|&(_, id)| id), states.device());
        context.backbone.token_loss(&states, &labels, context.pass).map(Some)
    }

    fn predict(&self, _: &HeadContext) -> Result<Output> {
        bail!("pre-training predicts nothing")
    }
}

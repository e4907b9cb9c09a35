//! From a logit for each label to a loss and to probabilities, whichever layer gives the logits.

use anyhow::bail;
use tch::{Kind, Reduction, Tensor};

use super::{HeadContext, HeadNetwork};
use crate::Result;
use crate::nn::indices;
use crate::task::prediction::{Output, Target};

/// Gives fp32 `[1, outputs]` for a whole input.
pub(super) type Logits = Box<dyn Fn(&HeadContext) -> Result<Tensor>>;

pub(super) struct Labeller {
    pub logits: Logits,
    /// Whether any number of the labels may hold.
    pub is_multi_label: bool,
}

impl HeadNetwork for Labeller {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let logits = (self.logits)(context)?;
        Ok(Some(match target {
            &Target::Class(label) => {
                logits.cross_entropy_for_logits(&indices([label], logits.device()))
            }
            Target::Labels(labels) => {
                let labels = indices(labels.iter().copied(), logits.device());
                let gold = logits.detach().zeros_like().index_fill(1, &labels, 1.0);
                logits.binary_cross_entropy_with_logits::<Tensor>(
                    &gold,
                    None,
                    None,
                    Reduction::Mean,
                )
            }
            _ => bail!("a classifier cannot learn {target:?}"),
        }))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        let logits = (self.logits)(context)?.squeeze_dim(0);
        let shares =
            if self.is_multi_label { logits.sigmoid() } else { logits.softmax(0, Kind::Float) };
        Ok(Output::Class(shares.try_into()?))
    }
}

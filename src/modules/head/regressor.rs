//! From one logit to a number in the data's own unit.

use anyhow::Context;
use statrs::statistics::Statistics;
use tch::Tensor;

use super::labeller::Logits;
use super::{HeadContext, HeadNetwork};
use crate::Result;
use crate::task::prediction::{Output, Target};

pub(super) struct Regressor {
    pub logits: Logits,
    /// `[2]`: the mean and the standard deviation of the training targets, or zeros before any
    /// training. The logit is a standard score, so that one learning rate suits every unit.
    pub moments: Tensor,
}

impl Regressor {
    fn mean_and_scale(&self) -> (f64, f64) {
        let [mean, scale] = [0, 1].map(|index| self.moments.double_value(&[index]));
        (mean, if scale > 0.0 { scale } else { 1.0 })
    }
}

impl HeadNetwork for Regressor {
    /// A head that continues from a trained one keeps the scale that its weights were fitted to.
    fn observe(&self, targets: &[&Target]) {
        let values: Vec<_> = targets.iter().filter_map(|target| target.value()).collect();
        if self.moments.double_value(&[1]) == 0.0 && !values.is_empty() {
            let scale = Some((&values).population_std_dev()).filter(|&it| it > 0.0);
            let moments = Tensor::from_slice(&[values.mean(), scale.unwrap_or(1.0)]);
            self.moments.detach().copy_(&moments);
        }
    }

    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let value = target.value().with_context(|| format!("{target:?} is not a number"))?;
        let (mean, scale) = self.mean_and_scale();
        Ok(Some(((self.logits)(context)? - (value - mean) / scale).square().sum(None)))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        let (mean, scale) = self.mean_and_scale();
        Ok(Output::Value(mean + scale * (self.logits)(context)?.double_value(&[0, 0])))
    }
}

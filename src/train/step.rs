//! One optimizer step. It only queues work for a GPU, until its figures are read at the end.

use tch::Tensor;

use super::Schedule;
use super::optimizer::{AdamW, Place};
use crate::Result;
use crate::data::input::packs;
use crate::model::{Model, Sample};
use crate::nn::Pass;
use crate::support::interrupt;

/// The figures of a step. If one is not finite, the step has changed no weight.
pub(crate) struct Step {
    pub loss: f64,
    pub gradient_norm: f64,
    pub lr: f64,
}

impl Step {
    /// Takes the step at `place`. `pass` gives the pass that starts at a sample.
    pub fn take(
        model: &Model,
        optimizer: &mut AdamW,
        schedule: &Schedule,
        place: Place,
        samples: &[Sample],
        pass: impl Fn(usize) -> Pass,
    ) -> Result<Self> {
        let (share, mut losses) = (1.0 / samples.len() as f64, Vec::new());
        let lengths = samples.iter().map(|sample| sample.input.ids.len());
        for pack in packs(lengths, schedule.pack_tokens()) {
            interrupt::check()?;
            losses.extend(model.learn_together(&samples[pack.clone()], share, pass(pack.start))?);
        }
        let norm = optimizer.gradient_norm();
        let loss = losses.into_iter().fold(norm.zeros_like(), |sum, loss| sum + loss);
        let lr = optimizer.step(place, norm.where_self(&loss.isfinite(), &loss));
        let figures = Vec::<f64>::try_from(Tensor::stack(&[loss, norm], 0))?;
        Ok(Self { loss: figures[0], gradient_norm: figures[1], lr })
    }
}

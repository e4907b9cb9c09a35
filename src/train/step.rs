//! One optimizer step. It only queues work for a GPU, until its figures are read at the end.

use itertools::Itertools;
use tch::Tensor;

use super::Schedule;
use super::optimizer::{AdamW, Place};
use crate::Result;
use crate::data::input::packs;
use crate::model::{Model, Sample};
use crate::nn::Pass;
use crate::support::{interrupt, ranks};

/// The figures of a step. If one is not finite, the step has changed no weight.
pub(crate) struct Step {
    pub loss: f64,
    pub gradient_norm: f64,
    pub lr: f64,
}

impl Step {
    /// Takes the step at `place`. Ranks divide the `samples`. `pass` gives the pass that starts at
    /// a sample.
    pub fn take(
        model: &Model,
        optimizer: &mut AdamW,
        schedule: &Schedule,
        place: Place,
        samples: &[Sample],
        pass: impl Fn(usize) -> Pass,
    ) -> Result<Self> {
        let (share, mut losses) = (1.0 / samples.len() as f64, Vec::new());
        let length = |index: usize| samples[index].input.ids.len();
        let own = ranks::share(0..samples.len(), length);
        for pack in packs(own.iter().copied().map(length), schedule.pack_tokens()) {
            interrupt::check()?;
            let packed = own[pack.clone()].iter().map(|&index| samples[index].clone());
            losses.extend(model.learn_together(
                &packed.collect_vec(),
                share,
                pass(own[pack.start]),
            )?);
        }
        let mut loss = losses.into_iter().fold(optimizer.scalar(0.0), |sum, loss| sum + loss);
        if ranks::count() > 1 {
            loss = optimizer.sum_over_ranks(loss)?;
        }
        let norm = optimizer.gradient_norm();
        let lr = optimizer.step(place, norm.where_self(&loss.isfinite(), &loss));
        let figures = Vec::<f64>::try_from(Tensor::stack(&[loss, norm], 0))?;
        Ok(Self { loss: figures[0], gradient_norm: figures[1], lr })
    }
}

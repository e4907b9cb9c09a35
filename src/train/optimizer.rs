//! AdamW on libtorch's fused kernel, because `tch`'s optimizers cannot save their state.

use std::f64::consts::PI;

use itertools::{Itertools, izip};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::collectives;
use crate::Result;
use crate::component::is_default;
use crate::model::is_task_parameter;
use crate::nn::Parameters;
use crate::nn::shim::{self, AdamWStep};

/// AdamW, for every trainable parameter.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct OptimizerSettings {
    /// The learning rate, at the end of a stage's `warmup`.
    #[schemars(extend("exclusiveMinimum" = 0))]
    lr: f64,
    /// The learning rate of the heads and graph modules, in place of `lr`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("exclusiveMinimum" = 0))]
    head_lr: Option<f64>,
    /// How the learning rates go on after `warmup`, by default "constant".
    #[serde(skip_serializing_if = "is_default")]
    schedule: Decay,
    /// The decay rates of the running means of the gradients and of their squares.
    betas: [Beta; 2],
    /// Added to the denominator of the update, for numerical stability.
    #[schemars(extend("exclusiveMinimum" = 0))]
    eps: f64,
    /// Each step shrinks the weights by this times the learning rate.
    #[schemars(range(min = 0))]
    weight_decay: f64,
    /// Gradients with a larger total norm are scaled down to it.
    #[schemars(extend("exclusiveMinimum" = 0))]
    clip: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Decay {
    /// They stay.
    #[default]
    Constant,
    /// They fall in a straight line, to zero at the end of the stage.
    Linear,
    /// They fall along half a cosine, to zero at the end of the stage.
    Cosine,
}

/// Where a step lies in its stage.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// The steps before it.
    pub done: usize,
    pub warmup: usize,
    pub steps: usize,
}

impl Decay {
    /// What a learning rate of `peak` is at a step.
    fn at(self, peak: f64, Place { done, warmup, steps }: Place) -> f64 {
        if done < warmup {
            return peak * done as f64 / warmup as f64;
        }
        let share = ((done - warmup) as f64 / steps.saturating_sub(warmup).max(1) as f64).min(1.0);
        match self {
            Self::Constant => peak,
            Self::Linear => peak * (1.0 - share),
            Self::Cosine => peak * (1.0 + (PI * share).cos()) / 2.0,
        }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
struct Beta(#[schemars(range(min = 0), extend("exclusiveMaximum" = 1))] f64);

impl Default for OptimizerSettings {
    fn default() -> Self {
        Self {
            lr: 1e-5,
            head_lr: None,
            schedule: Decay::Constant,
            betas: [Beta(0.9), Beta(0.999)],
            eps: 1e-8,
            weight_decay: 0.01,
            clip: None,
        }
    }
}

pub(crate) struct AdamW {
    settings: OptimizerSettings,
    names: Vec<String>,
    parameters: Vec<Tensor>,
    means: Vec<Tensor>,
    square_means: Vec<Tensor>,
    /// From [`Self::sum_over_ranks`] until the next step, the gradient of each parameter.
    summed: Option<Vec<Tensor>>,
}

impl AdamW {
    /// Optimizes the trainable tensors of `all`, of which there must be at least one.
    pub fn new(settings: OptimizerSettings, all: &Parameters) -> Self {
        let (names, mut parameters): (Vec<_>, Vec<_>) = all.trainable().into_iter().unzip();
        parameters.iter_mut().for_each(shim::unmap);
        let zeros = || parameters.iter().map(Tensor::zeros_like).collect();
        Self { settings, names, means: zeros(), square_means: zeros(), parameters, summed: None }
    }

    /// The state, by name. The tensors share their memory with the optimizer's.
    pub fn moments(&self) -> impl Iterator<Item = (String, Tensor)> {
        izip!(&self.names, &self.means, &self.square_means).flat_map(|(name, mean, square_mean)| {
            [("mean", mean), ("square_mean", square_mean)]
                .map(|(kind, moment)| (format!("adamw.{kind}.{name}"), moment.shallow_clone()))
        })
    }

    /// An absent gradient counts as zero, so that all parameters have taken as many steps.
    fn gradients(&self) -> Vec<Tensor> {
        let gradient = |parameter: &Tensor| {
            Some(parameter.grad())
                .filter(Tensor::defined)
                .map_or_else(|| parameter.zeros_like(), |own| own.contiguous())
        };
        self.parameters.iter().map(gradient).collect()
    }

    /// Adds the other ranks' gradients to this one's, and returns the sum of their `loss`.
    pub fn sum_over_ranks(&mut self, loss: Tensor) -> Result<Tensor> {
        let mut all = self.gradients();
        all.push(loss.shallow_clone());
        collectives::sum(&all)?;
        all.pop();
        self.summed = Some(all);
        Ok(loss)
    }

    /// The total gradient norm. It stays on the parameters' device, to avoid a GPU synchronisation.
    pub fn gradient_norm(&self) -> Tensor {
        let own = self.parameters.iter().map(Tensor::grad).filter(Tensor::defined).collect_vec();
        match &self.summed.as_ref().unwrap_or(&own)[..] {
            [] => self.scalar(0.0),
            gradients => shim::norms(gradients).norm(),
        }
    }

    /// Takes a step, frees the gradients, and returns the backbone's learning rate.
    /// If `gradient_norm` is not finite, weights and moments stay as they are.
    pub fn step(&mut self, place: Place, gradient_norm: Tensor) -> f64 {
        let OptimizerSettings { lr, head_lr, schedule, betas, eps, weight_decay, clip } =
            self.settings;
        let [Beta(beta1), Beta(beta2)] = betas;
        let peak = |name: &String| head_lr.filter(|_| is_task_parameter(name)).unwrap_or(lr);
        let gradients = self.summed.take().unwrap_or_else(|| self.gradients());
        let step = self.scalar(place.done as f64 + 1.0);
        let divisor = clip.map(|clip| ((&gradient_norm + 1e-6) / clip).clamp_min(1.0));
        let skip = gradient_norm.isfinite().logical_not().to_kind(Kind::Float);
        let mut start = 0;
        for group in self.names.chunk_by(|one, other| peak(one) == peak(other)) {
            let members = start..start + group.len();
            start = members.end;
            shim::adamw(
                [&self.parameters, &gradients, &self.means, &self.square_means]
                    .map(|all| &all[members.clone()]),
                AdamWStep {
                    lr: schedule.at(peak(&group[0]), place),
                    beta1,
                    beta2,
                    weight_decay,
                    eps,
                },
                &step,
                divisor.as_ref(),
                &skip,
            );
        }
        schedule.at(lr, place)
    }

    pub(super) fn scalar(&self, value: f64) -> Tensor {
        Tensor::scalar_tensor(value, (Kind::Float, self.parameters[0].device()))
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::Seed;
    use crate::nn::{Init, Loader, Weights};

    #[test]
    fn each_schedule_has_the_rates_of_transformers() {
        // From `get_scheduler` with 2 steps of warm-up in 6.
        for (decay, rates) in [
            (Decay::Constant, [0.0, 0.5, 1.0, 1.0, 1.0, 1.0]),
            (Decay::Linear, [0.0, 0.5, 1.0, 0.75, 0.5, 0.25]),
            (Decay::Cosine, [0.0, 0.5, 1.0, 0.853553, 0.5, 0.146447]),
        ] {
            for (done, rate) in rates.into_iter().enumerate() {
                assert!((decay.at(1.0, Place { done, warmup: 2, steps: 6 }) - rate).abs() < 1e-6);
            }
        }
    }

    #[test]
    fn heads_move_by_their_own_learning_rate() {
        let loader = Loader::new(Weights::default(), Device::Cpu, Some(Seed(0)));
        let tensors = ["a", "heads.b", "c"]
            .map(|name| loader.root().load_or_init(name, &[1], Init::Constant(0.0)).unwrap());
        let settings = OptimizerSettings { lr: 0.1, head_lr: Some(1.0), ..Default::default() };
        let mut optimizer = AdamW::new(settings, &loader.finish().0);
        Tensor::cat(&tensors, 0).sum(None).backward();
        optimizer.step(Place { done: 0, warmup: 0, steps: 1 }, optimizer.gradient_norm());
        // Adam's first step is the learning rate, against the sign of the gradient.
        for (tensor, expected) in tensors.iter().zip([-0.1, -1.0, -0.1]) {
            assert!((tensor.double_value(&[0]) - expected).abs() < 1e-6);
        }
    }
}

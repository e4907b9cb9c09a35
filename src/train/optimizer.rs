//! AdamW on libtorch's fused kernel, because `tch`'s optimizers cannot save their state.

use itertools::{Itertools, izip};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use crate::nn::Parameters;
use crate::nn::shim::{self, AdamWStep};

/// AdamW, for every trainable parameter.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct OptimizerSettings {
    /// The learning rate, constant after a stage's `warmup`.
    #[schemars(extend("exclusiveMinimum" = 0))]
    lr: f64,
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

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
struct Beta(#[schemars(range(min = 0), extend("exclusiveMaximum" = 1))] f64);

impl Default for OptimizerSettings {
    fn default() -> Self {
        Self {
            lr: 1e-5,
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
    lr_factors: Vec<f64>,
    parameters: Vec<Tensor>,
    means: Vec<Tensor>,
    square_means: Vec<Tensor>,
}

impl AdamW {
    /// Optimizes the trainable tensors of `all`, of which there must be at least one.
    pub fn new(settings: OptimizerSettings, all: &Parameters) -> Self {
        let (names, mut parameters): (Vec<_>, Vec<_>) = all.trainable().into_iter().unzip();
        parameters.iter_mut().for_each(shim::unmap);
        let lr_factors = names.iter().map(|name| all.lr_factor(name)).collect();
        let zeros = || parameters.iter().map(Tensor::zeros_like).collect();
        Self { settings, names, lr_factors, means: zeros(), square_means: zeros(), parameters }
    }

    /// The state, by name. The tensors share their memory with the optimizer's.
    pub fn moments(&self) -> impl Iterator<Item = (String, Tensor)> {
        izip!(&self.names, &self.means, &self.square_means).flat_map(|(name, mean, square_mean)| {
            [("mean", mean), ("square_mean", square_mean)]
                .map(|(kind, moment)| (format!("adamw.{kind}.{name}"), moment.shallow_clone()))
        })
    }

    /// The total gradient norm. It stays on the parameters' device, to avoid a GPU synchronisation.
    pub fn gradient_norm(&self) -> Tensor {
        let gradients = self.parameters.iter().map(Tensor::grad).filter(Tensor::defined);
        match &gradients.collect_vec()[..] {
            [] => self.scalar(0.0),
            gradients => shim::norms(gradients).norm(),
        }
    }

    /// Takes the step that follows `done` others, frees the gradients, and returns the rate used.
    /// If `gradient_norm` is not finite, weights and moments stay as they are.
    pub fn step(&mut self, done: usize, warmup: usize, gradient_norm: Tensor) -> f64 {
        let OptimizerSettings { lr, betas: [Beta(beta1), Beta(beta2)], eps, weight_decay, clip } =
            self.settings;
        let lr = if done < warmup { lr * done as f64 / warmup as f64 } else { lr };
        // An absent gradient counts as zero, so that all parameters have taken as many steps.
        let gradient = |parameter: &Tensor| {
            Some(parameter.grad())
                .filter(Tensor::defined)
                .map_or_else(|| parameter.zeros_like(), |own| own.contiguous())
        };
        let gradients = self.parameters.iter().map(gradient).collect_vec();
        let step = self.scalar(done as f64 + 1.0);
        let divisor = clip.map(|clip| ((&gradient_norm + 1e-6) / clip).clamp_min(1.0));
        let skip = gradient_norm.isfinite().logical_not().to_kind(Kind::Float);
        let mut start = 0;
        for group in self.lr_factors.chunk_by(|one, other| one == other) {
            let members = start..start + group.len();
            start = members.end;
            shim::adamw(
                [&self.parameters, &gradients, &self.means, &self.square_means]
                    .map(|all| &all[members.clone()]),
                AdamWStep { lr: lr * group[0], beta1, beta2, weight_decay, eps },
                &step,
                divisor.as_ref(),
                &skip,
            );
        }
        lr
    }

    fn scalar(&self, value: f64) -> Tensor {
        Tensor::scalar_tensor(value, (Kind::Float, self.parameters[0].device()))
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::Seed;
    use crate::nn::{Init, Loader, ParameterPolicy, Weights};

    #[test]
    fn each_group_moves_by_its_own_learning_rate() {
        let loader = Loader::new(Weights::default(), Device::Cpu, Some(Seed(0)));
        let tensors = [("a", 1.0), ("b", 10.0), ("c", 1.0)].map(|(name, lr_factor)| {
            let scope = loader.root().with(ParameterPolicy { lr_factor, ..Default::default() });
            scope.load_or_init(name, &[1], Init::Constant(0.0)).unwrap()
        });
        let settings = OptimizerSettings { lr: 0.1, ..OptimizerSettings::default() };
        let mut optimizer = AdamW::new(settings, &loader.finish().0);
        Tensor::cat(&tensors, 0).sum(None).backward();
        optimizer.step(0, 0, optimizer.gradient_norm());
        // Adam's first step is the learning rate, against the sign of the gradient.
        for (tensor, expected) in tensors.iter().zip([-0.1, -1.0, -0.1]) {
            assert!((tensor.double_value(&[0]) - expected).abs() < 1e-6);
        }
    }
}

//! AdamW on plain tensors, because `tch`'s optimizers cannot save their state.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

/// AdamW, on every parameter.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct OptimizerSettings {
    /// The learning rate, constant after a stage's `warmup`.
    #[schemars(extend("exclusiveMinimum" = 0))]
    lr: f64,
    /// How slowly the mean of the gradients, and that of their squares, forget.
    betas: [Beta; 2],
    /// Added to the root of the squares' mean.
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

struct Slot {
    name: String,
    parameter: Tensor,
    mean: Tensor,
    square_mean: Tensor,
}

pub(crate) struct AdamW {
    settings: OptimizerSettings,
    slots: Vec<Slot>,
}

impl AdamW {
    pub fn new(settings: OptimizerSettings, parameters: Vec<(String, Tensor)>) -> Self {
        let slot = |(name, parameter): (String, Tensor)| Slot {
            name,
            mean: parameter.zeros_like(),
            square_mean: parameter.zeros_like(),
            parameter,
        };
        Self { settings, slots: parameters.into_iter().map(slot).collect() }
    }

    /// The state, by name. The tensors share their memory with the optimizer's.
    pub fn moments(&self) -> impl Iterator<Item = (String, Tensor)> {
        self.slots.iter().flat_map(|slot| {
            [("mean", &slot.mean), ("square_mean", &slot.square_mean)].map(|(kind, moment)| {
                (format!("adamw.{kind}.{}", slot.name), moment.shallow_clone())
            })
        })
    }

    pub fn gradient_norm(&self) -> f64 {
        let gradients = self.slots.iter().map(|slot| slot.parameter.grad()).filter(Tensor::defined);
        let norms: Vec<_> = gradients.map(|gradient| gradient.norm()).collect();
        if norms.is_empty() { 0.0 } else { Tensor::stack(&norms, 0).norm().double_value(&[]) }
    }

    /// Takes the step that follows `done` others, zeroes the gradients, and returns the rate used.
    pub fn step(&mut self, done: usize, warmup: usize, gradient_norm: f64) -> f64 {
        let OptimizerSettings { lr, betas: [Beta(beta1), Beta(beta2)], eps, weight_decay, clip } =
            self.settings;
        let lr = if done < warmup { lr * done as f64 / warmup as f64 } else { lr };
        let [correction1, correction2] =
            [beta1, beta2].map(|beta| 1.0 - beta.powf(done as f64 + 1.0));
        let shrink = clip.map(|clip| clip / (gradient_norm + 1e-6)).filter(|&shrink| shrink < 1.0);
        let _no_gradients = tch::no_grad_guard();
        for Slot { parameter, mean, square_mean, .. } in &mut self.slots {
            // An absent gradient counts as zero, or a continued run would differ from an unbroken
            // one, where it is left over from an earlier step.
            let mut scratch = Some(parameter.grad())
                .filter(Tensor::defined)
                .unwrap_or_else(|| parameter.zeros_like());
            if let Some(shrink) = shrink {
                scratch *= shrink;
            }
            let _ = mean.lerp_(&scratch, 1.0 - beta1);
            let _ = square_mean.lerp_(&scratch.square_(), 1.0 - beta2);
            if lr > 0.0 {
                // The gradient's memory now holds the divisor, with the step size folded in.
                let _ = square_mean.sqrt_out(&scratch);
                scratch += eps * correction2.sqrt();
                scratch *= -correction1 / (lr * correction2.sqrt());
                *parameter *= 1.0 - lr * weight_decay;
                let _ = parameter.addcdiv_(mean, &scratch);
            }
            let _ = scratch.zero_();
        }
        lr
    }
}

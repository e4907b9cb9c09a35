//! The structure paper's classification layers: `W₂ tanh(W₁ h + b₁) + b₂`.

use tch::{Kind, Tensor};

use crate::Result;
use crate::nn::{Linear, Pass, Scope};

pub(super) struct Scorer {
    hidden: Linear,
    output: Linear,
}

impl Scorer {
    pub fn new(scope: &Scope, inputs: i64, hidden: i64, classes: i64) -> Result<Self> {
        Ok(Self {
            hidden: Linear::new(&scope.at("hidden"), inputs, hidden)?,
            output: Linear::new(&scope.at("output"), hidden, classes)?,
        })
    }

    /// `[rows, inputs]` to fp32 logits `[rows, classes]`.
    pub fn forward(&self, states: &Tensor, pass: &Pass) -> Tensor {
        self.output.forward(&self.hidden.forward(states, pass).tanh(), pass).to_kind(Kind::Float)
    }
}

//! One probe's weights: a scalar mix of the encoder's layers, then a linear layer.

use tch::{Kind, Reduction, Tensor};

use super::examples::ProbeExample;
use crate::Result;
use crate::nn::{Init, Linear, Pass, Precision, Scope, indices};

pub(super) struct Classifier {
    /// The logits of the layers' weights, `[layers]`.
    mix: Tensor,
    /// Scales the mix, `[1]`.
    gamma: Tensor,
    linear: Linear,
    pub labels: Vec<String>,
}

impl Classifier {
    /// `inputs` is the width of all of an example's nodes together.
    pub fn new(scope: &Scope, layers: i64, inputs: i64, labels: Vec<String>) -> Result<Self> {
        Ok(Self {
            mix: scope.load_or_init("mix", &[layers], Init::Constant(0.0))?,
            gamma: scope.load_or_init("gamma", &[1], Init::Constant(1.0))?,
            linear: Linear::new(scope, inputs, labels.len() as i64)?,
            labels,
        })
    }

    /// Each layer's share of the mix.
    pub fn layer_weights(&self) -> Tensor {
        self.mix.softmax(0, Kind::Float)
    }

    /// From one document's `states` `[layers, nodes, width]` to `[examples, labels]`.
    fn logits(&self, states: &Tensor, examples: &[ProbeExample]) -> Tensor {
        let mixed = (self.layer_weights() * &self.gamma)
            .matmul(&states.flatten(1, 2))
            .view([states.size()[1], -1]);
        let rows = indices(
            examples.iter().flat_map(|example| example.rows.iter().copied()),
            states.device(),
        );
        let inputs = mixed.index_select(0, &rows).view([examples.len() as i64, -1]);
        self.linear.forward(&inputs, &Pass::evaluation(Precision::Fp32))
    }

    pub fn loss_sum(&self, states: &Tensor, examples: &[ProbeExample]) -> Tensor {
        let class = |example: &ProbeExample| {
            self.labels.iter().take_while(|label| **label != example.label).count()
        };
        let classes = indices(examples.iter().map(class), states.device());
        self.logits(states, examples).cross_entropy_loss(
            &classes,
            None::<Tensor>,
            Reduction::Sum,
            -100,
            0.0,
        )
    }

    pub fn predict(&self, states: &Tensor, examples: &[ProbeExample]) -> Result<Vec<String>> {
        if examples.is_empty() {
            return Ok(Vec::new());
        }
        let classes =
            Vec::<i64>::try_from(tch::no_grad(|| self.logits(states, examples)).argmax(1, false))?;
        Ok(classes.into_iter().map(|class| self.labels[class as usize].clone()).collect())
    }
}

//! The loss of an output layer over many tokens, without storing all their logits.

use itertools::izip;
use tch::{Kind, Tensor};

use super::shim::with_backward;
use super::{Linear, Pass};

/// The tokens whose logits exist at one time.
const ROWS: i64 = 256;

impl Linear {
    /// The mean cross-entropy of the logits for `states` `[tokens, hidden]`, given `labels`
    /// `[tokens]`. The layer must be [tied](Self::tied), and so have no adapter.
    pub(crate) fn cross_entropy(&self, states: &Tensor, labels: &Tensor, pass: &Pass) -> Tensor {
        let (states, weight) = (pass.cast(states), pass.cast(&self.weight));
        let bias = self.bias.as_ref().map(|bias| pass.cast(bias));
        let pieces = Pieces {
            states: states.detach().split(ROWS, 0),
            labels: labels.unsqueeze(1).split(ROWS, 0),
            weight: weight.detach(),
            bias: bias.as_ref().map(Tensor::detach),
        };
        let (loss, learns) = (pieces.summed_loss(), weight.requires_grad());
        let inputs: Vec<_> = [&states, &weight].into_iter().chain(&bias).collect();
        with_backward(&inputs, || loss, move |grad| pieces.gradients(grad, learns))
            / labels.size()[0]
    }
}

struct Pieces {
    states: Vec<Tensor>,
    /// Each `[rows, 1]`.
    labels: Vec<Tensor>,
    weight: Tensor,
    bias: Option<Tensor>,
}

impl Pieces {
    fn logits(&self, states: &Tensor) -> Tensor {
        states.linear(&self.weight, self.bias.as_ref())
    }

    fn summed_loss(&self) -> Tensor {
        let of_piece = |(states, labels)| {
            -self.logits(states).log_softmax(1, Kind::Float).gather(1, labels, false).sum(None)
        };
        Tensor::stack(&izip!(&self.states, &self.labels).map(of_piece).collect::<Vec<_>>(), 0)
            .sum(None)
    }

    /// Those of the states, of the matrix if it `learns`, and of any bias.
    fn gradients(&self, grad_loss: &Tensor, learns: bool) -> Vec<Tensor> {
        let zeros = |like: &Tensor| Tensor::zeros(like.size(), (Kind::Float, like.device()));
        let mut of_weight = learns.then(|| zeros(&self.weight));
        let (mut of_bias, mut of_states) = (self.bias.as_ref().map(zeros), Vec::new());
        for (states, labels) in izip!(&self.states, &self.labels) {
            let mut errors = self.logits(states).softmax(1, Kind::Float);
            let at_labels = errors.gather(1, labels, false) - 1.0;
            let errors = errors.scatter_(1, labels, &at_labels).g_mul_(grad_loss);
            of_bias.iter_mut().for_each(|sum| *sum += errors.sum_dim_intlist(0, false, None));
            let errors = errors.to_kind(states.kind());
            of_weight.iter_mut().for_each(|sum| *sum += errors.tr().matmul(states));
            of_states.push(errors.matmul(&self.weight));
        }
        [Tensor::cat(&of_states, 0), of_weight.unwrap_or_default()]
            .into_iter()
            .chain(of_bias)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Seed;
    use crate::nn::{Init, Precision, indices};
    use crate::testing::{device, max_difference};

    #[test]
    fn the_loss_in_pieces_and_its_gradients_are_libtorchs() {
        let leaves = [&[600, 8][..], &[11, 8], &[11]].map(|shape| {
            Init::Normal(1.0).draw(shape, Seed(1)).to_device(device()).set_requires_grad(true)
        });
        let [states, weight, bias] = &leaves;
        let labels = indices((0..600).map(|row| row * row % 11), device());
        let layer = Linear::tied(weight.shallow_clone(), Some(bias.shallow_clone()));
        let [ours, whole] = [
            layer.cross_entropy(states, &labels, &Pass::training(Precision::Fp32, Seed(0), false)),
            states.linear(weight, Some(bias)).cross_entropy_for_logits(&labels),
        ]
        .map(|loss| {
            Tensor::run_backward(&[&loss * 3], &leaves, false, false).into_iter().chain([loss])
        });
        assert!(ours.zip(whole).all(|(one, other)| max_difference(&one, &other) < 1e-5));
    }
}

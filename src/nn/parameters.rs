//! A model's tensors under their checkpoint names, and the first values of new ones.

use indexmap::IndexMap;
use rand::RngExt;
use rand_distr::StandardNormal;
use tch::{Kind, Tensor};

use super::Weights;
use crate::{Result, Seed};

/// The first values of a tensor that the checkpoint lacks.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Init {
    /// Normal around 0, with this standard deviation.
    Normal(f64),
    /// Uniform between minus and plus this bound.
    Uniform(f64),
    /// This value everywhere.
    Constant(f64),
}

impl Init {
    /// PyTorch's default for a linear layer with this many inputs.
    pub(crate) fn linear(inputs: i64) -> Self {
        Self::Uniform(1.0 / (inputs as f64).sqrt())
    }

    pub(crate) fn draw(self, shape: &[i64], seed: Seed) -> Tensor {
        let mut rng = seed.rng();
        let mut value = || match self {
            Self::Normal(std) => std * rng.sample::<f64, _>(StandardNormal),
            Self::Uniform(bound) => rng.random_range(-bound..=bound),
            Self::Constant(value) => value,
        };
        let values: Vec<f64> = (0..shape.iter().product()).map(|_: i64| value()).collect();
        Tensor::from_slice(&values).to_kind(Kind::Float).reshape(shape)
    }
}

/// Every tensor of a model by name. Frozen tensors and constants require no gradient.
pub(crate) struct Parameters(pub(super) IndexMap<String, Parameter>);

pub(super) struct Parameter {
    pub tensor: Tensor,
    /// Set for the trainable rows of a frozen table, which share its memory.
    pub is_view: bool,
}

impl Parameters {
    /// The tensors that a model stores.
    pub fn all(&self) -> Vec<(String, Tensor)> {
        self.those(|own| !own.is_view)
    }

    pub fn trainable(&self) -> Vec<(String, Tensor)> {
        self.those(|own| own.tensor.requires_grad())
    }

    fn those(&self, is_wanted: impl Fn(&Parameter) -> bool) -> Vec<(String, Tensor)> {
        let wanted = self.0.iter().filter(|(_, own)| is_wanted(own));
        wanted.map(|(name, own)| (name.clone(), own.tensor.shallow_clone())).collect()
    }

    pub fn is_trainable(&self, name: &str) -> bool {
        self.0[name].tensor.requires_grad()
    }

    /// The gradient of each trainable tensor, or `None` where none arrived. Leaves them at zero.
    pub fn take_gradients(&self) -> impl Iterator<Item = (String, Option<Tensor>)> {
        self.trainable().into_iter().map(|(name, mut tensor)| {
            let gradient = tensor.grad().defined().then(|| tensor.grad().copy());
            tensor.zero_grad();
            (name, gradient)
        })
    }

    pub fn count(&self) -> usize {
        self.trainable().iter().map(|(_, tensor)| tensor.numel()).sum()
    }

    /// Overwrites each tensor that `is_wanted` with the stored one. Where that is larger, as with
    /// the sentinel rows of a pre-trained vocabulary, its end is dropped.
    pub fn restore(&self, weights: &Weights, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        for (name, Parameter { tensor, is_view }) in &self.0 {
            if !is_wanted(name) || (*is_view && !weights.contains(name)) {
                continue;
            }
            let mut stored = weights.get(name)?;
            for (axis, size) in (0..).zip(tensor.size()) {
                stored = stored.f_narrow(axis, 0, size)?;
            }
            tensor.detach().f_copy_(&stored)?;
        }
        Ok(())
    }
}

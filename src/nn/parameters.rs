//! A model's tensors under their checkpoint names, and how they are loaded or first drawn.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use indexmap::IndexMap;
use rand::RngExt;
use rand_distr::StandardNormal;
use tch::{Device, Kind, Tensor};

use super::{Adapter, ParameterPolicy, Weights};
use crate::support::error::require;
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
pub(crate) struct Parameters(IndexMap<String, Parameter>);

struct Parameter {
    tensor: Tensor,
    lr_factor: f64,
}

impl Parameters {
    pub fn all(&self) -> Vec<(String, Tensor)> {
        self.0.iter().map(|(name, own)| (name.clone(), own.tensor.shallow_clone())).collect()
    }

    pub fn trainable(&self) -> Vec<(String, Tensor)> {
        self.all().into_iter().filter(|(_, tensor)| tensor.requires_grad()).collect()
    }

    /// The factor on the learning rate of the tensor `name`.
    pub fn lr_factor(&self, name: &str) -> f64 {
        self.0[name].lr_factor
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
        for (name, Parameter { tensor, .. }) in self.0.iter().filter(|(name, _)| is_wanted(name)) {
            let mut stored = weights.get(name)?;
            for (axis, size) in (0..).zip(tensor.size()) {
                stored = stored.f_narrow(axis, 0, size)?;
            }
            tensor.detach().f_copy_(&stored)?;
        }
        Ok(())
    }
}

/// Which stored row each row of a tensor takes, where a checkpoint has its rows in another order.
/// `None` is a new row.
#[derive(Default)]
pub(crate) struct RowSources {
    /// `(row, source)` for some rows of every tensor that has one per token.
    pub tokens: Vec<(usize, Option<usize>)>,
    /// For all rows of these tensors.
    pub tensors: HashMap<String, Vec<Option<usize>>>,
}

/// Gathers the tensors that a model's parts ask for while they are built.
pub(crate) struct Loader {
    weights: Weights,
    device: Device,
    /// Draws new tensors. A saved model has none, so that a gap in it is an error.
    seed: Option<Seed>,
    rows: RowSources,
    tensors: RefCell<IndexMap<String, Parameter>>,
    drawn: RefCell<Vec<String>>,
}

impl Loader {
    pub fn new(weights: Weights, device: Device, seed: Option<Seed>) -> Self {
        let (rows, tensors, drawn) = Default::default();
        Self { weights, device, seed, rows, tensors, drawn }
    }

    pub fn with_rows(self, rows: RowSources) -> Self {
        Self { rows, ..self }
    }

    /// The checkpoint's tensors that no part has asked for.
    pub fn unused(&self) -> Vec<String> {
        self.weights.unused()
    }

    /// The tensors that were drawn at random, wholly or in some rows.
    pub fn drawn(&self) -> Vec<String> {
        let has_new_rows =
            |name: &&String| self.rows.tensors.get(*name).is_some_and(|rows| rows.contains(&None));
        let (drawn, all) = (self.drawn.borrow(), self.tensors.borrow());
        drawn.iter().chain(all.keys().filter(has_new_rows)).cloned().collect()
    }

    pub fn root(&self) -> Scope<'_> {
        Scope { loader: self, prefix: String::new(), policy: Rc::default() }
    }

    /// The tensors, and the names of those that the checkpoint did not hold.
    pub fn finish(self) -> (Parameters, Vec<String>) {
        let (tensors, drawn) = (self.tensors.into_inner(), self.drawn.into_inner());
        let derived = tensors.keys().filter(|name| self.weights.is_new(name)).cloned();
        let new = derived.chain(drawn).collect();
        (Parameters(tensors), new)
    }
}

/// A place in the tree of parameter names, such as `led.encoder.layers.0`, and the
/// [`ParameterPolicy`] for the tensors below it.
pub struct Scope<'a> {
    loader: &'a Loader,
    prefix: String,
    policy: Rc<ParameterPolicy>,
}

impl<'a> Scope<'a> {
    /// The scope one or more levels down.
    pub fn at(&self, name: impl Display) -> Scope<'a> {
        let prefix = format!("{}{name}.", self.prefix);
        Scope { loader: self.loader, prefix, policy: self.policy.clone() }
    }

    /// The same place under another policy.
    pub fn with(&self, policy: ParameterPolicy) -> Scope<'a> {
        Scope { loader: self.loader, prefix: self.prefix.clone(), policy: Rc::new(policy) }
    }

    /// The policy's adapter, if it targets the layer at this place.
    pub(super) fn adapter(&self) -> Option<&Adapter> {
        let is_here =
            |target: &String| format!(".{}", self.prefix).ends_with(&format!(".{target}."));
        self.policy.adapter.as_ref().filter(|adapter| adapter.targets.iter().any(is_here))
    }

    /// Whether the checkpoint holds this tensor.
    pub fn has(&self, name: &str) -> bool {
        self.loader.weights.contains(&self.path(name))
    }

    /// A pretrained tensor, which the checkpoint must hold in this shape.
    pub fn load(&self, name: &str, shape: &[i64]) -> Result<Tensor> {
        Ok(self.keep(name, self.read(name, shape)?, !self.policy.frozen))
    }

    /// [`Self::load`] for the matrix of a linear layer, which may be frozen in a narrower type.
    pub(super) fn load_matrix(&self, name: &str, shape: &[i64]) -> Result<Tensor> {
        let ParameterPolicy { frozen, frozen_kind, .. } = *self.policy;
        let kind = if frozen { frozen_kind } else { Kind::Float };
        Ok(self.keep(name, self.read(name, shape)?.to_kind(kind), !frozen))
    }

    /// A trainable tensor that is new unless the checkpoint holds it.
    pub fn load_or_init(&self, name: &str, shape: &[i64], init: Init) -> Result<Tensor> {
        Ok(self.keep(name, self.read_or_draw(name, shape, init)?, true))
    }

    /// A tensor of `shape` whose `axis` has a row per token, grown to `tokens` rows by `init`.
    /// The checkpoint must hold it.
    pub fn load_grown(
        &self,
        name: &str,
        shape: &[i64],
        axis: usize,
        tokens: i64,
        init: Init,
    ) -> Result<Tensor> {
        let mut other = shape.to_vec();
        let tensor = match self.loader.seed {
            Some(seed) if tokens > shape[axis] => {
                other[axis] = tokens - shape[axis];
                let rows = init.draw(&other, seed.derive(self.path(name)));
                Tensor::cat(&[self.read(name, shape)?, rows], axis as i64)
            }
            _ => {
                other[axis] = tokens.max(shape[axis]);
                self.read(name, &other)?
            }
        };
        if let Some(seed) = self.loader.seed.filter(|_| !self.loader.rows.tokens.is_empty()) {
            let (stored, axis) = (tensor.copy(), axis as i64);
            for &(row, source) in &self.loader.rows.tokens {
                let mut target = tensor.f_select(axis, row as i64)?;
                target.f_copy_(&match source {
                    Some(source) => stored.f_select(axis, source as i64)?,
                    None => init.draw(&target.size(), seed.derive(self.path(name)).derive(row)),
                })?;
            }
        }
        Ok(self.keep(name, tensor, !self.policy.frozen))
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn read(&self, name: &str, shape: &[i64]) -> Result<Tensor> {
        let (weights, path) = (&self.loader.weights, self.path(name));
        let tensor = weights.get(&path)?;
        require!(
            tensor.size() == shape,
            "{}: tensor `{path}` has shape {:?}, not {shape:?}",
            weights.file(),
            tensor.size()
        );
        Ok(tensor)
    }

    fn read_or_draw(&self, name: &str, shape: &[i64], init: Init) -> Result<Tensor> {
        match (self.loader.seed, self.loader.rows.tensors.get(&self.path(name))) {
            (Some(seed), _) if !self.has(name) => {
                self.loader.drawn.borrow_mut().push(self.path(name));
                Ok(init.draw(shape, seed.derive(self.path(name))))
            }
            (Some(seed), Some(sources)) => {
                let stored = self.loader.weights.get(&self.path(name))?;
                let tensor = init.draw(shape, seed.derive(self.path(name)));
                for (row, source) in (0..).zip(sources) {
                    if let Some(source) = *source {
                        tensor.f_get(row)?.f_copy_(&stored.f_get(source as i64)?)?;
                    }
                }
                Ok(tensor)
            }
            _ => self.read(name, shape),
        }
    }

    fn keep(&self, name: &str, tensor: Tensor, trains: bool) -> Tensor {
        let tensor = tensor.contiguous().to_device(self.loader.device).set_requires_grad(trains);
        let own = Parameter { tensor: tensor.shallow_clone(), lr_factor: self.policy.lr_factor };
        self.loader.tensors.borrow_mut().insert(self.path(name), own);
        tensor
    }
}

//! A model's tensors under their checkpoint names, and how they are loaded or first drawn.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;

use indexmap::IndexMap;
use rand::RngExt;
use rand_distr::StandardNormal;
use tch::{Device, Kind, Tensor};

use super::Weights;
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
    pub(crate) fn draw(self, shape: &[i64], seed: Seed) -> Tensor {
        let mut rng = seed.rng();
        let mut value = || match self {
            Self::Normal(deviation) => deviation * rng.sample::<f64, _>(StandardNormal),
            Self::Uniform(bound) => rng.random_range(-bound..=bound),
            Self::Constant(value) => value,
        };
        let values: Vec<f64> = (0..shape.iter().product()).map(|_: i64| value()).collect();
        Tensor::from_slice(&values).to_kind(Kind::Float).reshape(shape)
    }
}

/// Every tensor of a model, in fp32. Those that require no gradient are constants.
pub(crate) struct Parameters(IndexMap<String, Tensor>);

impl Parameters {
    pub fn all(&self) -> Vec<(String, Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.clone(), tensor.shallow_clone())).collect()
    }

    pub fn trainable(&self) -> Vec<(String, Tensor)> {
        self.all().into_iter().filter(|(_, tensor)| tensor.requires_grad()).collect()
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
        for (name, tensor) in self.0.iter().filter(|(name, _)| is_wanted(name)) {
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
    tensors: RefCell<IndexMap<String, Tensor>>,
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

    pub fn root(&self) -> Scope<'_> {
        Scope { loader: self, prefix: String::new() }
    }

    /// The tensors, and the names of those that the checkpoint did not hold.
    pub fn finish(self) -> (Parameters, Vec<String>) {
        let (tensors, drawn) = (self.tensors.into_inner(), self.drawn.into_inner());
        let derived = tensors.keys().filter(|name| self.weights.is_new(name)).cloned();
        let new = derived.chain(drawn).collect();
        (Parameters(tensors), new)
    }
}

/// A place in the tree of parameter names, such as `led.encoder.layers.0`.
pub struct Scope<'a> {
    loader: &'a Loader,
    prefix: String,
}

impl<'a> Scope<'a> {
    /// The scope one or more levels down.
    pub fn at(&self, name: impl Display) -> Scope<'a> {
        Scope { loader: self.loader, prefix: format!("{}{name}.", self.prefix) }
    }

    /// Whether the checkpoint holds this tensor.
    pub fn has(&self, name: &str) -> bool {
        self.loader.weights.contains(&self.path(name))
    }

    /// A trainable tensor that the checkpoint must hold in this shape.
    pub fn load(&self, name: &str, shape: &[i64]) -> Result<Tensor> {
        Ok(self.keep(name, self.read(name, shape)?))
    }

    /// A trainable tensor that is new unless the checkpoint holds it.
    pub fn load_or_init(&self, name: &str, shape: &[i64], init: Init) -> Result<Tensor> {
        Ok(self.keep(name, self.read_or_draw(name, shape, init)?))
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
        Ok(self.keep(name, tensor))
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

    fn keep(&self, name: &str, tensor: Tensor) -> Tensor {
        let tensor = tensor.contiguous().to_device(self.loader.device).set_requires_grad(true);
        self.loader.tensors.borrow_mut().insert(self.path(name), tensor.shallow_clone());
        tensor
    }
}

//! How a model's parts load their tensors, or first draw them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexMap;
use tch::{Device, Kind, Tensor};

use super::parameters::Parameter;
use super::{Adapter, Init, Parameters, Weights};
use crate::support::error::require;
use crate::{Result, Seed};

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

/// Which tensors train. By default all do.
#[derive(Default)]
pub(crate) struct Policy {
    /// The checkpoint's tensors get no gradient.
    pub frozen: bool,
    pub adapter: Option<Adapter>,
    /// In a frozen table of tokens, the rows from this one on still train.
    pub first_new_token: Option<i64>,
}

/// A place in the tree of parameter names, such as `led.encoder.layers.0`. It knows whether the
/// recipe freezes the tensors below it.
pub struct Scope<'a> {
    loader: &'a Loader,
    prefix: String,
    policy: Rc<Policy>,
}

impl<'a> Scope<'a> {
    /// The scope one or more levels down.
    pub fn at(&self, name: impl Display) -> Scope<'a> {
        let prefix = format!("{}{name}.", self.prefix);
        Scope { loader: self.loader, prefix, policy: self.policy.clone() }
    }

    /// The same place under another policy.
    pub(crate) fn with(&self, policy: Policy) -> Scope<'a> {
        Scope { loader: self.loader, prefix: self.prefix.clone(), policy: Rc::new(policy) }
    }

    /// The policy's adapter, if it targets the layer at this place.
    pub(super) fn adapter(&self) -> Option<&Adapter> {
        self.policy.adapter.as_ref().filter(|it| it.adapts(self.prefix.trim_end_matches('.')))
    }

    /// Whether the checkpoint holds this tensor.
    pub fn has(&self, name: &str) -> bool {
        self.loader.weights.contains(&self.path(name))
    }

    /// A pretrained tensor, which the checkpoint must hold in this shape.
    pub fn load(&self, name: &str, shape: &[i64]) -> Result<Tensor> {
        Ok(self.keep(name, self.read(name, shape)?, !self.policy.frozen))
    }

    /// [`Self::load`] for the matrix of a linear layer, which may be frozen in bf16.
    pub(super) fn load_matrix(&self, name: &str, shape: &[i64]) -> Result<Tensor> {
        Ok(self.keep_matrix(name, self.read(name, shape)?))
    }

    /// A tensor that is new unless the checkpoint holds it. A new one always trains.
    pub fn load_or_init(&self, name: &str, shape: &[i64], init: Init) -> Result<Tensor> {
        let trains = !self.policy.frozen || !self.has(name);
        Ok(self.keep(name, self.read_or_draw(name, shape, init)?, trains))
    }

    /// A tensor that is saved with the model but never trained. A new one is zero.
    pub(crate) fn buffer(&self, name: &str, shape: &[i64]) -> Result<Tensor> {
        Ok(self.keep(name, self.read_or_draw(name, shape, Init::Constant(0.0))?, false))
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
        let table = self.read_grown(name, shape, axis, tokens, init)?;
        Ok(match self.new_rows(tokens).filter(|_| axis == 0) {
            Some(rows) => self.keep_with_rows(name, &table, rows),
            None => self.keep(name, table, !self.policy.frozen),
        })
    }

    /// [`Self::load_grown`] for a table `[tokens, hidden]` that may be frozen in bf16.
    pub(crate) fn load_table(
        &self,
        name: &str,
        shape: [i64; 2],
        tokens: i64,
        init: Init,
    ) -> Result<Tensor> {
        let table = self.read_grown(name, &shape, 0, tokens, init)?;
        Ok(match self.new_rows(tokens) {
            Some(rows) => self.keep_with_rows(name, &table, rows),
            None => self.keep_matrix(name, table),
        })
    }

    fn new_rows(&self, tokens: i64) -> Option<Range<i64>> {
        self.policy.first_new_token.map(|first| first..tokens).filter(|rows| !rows.is_empty())
    }

    fn read_grown(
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
        Ok(tensor)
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

    /// A frozen matrix is kept in bf16 if that changes no value.
    fn keep_matrix(&self, name: &str, matrix: Tensor) -> Tensor {
        let narrowed = |values: &Tensor| {
            Some(values.to_kind(Kind::BFloat16)).filter(|it| it.to_kind(Kind::Float).equal(values))
        };
        // The first row spares reading a whole fp32 matrix.
        let may_fit = self.policy.frozen && narrowed(&matrix.slice(0, 0, 1, 1)).is_some();
        let narrow = if may_fit { narrowed(&matrix) } else { None };
        self.keep(name, narrow.unwrap_or(matrix), !self.policy.frozen)
    }

    /// Keeps a frozen `table` of which `rows` train, as a tensor of their own in the same memory.
    fn keep_with_rows(&self, name: &str, table: &Tensor, rows: Range<i64>) -> Tensor {
        let mut table = self.keep(name, table.copy(), false).detach();
        let own = table.slice(0, rows.start, rows.end, 1).detach().set_requires_grad(true);
        // Adding zeros routes the table's gradient to `own`. These operations save no tensor, so
        // their history serves every backward pass.
        let mut padding = vec![0; 2 * table.dim() - 2];
        padding.extend([rows.start, table.size()[0] - rows.end]);
        table += (&own - own.detach()).constant_pad_nd(padding);
        let view = Parameter { tensor: own, is_view: true };
        self.loader.tensors.borrow_mut().insert(format!("{}.new_rows", self.path(name)), view);
        table
    }

    fn keep(&self, name: &str, tensor: Tensor, trains: bool) -> Tensor {
        let tensor = tensor.contiguous().to_device(self.loader.device).set_requires_grad(trains);
        let own = Parameter { tensor: tensor.shallow_clone(), is_view: false };
        self.loader.tensors.borrow_mut().insert(self.path(name), own);
        tensor
    }
}

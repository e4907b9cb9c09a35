//! Files of named tensors. A tensor is read only when asked for.

mod file;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::bail;
use pytorch_reader::{DType, PytorchReader};
use tch::{Kind, Tensor};

pub(crate) use file::{save, save_with_checksums};

use crate::Result;
use crate::support::error::{Blame, bad_input};
use crate::support::files;

/// Gives a tensor that may be changed freely, floats as fp32.
type Reader = Rc<dyn Fn() -> Result<Tensor>>;

/// The tensors of a checkpoint, by name.
#[derive(Default)]
pub struct Weights {
    file: String,
    readers: BTreeMap<String, Reader>,
    /// The names that [`Self::derive_new`] added.
    new: BTreeSet<String>,
    /// The stored names of the tensors that nothing has read yet.
    unread: Rc<RefCell<BTreeSet<String>>>,
    /// The free text that [`save`] stored with the tensors.
    pub(crate) note: Option<String>,
}

impl Weights {
    /// Opens safetensors, or a PyTorch state dict (`.bin`) without running any of its code.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::open_shards(path, &[path.to_owned()])
    }

    /// [`Self::open`] for tensors in several files. Messages name the `index` that lists them.
    pub(crate) fn open_shards(index: &Path, shards: &[PathBuf]) -> Result<Self> {
        super::cuda::preload();
        let mut weights = Self { file: index.display().to_string(), ..Self::default() };
        for path in shards {
            let opened = if files::has_ending(path, &[".bin"]) {
                weights.open_pytorch(path)
            } else {
                weights.open_safetensors(path)
            };
            opened.blame(format_args!("{} is damaged or holds no weights", path.display()))?;
        }
        Ok(weights)
    }

    /// [`Self::open`], and reads every tensor once, so that any damage shows now.
    pub(crate) fn open_verified(path: &Path) -> Result<Self> {
        let weights = Self::open(path)?;
        weights.readers.keys().try_for_each(|name| weights.get(name).map(drop))?;
        Ok(weights)
    }

    fn open_pytorch(&mut self, path: &Path) -> Result<()> {
        for (name, stored) in PytorchReader::new(path)?.into_tensors() {
            let read = move || {
                let kind = match stored.dtype() {
                    DType::F64 => Kind::Double,
                    DType::F32 => Kind::Float,
                    DType::F16 => Kind::Half,
                    DType::BF16 => Kind::BFloat16,
                    other => bail!("its type is {other:?}"),
                };
                from_bytes(&stored.read()?, stored.shape(), kind)
            };
            self.add_stored(name, read);
        }
        Ok(())
    }

    fn add_stored(&mut self, name: String, read: impl Fn() -> Result<Tensor> + 'static) {
        let (unread, stored_name) = (self.unread.clone(), name.clone());
        unread.borrow_mut().insert(name.clone());
        let read = move || {
            unread.borrow_mut().remove(&stored_name);
            read()
        };
        self.readers.insert(name, Rc::new(read));
    }

    /// The tensors that nothing has read or derived from, under their stored names.
    pub(crate) fn unused(&self) -> Vec<String> {
        self.unread.borrow().iter().cloned().collect()
    }

    /// Stops [`Self::unused`] from reporting the tensors whose stored name `is_expected`.
    pub(crate) fn expect_unused(&mut self, is_expected: impl Fn(&str) -> bool) {
        self.unread.borrow_mut().retain(|name| !is_expected(name));
    }

    /// Whether there is a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.readers.contains_key(name)
    }

    /// All names, sorted.
    pub fn names(&self) -> Vec<String> {
        self.readers.keys().cloned().collect()
    }

    /// Reads a tensor onto the CPU. Floats come as fp32, however they were stored.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        let read = self
            .readers
            .get(name)
            .ok_or_else(|| bad_input!("{}: tensor `{name}` is missing", self.file))?;
        read().blame(format_args!("{}: cannot read tensor `{name}`", self.file))
    }

    /// Gives every tensor the name that `rename` makes of its present one.
    pub fn rename(&mut self, rename: impl Fn(&str) -> String) {
        self.readers = std::mem::take(&mut self.readers)
            .into_iter()
            .map(|(name, read)| (rename(&name), read))
            .collect();
    }

    /// Makes `name` the result of `change` on a copy of `source`, if that exists.
    pub fn derive(
        &mut self,
        name: &str,
        source: &str,
        change: impl Fn(Tensor) -> Result<Tensor> + 'static,
    ) {
        if let Some(read) = self.readers.get(source).cloned() {
            self.readers.insert(name.to_owned(), Rc::new(move || change(read()?)));
        }
    }

    /// [`Self::derive`] for a tensor that pre-training never saw. The run's log names it.
    pub fn derive_new(
        &mut self,
        name: &str,
        source: &str,
        first_values: impl Fn(Tensor) -> Result<Tensor> + 'static,
    ) {
        self.derive(name, source, first_values);
        self.new.insert(name.to_owned());
    }

    /// Takes over the tensor `source` of `other`, as `name`.
    pub(crate) fn adopt(&mut self, name: &str, other: &Self, source: &str) {
        self.unread.borrow_mut().remove(name);
        self.readers.extend(other.readers.get(source).map(|read| (name.to_owned(), read.clone())));
    }

    pub(crate) fn is_new(&self, name: &str) -> bool {
        self.new.contains(name)
    }

    /// Takes a tensor out, as if the file lacked it.
    pub fn remove(&mut self, name: &str) {
        self.readers.remove(name);
    }

    pub(crate) fn file(&self) -> &str {
        &self.file
    }
}

fn from_bytes(bytes: &[u8], shape: &[usize], kind: Kind) -> Result<Tensor> {
    let shape: Vec<_> = shape.iter().map(|&size| size as i64).collect();
    let tensor = Tensor::f_from_data_size(bytes, &shape, kind)?;
    Ok(if kind == Kind::Int64 { tensor } else { tensor.to_kind(Kind::Float) })
}

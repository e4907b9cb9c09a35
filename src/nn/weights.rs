//! Files of named tensors. A tensor is read only when asked for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, bail};
use memmap2::Mmap;
use pytorch_reader::{DType, PytorchReader};
use safetensors::tensor::{Dtype, Metadata, SafeTensors, TensorInfo};
use tch::{Device, Kind, Tensor};

use crate::Result;
use crate::support::error::{Blame, bad_input};
use crate::support::files;

/// Reads a tensor into memory of its own, floats as fp32.
type Reader = Rc<dyn Fn() -> Result<Tensor>>;

/// The tensors of a checkpoint, by name.
#[derive(Default)]
pub struct Weights {
    file: String,
    readers: BTreeMap<String, Reader>,
    /// The names that [`Self::derive_new`] added.
    new: BTreeSet<String>,
    /// The free text that [`save`] stored with the tensors.
    pub(crate) note: Option<String>,
}

const NOTE_KEY: &str = "docstruct";

impl Weights {
    /// Opens safetensors, or a PyTorch state dict (`.bin`) without running any of its code.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let mut weights = Self { file: path.display().to_string(), ..Self::default() };
        let opened = if files::has_ending(path, &[".bin"]) {
            weights.open_pytorch(path)
        } else {
            weights.open_safetensors(path)
        };
        opened.blame(format_args!("{} is damaged or holds no weights", path.display()))?;
        Ok(weights)
    }

    fn open_safetensors(&mut self, path: &Path) -> Result<()> {
        use std::os::unix::fs::FileExt;

        let file = Rc::new(File::open(path)?);
        // SAFETY: the map is read once, for the header; our files are replaced, never changed.
        let (header_length, header) = SafeTensors::read_metadata(&unsafe { Mmap::map(&*file)? })?;
        self.note = header.metadata().as_ref().and_then(|metadata| metadata.get(NOTE_KEY).cloned());
        for (name, info) in header.tensors() {
            let (file, info) = (file.clone(), info.clone());
            let read = move || {
                let kind = match info.dtype {
                    Dtype::F64 => Kind::Double,
                    Dtype::F32 => Kind::Float,
                    Dtype::F16 => Kind::Half,
                    Dtype::BF16 => Kind::BFloat16,
                    Dtype::I64 => Kind::Int64,
                    other => bail!("its type is {other:?}"),
                };
                let (start, end) = info.data_offsets;
                let mut bytes = vec![0; end - start];
                file.read_exact_at(&mut bytes, (size_of::<u64>() + header_length + start) as u64)?;
                from_bytes(&bytes, &info.shape, kind)
            };
            self.readers.insert(name, Rc::new(read));
        }
        Ok(())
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
            self.readers.insert(name, Rc::new(read));
        }
        Ok(())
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

/// Writes fp32 and `i64` tensors as safetensors, atomically and one tensor at a time.
pub(crate) fn save(path: &Path, tensors: &[(String, Tensor)], note: Option<String>) -> Result<()> {
    let mut end = 0;
    let describe = |(name, tensor): &(String, Tensor)| {
        let dtype = match tensor.kind() {
            Kind::Float => Dtype::F32,
            Kind::Int64 => Dtype::I64,
            other => bail!("cannot save `{name}`, whose type is {other:?}"),
        };
        let start = end;
        end += tensor.numel() * tensor.kind().elt_size_in_bytes();
        let shape = tensor.size().into_iter().map(|size| size as usize).collect();
        Ok((name.clone(), TensorInfo { dtype, shape, data_offsets: (start, end) }))
    };
    let infos = tensors.iter().map(describe).collect::<Result<_>>()?;
    // One entry only: the order of more would vary, and with it the file's bytes.
    let entry =
        note.map_or(("format".to_owned(), "pt".to_owned()), |note| (NOTE_KEY.to_owned(), note));
    let mut header = serde_json::to_vec(&Metadata::new(Some(HashMap::from([entry])), infos)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    files::write_atomically(path, |file| {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        for (name, tensor) in tensors {
            let mut bytes = vec![0; tensor.numel() * tensor.kind().elt_size_in_bytes()];
            let values = tensor.detach().to_device(Device::Cpu).contiguous();
            values
                .f_copy_data_u8(&mut bytes, tensor.numel())
                .with_context(|| format!("tensor `{name}`"))?;
            file.write_all(&bytes)?;
        }
        Ok(())
    })
}

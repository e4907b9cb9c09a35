//! Reading and writing safetensors, a tensor at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, bail, ensure};
use crc32c::crc32c;
use memmap2::Mmap;
use safetensors::tensor::{Dtype, Metadata, SafeTensors, TensorInfo};
use tch::{Device, Kind, Tensor};

use super::{Weights, from_bytes};
use crate::Result;
use crate::nn::shim;
use crate::support::files;

const NOTE_KEY: &str = "docstruct";
/// A last tensor with the CRC-32C of the header, and then that of each other tensor in the file.
const CHECKSUMS: &str = "docstruct.checksums";
/// The header's length comes first.
const HEADER_START: usize = size_of::<u64>();
/// Smaller tensors are copied, since a process has a limited number of mappings.
const LEAST_MAPPED_BYTES: usize = 1 << 16;

impl Weights {
    pub(super) fn open_safetensors(&mut self, path: &Path) -> Result<()> {
        let file = Rc::new(File::open(path)?);
        // SAFETY: the map is dropped on return; our files are replaced, never changed.
        let map = unsafe { Mmap::map(&*file)? };
        let (header_length, header) = SafeTensors::read_metadata(&map)?;
        let data_start = HEADER_START + header_length;
        self.note = header.metadata().as_ref().and_then(|metadata| metadata.get(NOTE_KEY).cloned());

        let stored = header.info(CHECKSUMS).map_or(0..0, |it| it.data_offsets.0..it.data_offsets.1);
        let (stored, _) = map[data_start..][stored].as_chunks();
        let mut checksums = stored.iter().map(|&bytes| u32::from_le_bytes(bytes));
        verify(&map[HEADER_START..data_start], checksums.next()).context("its header")?;

        for name in header.offset_keys().into_iter().filter(|name| name != CHECKSUMS) {
            let info = header.info(&name).context("a tensor without a description")?.clone();
            let (file, checksum) = (file.clone(), checksums.next());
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
                let offset = data_start + start;
                if kind == Kind::Float && checksum.is_none() && end - start >= LEAST_MAPPED_BYTES {
                    let shape: Vec<_> = info.shape.iter().map(|&size| size as i64).collect();
                    let map = |file: &File, offset| {
                        // SAFETY: the header's offsets were checked against the file's length, and
                        // our files are replaced, never changed.
                        let values =
                            unsafe { shim::mapped(file, offset, info.shape.iter().product()) };
                        Ok(values.view(&shape[..]).detach())
                    };
                    if offset.is_multiple_of(size_of::<f32>()) {
                        return map(&file, offset);
                    }
                    // Without room for the copy, the same values are held in memory.
                    if let Ok(copy) = aligned_copy(&file, offset, end - start) {
                        return map(&copy, 0);
                    }
                }
                let mut bytes = vec![0; end - start];
                file.read_exact_at(&mut bytes, offset as u64)?;
                verify(&bytes, checksum)?;
                from_bytes(&bytes, &info.shape, kind)
            };
            self.add_stored(name, read);
        }
        Ok(())
    }
}

/// Older writers did not align their tensors, which then cannot be mapped where they are. Mapped
/// from a nameless file, they too can leave memory once they have been packed.
fn aligned_copy(file: &File, offset: usize, length: usize) -> std::io::Result<File> {
    let (mut bytes, copy) = (vec![0; length], tempfile::tempfile()?);
    file.read_exact_at(&mut bytes, offset as u64)?;
    copy.write_all_at(&bytes, 0).map(|()| copy)
}

fn verify(bytes: &[u8], checksum: Option<u32>) -> Result<()> {
    let is_intact = checksum.is_none_or(|checksum| checksum == crc32c(bytes));
    ensure!(is_intact, "it has changed since it was written");
    Ok(())
}

/// Writes fp32, bf16 and `i64` tensors, atomically.
pub(crate) fn save(path: &Path, tensors: &[(String, Tensor)], note: Option<String>) -> Result<()> {
    write(path, tensors, note, false)
}

/// [`save`] for a file that only docstruct reads, since other programs would see one more tensor.
pub(crate) fn save_with_checksums(
    path: &Path,
    tensors: &[(String, Tensor)],
    note: Option<String>,
) -> Result<()> {
    write(path, tensors, note, true)
}

fn write(
    path: &Path,
    tensors: &[(String, Tensor)],
    note: Option<String>,
    with_checksums: bool,
) -> Result<()> {
    let header = header(tensors, note, with_checksums)?;
    files::write_atomically(path, |file| {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        let mut checksums = Vec::new();
        let mut put = |bytes: &[u8]| {
            checksums.extend(with_checksums.then(|| crc32c(bytes).to_le_bytes()));
            file.write_all(bytes)
        };
        put(&header)?;
        for (name, tensor) in tensors {
            let mut bytes = vec![0; tensor.numel() * tensor.kind().elt_size_in_bytes()];
            let values = tensor.detach().to_device(Device::Cpu).contiguous();
            values
                .f_copy_data_u8(&mut bytes, tensor.numel())
                .with_context(|| format!("tensor `{name}`"))?;
            put(&bytes)?;
        }
        Ok(file.write_all(checksums.as_flattened())?)
    })
}

fn header(
    tensors: &[(String, Tensor)],
    note: Option<String>,
    with_checksums: bool,
) -> Result<Vec<u8>> {
    let (mut infos, mut end) = (Vec::new(), 0);
    let mut add = |name: &str, dtype: Dtype, shape: Vec<usize>| {
        let start = end;
        end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
        infos.push((name.to_owned(), TensorInfo { dtype, shape, data_offsets: (start, end) }));
    };
    for (name, tensor) in tensors {
        let dtype = match tensor.kind() {
            Kind::Float => Dtype::F32,
            Kind::BFloat16 => Dtype::BF16,
            Kind::Int64 => Dtype::I64,
            other => bail!("cannot save `{name}`, whose type is {other:?}"),
        };
        add(name, dtype, tensor.size().into_iter().map(|size| size as usize).collect());
    }
    if with_checksums {
        add(CHECKSUMS, Dtype::U32, vec![1 + tensors.len()]);
    }
    // One entry only: the order of more would vary, and with it the file's bytes.
    let entry =
        note.map_or(("format".to_owned(), "pt".to_owned()), |note| (NOTE_KEY.to_owned(), note));
    let mut header = serde_json::to_vec(&Metadata::new(Some(HashMap::from([entry])), infos)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    Ok(header)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_large_tensor_is_read_at_any_alignment() {
        let folder = tempfile::TempDir::new().unwrap();
        let values: Vec<_> = (0..20_000_u16).map(f32::from).collect();
        for padding in 0..4 {
            let info = r#"{"a":{"dtype":"F32","shape":[20000],"data_offsets":[0,80000]}}"#;
            let header = info.to_owned() + &" ".repeat(padding);
            let mut bytes = [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
            bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            let path = folder.path().join(format!("{padding}.safetensors"));
            fs::write(&path, bytes).unwrap();
            let read = Weights::open(&path).unwrap().get("a").unwrap();
            assert!(read.data_ptr().cast::<f32>().is_aligned());
            assert_eq!(Vec::<f32>::try_from(read).unwrap(), values);
        }
    }

    #[test]
    fn with_checksums_no_changed_bit_gives_other_values() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("state.safetensors");
        let tensors = [("b", [1.5f32, -2.0]), ("a", [0.25, 8.0])]
            .map(|(name, values)| (name.to_owned(), Tensor::from_slice(&values)));
        save_with_checksums(&path, &tensors, Some("step 12".to_owned())).unwrap();
        let read = || -> Result<_> {
            let weights = Weights::open(&path)?;
            let values = |name| Ok::<Vec<f32>, anyhow::Error>(weights.get(name)?.try_into()?);
            Ok((values("b")?, values("a")?, weights.note.clone()))
        };
        let expected = (vec![1.5, -2.0], vec![0.25, 8.0], Some("step 12".to_owned()));
        assert_eq!(read().unwrap(), expected);
        assert_eq!(Weights::open(&path).unwrap().names(), ["a", "b"]);

        let whole = fs::read(&path).unwrap();
        for place in 0..whole.len() {
            let mut changed = whole.clone();
            changed[place] ^= 1;
            fs::write(&path, changed).unwrap();
            assert!(!read().is_ok_and(|values| values != expected), "byte {place}");
        }
    }
}

//! Choosing the CPU or a GPU, and readying libtorch for it.

use std::str::FromStr;
use std::sync::Once;

use anyhow::{anyhow, ensure};
use tch::Device;

use super::{cuda, libtorch};
use crate::Result;
use crate::support::error::bad_input;
use crate::support::progress::note;
use crate::support::ranks;
use crate::support::wording::count;

/// Loads libtorch's CUDA libraries, or says how to install them. It needs no GPU.
pub(crate) fn cuda_libraries() -> Result<()> {
    cuda::libraries()
}

/// The number of GPUs, which is at least 1, or why there is none.
pub(crate) fn gpus() -> Result<usize> {
    let count = cuda::count()?;
    if count == 0 {
        cuda::libraries()?;
    }
    ensure!(count > 0, "the CUDA libraries load, but see no GPU");
    Ok(count)
}

/// The number of GPUs for work that the CPU can do too. A GPU out of reach is named in a warning.
pub(crate) fn gpus_if_any() -> usize {
    cuda::count().inspect_err(warn_of_cpu).unwrap_or(0)
}

fn warn_of_cpu(cause: &anyhow::Error) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| note(format!("warning: working on the CPU, not the GPU. {cause}")));
}

/// `auto`, `cpu`, `cuda` or `cuda:N`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// The first GPU that works, else the CPU. A GPU that does not work is named in a warning.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The GPU with this index. Its absence is an error.
    Cuda(usize),
}

impl DeviceChoice {
    pub(crate) fn resolve(self) -> Result<Device> {
        libtorch::check_version()?;
        cuda::preload();
        // Each rank has the GPU of its number.
        let choice = match (self, ranks::own()) {
            (Self::Cuda(_), Some(rank)) => Self::Cuda(rank.local),
            (Self::Auto, Some(rank)) if gpus_if_any() > 0 => Self::Cuda(rank.local),
            _ => self,
        };
        match choice {
            Self::Cpu => Ok(Device::Cpu),
            Self::Auto => {
                let mut first_failure = None;
                for index in 0..gpus_if_any() {
                    match cuda::try_out(index) {
                        Ok(()) => {
                            first_failure.inspect(|cause| {
                                note(format!(
                                    "warning: working on cuda:{index}, not cuda:0. {cause}"
                                ))
                            });
                            return Ok(Device::Cuda(index));
                        }
                        Err(cause) => first_failure = first_failure.or(Some(cause)),
                    }
                }
                first_failure.inspect(warn_of_cpu);
                Ok(Device::Cpu)
            }
            Self::Cuda(index) => gpus()
                .and_then(|count| match index < count {
                    true => cuda::try_out(index),
                    false => Err(anyhow!("the last GPU is cuda:{}", count - 1)),
                })
                .map(|()| Device::Cuda(index))
                .map_err(|cause| bad_input!("cannot use cuda:{index}: {cause}")),
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            other => {
                let index = other.strip_prefix("cuda:").and_then(|index| index.parse().ok());
                index.map(Self::Cuda).ok_or("expected auto, cpu, cuda or cuda:N")
            }
        }
    }
}

pub(crate) fn describe(device: Device) -> String {
    match device {
        Device::Cuda(index) => format!("cuda:{index} ({})", cuda::name(index)),
        _ => format!("cpu ({})", count(tch::get_num_threads() as usize, "thread")),
    }
}

/// Whether few large operations are faster than many small ones that fit a cache.
pub(crate) fn wants_batches(device: Device) -> bool {
    #[cfg(test)]
    if AS_ON_A_GPU.get() {
        return true;
    }
    device.is_cuda()
}

#[cfg(test)]
thread_local!(static AS_ON_A_GPU: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// Runs `work` with the batched code paths of a GPU, on any device.
#[cfg(test)]
pub(crate) fn as_on_a_gpu<T>(work: impl FnOnce() -> T) -> T {
    let before = AS_ON_A_GPU.replace(true);
    let result = work();
    AS_ON_A_GPU.set(before);
    result
}

/// Tells glibc to keep freed memory for the whole process, which speeds up models on a CPU.
///
/// By default glibc returns each large block to the kernel, and the next layer pays a page fault
/// for every 4 kB of the same size again. The command line calls this; the library never does.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` only sets thresholds, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, -1);
        // Other threads allocate from heaps of 64 MB, which are unmapped unless they fit this pad.
        libc::mallopt(libc::M_TOP_PAD, 64 << 20);
    }
}

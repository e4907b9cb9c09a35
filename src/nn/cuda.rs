//! Whether libtorch can use the machine's GPUs, and the remedy where it cannot.

use std::sync::LazyLock;

use anyhow::{anyhow, bail, ensure};
use itertools::Itertools;
use libloading::Library;
use tch::{Cuda, Device, Kind, Tensor};

use super::driver::{self, Driver, Gpu};
use super::libtorch;
use crate::Result;

/// The compute capability from which a GPU has bf16 arithmetic, and flash attention.
const AMPERE: [i32; 2] = [8, 0];
/// The compute capability of the oldest GPUs for which PyPI's `torch` has kernels.
const TURING: [i32; 2] = [7, 5];

/// The linker drops libtorch's CUDA half, as no symbol refers to it, so it is loaded by hand.
static CUDA_LIBRARY: LazyLock<Result<Library>> = LazyLock::new(|| {
    let path = libtorch::folder()?.join("libtorch_cuda.so");
    // SAFETY: its initialisers only register kernels with the libtorch that it was built with.
    Ok(unsafe { Library::new(path) }?)
});

/// Loads libtorch's CUDA libraries, which takes neither a GPU nor a driver.
pub(super) fn libraries() -> Result<()> {
    CUDA_LIBRARY.as_ref().map(drop).map_err(|error| {
        anyhow!(
            "the CUDA libraries do not load ({error:#}); `pip install torch=={}` installs them, \
             or in a checkout `make setup CUDA=1`",
            libtorch::VERSION
        )
    })
}

/// libtorch looks for its CUDA half once, at its first work on any device. So a machine that may
/// have a GPU loads it before that; a failure is reported when a GPU is asked for.
pub(super) fn preload() {
    if driver::is_installed() {
        LazyLock::force(&CUDA_LIBRARY);
    }
}

/// The number of GPUs. An error names a GPU that is there but out of libtorch's reach.
pub(super) fn count() -> Result<usize> {
    let Driver { cuda_version, gpus } = Driver::get()?;
    if gpus.is_empty() {
        return Ok(0);
    }
    let names = gpus.iter().map(|gpu| &gpu.name).unique().join(", ");
    libraries().map_err(|error| anyhow!("{names}: {error}"))?;
    ensure!(
        tch::utils::has_cudart(),
        "{names}: this process used libtorch before its CUDA half was loaded; load a model before \
         any other use of `tch`, or put `libtorch_cuda.so` in LD_PRELOAD"
    );
    // A driver runs every CUDA of its own major version.
    let needed = tch::utils::version_cudart() / 1000;
    ensure!(
        i64::from(cuda_version / 1000) >= needed,
        "{names}: the driver runs CUDA {}.{} at most, and this libtorch needs CUDA {needed}{}; \
         update the driver, or {}",
        cuda_version / 1000,
        cuda_version % 1000 / 10,
        if needed == 13 { ", so a driver of 580 or later" } else { "" },
        older_build()
    );
    match Cuda::device_count() {
        0 => bail!("{names}: the driver sees a GPU, but libtorch does not; try `nvidia-smi`"),
        count => Ok(count as usize),
    }
}

/// Runs a kernel on one of the GPUs that [`count`] has counted.
pub(super) fn try_out(index: usize) -> Result<()> {
    let sum = Tensor::f_ones([8], (Kind::Float, Device::Cuda(index)))
        .and_then(|ones| ones.f_sum(None)?.f_double_value(&[]));
    let Err(error) = sum else {
        super::tf32::enable(Device::Cuda(index));
        return Ok(());
    };
    let cause = error.to_string().lines().take(1).collect::<String>();
    Err(anyhow!("{}", explain_failure(gpu(index), &cause)))
}

fn explain_failure(gpu: &Gpu, cause: &str) -> String {
    let Gpu { name, capability: capability @ [major, minor] } = gpu;
    if !cause.contains("no kernel image") {
        return format!(
            "{name}: {cause}; see with `nvidia-smi` whether another process holds it, or choose \
             another with `--device cuda:N`"
        );
    }
    let remedy = if *capability < TURING {
        older_build()
    } else {
        format!("install a build of torch {} for this GPU", libtorch::VERSION)
    };
    format!("{name}: this libtorch has no kernels for compute capability {major}.{minor}; {remedy}")
}

fn older_build() -> String {
    format!(
        "install the build for CUDA 12.6: `pip install --force-reinstall torch=={} --index-url \
         https://download.pytorch.org/whl/cu126`",
        libtorch::VERSION
    )
}

fn gpu(index: usize) -> &'static Gpu {
    &Driver::get().expect("libtorch has a GPU, so the driver works").gpus[index]
}

pub(super) fn name(index: usize) -> &'static str {
    &gpu(index).name
}

/// Whether `device` is a GPU with bf16 arithmetic.
pub(crate) fn has_bf16(device: Device) -> bool {
    #[cfg(test)]
    if AS_BEFORE_AMPERE.get() {
        return false;
    }
    matches!(device, Device::Cuda(index) if gpu(index).capability >= AMPERE)
}

#[cfg(test)]
thread_local! {
    /// Selects the code paths for a GPU without bf16.
    pub(crate) static AS_BEFORE_AMPERE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_without_kernels_is_named_with_the_build_that_has_them() {
        let cause = "CUDA error: no kernel image is available for execution on the device";
        let message =
            explain_failure(&Gpu { name: "Tesla V100".into(), capability: [7, 0] }, cause);
        assert!(
            message
                .starts_with("Tesla V100: this libtorch has no kernels for compute capability 7.0")
        );
        assert!(message.ends_with("whl/cu126`"), "{message}");
        let newer = explain_failure(&Gpu { name: "X".into(), capability: [14, 0] }, cause);
        assert!(!newer.contains("cu126"), "{newer}");
    }
}

use std::path::Path;

use indicatif::HumanBytes;
use tch::{Device, Kind, Tensor};

use super::print;
use crate::modules::backbone::hub_cache;
use crate::nn::pattern::flash_is_sound;
use crate::nn::{cpu, cuda, device, libtorch, tf32};
use crate::support::{cache, files, wording};
use crate::{DeviceChoice, Result};

pub(super) fn execute() -> Result<()> {
    print(&format!("docstruct  {}", env!("CARGO_PKG_VERSION")))?;
    let cpu = DeviceChoice::Cpu.resolve()?;
    print(&format!("libtorch   {} in {}", libtorch::VERSION, libtorch::folder()?.display()))?;
    print(&format!("device     {}", self_test(cpu)))?;
    match device::gpus() {
        Ok(count) => {
            for gpu in (0..count).map(|index| DeviceChoice::Cuda(index).resolve()) {
                print(&format!(
                    "device     {}",
                    gpu.map_or_else(|error| error.to_string(), self_test)
                ))?;
            }
        }
        Err(reason) => print(&format!("cuda       none: {reason}"))?,
    }
    print(&format!(
        "cache      {}; set by DOCSTRUCT_CACHE",
        describe_folder(&files::cache_root()?)
    ))?;
    print(&format!("hub cache  {}; set by HF_HOME", describe_folder(&hub_cache()?)))
}

fn self_test(device: Device) -> String {
    let product = Tensor::f_ones([8, 8], (Kind::Float, device))
        .and_then(|ones| ones.f_matmul(&ones)?.f_double_value(&[0, 0]));
    let outcome = product.map_or_else(
        |error| error.to_string().lines().take(1).collect(),
        |_| format!("works; {}", kernels(device)),
    );
    format!("{}: {outcome}", device::describe(device))
}

/// On a GPU, this runs the checks that come before the first use of its faster kernels.
fn kernels(device: Device) -> String {
    if !device.is_cuda() {
        return cpu::describe();
    }
    if !cuda::has_bf16(device) {
        return "too old for bf16, TF32 and flash attention".to_owned();
    }
    let [flash, tf32] = [flash_is_sound(device), tf32::enable(device)]
        .map(|is_sound| if is_sound { "passes" } else { "fails" });
    format!("flash attention {flash} its check, and TF32 {tf32}")
}

fn describe_folder(folder: &Path) -> String {
    let sizes = cache::inventory::file_sizes(folder);
    format!(
        "{} ({} in {})",
        folder.display(),
        HumanBytes(sizes.iter().sum()),
        wording::count(sizes.len(), "file")
    )
}

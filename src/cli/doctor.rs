use std::path::Path;

use indicatif::HumanBytes;
use tch::{Device, Kind, Tensor};

use super::print;
use crate::modules::backbone::hub_cache;
use crate::nn::{device, libtorch};
use crate::support::{cache, wording};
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
    print(&format!("cache      {}; set by DOCSTRUCT_CACHE", describe_folder(&cache::root()?)))?;
    print(&format!("hub cache  {}; set by HF_HOME", describe_folder(&hub_cache()?)))
}

fn self_test(device: Device) -> String {
    let product = Tensor::f_ones([8, 8], (Kind::Float, device))
        .and_then(|ones| ones.f_matmul(&ones)?.f_double_value(&[0, 0]));
    let outcome = product
        .map_or_else(|error| error.to_string().lines().take(1).collect(), |_| "works".to_owned());
    format!("{}: {outcome}", device::describe(device))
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

//! Building blocks of networks. Shapes name their axes: `tokens`, `hidden`, `heads`, `head_size`.

mod adapter;
pub(crate) mod attention;
pub(crate) mod cpu;
mod cross_entropy;
pub(crate) mod cuda;
pub(crate) mod device;
mod driver;
mod dropout;
mod fused;
mod layers;
pub(crate) mod libtorch;
mod matmul;
mod norm;
mod parameters;
mod pass;
pub(crate) mod pattern;
mod precision;
mod scope;
pub(crate) mod shim;
pub(crate) mod tf32;
pub(crate) mod weights;

use tch::{Device, Tensor};

pub(crate) use adapter::{Adapter, DOWN, UP, merge_adapters};
pub use layers::Linear;
pub(crate) use layers::{Activation, Epilogue, embed, embed_tokens};
pub use norm::{LayerNorm, RmsNorm};
pub use parameters::Init;
pub(crate) use parameters::Parameters;
pub use pass::Pass;
pub(crate) use precision::Precision;
pub use scope::Scope;
pub(crate) use scope::{Loader, Policy, RowSources};
pub use weights::Weights;

/// An `i64` vector of ids or positions.
pub(crate) fn indices<T: TryInto<i64>>(
    values: impl IntoIterator<Item = T>,
    device: Device,
) -> Tensor {
    let values: Vec<i64> =
        values.into_iter().map(|value| value.try_into().unwrap_or(i64::MAX)).collect();
    upload(&Tensor::from_slice(&values), device)
}

/// Copies from the CPU to `device`. From pinned memory, that does not wait for a GPU's queued work.
pub(crate) fn upload(tensor: &Tensor, device: Device) -> Tensor {
    if !device.is_cuda() || tensor.numel() == 0 {
        return tensor.to_device(device);
    }
    shim::pinned(tensor).to_device_(device, tensor.kind(), true, false)
}

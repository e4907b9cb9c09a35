//! Seeded dropout. A CPU draws 16 bits per value from our own generator: that is several times
//! faster than libtorch's masks, and the backward pass can draw the mask again instead of storing
//! it.

use std::sync::{Mutex, PoisonError};

use rand::Rng;
use tch::{Device, Kind, Tensor};

use super::cpu;
use super::shim::{self, with_backward};
use crate::Seed;

/// One draw of which values are dropped.
#[derive(Clone, Copy)]
pub(super) struct Dropout {
    pub rate: f64,
    pub seed: Seed,
}

impl From<Dropout> for cpu::abi::Dropout {
    fn from(draw: Dropout) -> Self {
        Self { seed: draw.seed.0, rate: draw.rate as f32 }
    }
}

impl Dropout {
    /// Calls `kernels` while the generator of the GPU `device` has this draw's seed.
    /// The generator's state is put back afterwards, since it belongs to the host program.
    pub fn on_gpu<T>(draw: Option<Self>, device: Device, kernels: impl FnOnce() -> T) -> T {
        /// All threads share a GPU's generator.
        static GENERATOR: Mutex<()> = Mutex::new(());
        let (Some(Self { seed, .. }), Device::Cuda(gpu)) = (draw, device) else {
            return kernels();
        };
        let _lock = GENERATOR.lock().unwrap_or_else(PoisonError::into_inner);
        let hosts_state = shim::swap_generator(gpu, [seed.0, 0]);
        let output = kernels();
        shim::swap_generator(gpu, hosts_state);
        output
    }

    pub fn forward(self, values: &Tensor) -> Tensor {
        let is_supported = matches!(values.kind(), Kind::Float | Kind::BFloat16);
        let kernels = cpu::kernels(values.device()).filter(|_| is_supported);
        let apply = move |values: &Tensor| match kernels {
            Some(kernels) => kernels.drop_out(values, self.into()),
            None => self.mask(values),
        };
        with_backward(&[values], || apply(values), move |grad_output| vec![apply(grad_output)])
    }

    /// The portable path.
    fn mask(self, values: &Tensor) -> Tensor {
        let (mut rng, mut words) = (self.seed.rng(), vec![0i64; values.numel().div_ceil(4)]);
        for word in &mut words {
            *word = rng.next_u64() as i64;
        }
        let bits = Tensor::from_slice(&words).view_dtype(Kind::Int16);
        let uniform =
            bits.narrow(0, 0, values.numel() as i64).to_kind(Kind::Float).reshape(values.size());
        let highest_dropped = ((self.rate - 0.5) * 65536.0).trunc() - 1.0;
        // ReLU's gradient is the one vectorised way to select by another tensor.
        uniform
            .threshold_backward(values, highest_dropped)
            .g_mul_scalar_(1.0 / (1.0 - self.rate))
            .to_kind(values.kind())
    }
}

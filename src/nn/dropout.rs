//! Dropout for the CPU. Sixteen bits a value from our own generator cost a fraction of libtorch's
//! masks, need not be kept for the backward pass, and share no state with other threads.

use rand::Rng;
use tch::{Kind, Tensor};

use super::shim::with_backward;
use crate::Seed;

/// One draw of which values are dropped.
#[derive(Clone, Copy)]
pub(super) struct Dropout {
    pub rate: f64,
    pub seed: Seed,
}

impl Dropout {
    /// Readies a GPU's own dropout.
    pub fn seed_libtorch(self) {
        tch::manual_seed(self.seed.0 as i64);
    }

    pub fn forward(self, values: &Tensor) -> Tensor {
        let apply = move |values: &Tensor| self.mask(values)(values);
        with_backward(&[values], || apply(values), move |grad_output| vec![apply(grad_output)])
    }

    /// Drops from any tensor shaped `like` this one, and scales the rest up.
    pub fn mask(self, like: &Tensor) -> impl Fn(&Tensor) -> Tensor + use<> {
        let (mut rng, mut words) = (self.seed.rng(), vec![0i64; like.numel().div_ceil(4)]);
        for word in &mut words {
            *word = rng.next_u64() as i64;
        }
        let bits = Tensor::from_slice(&words).view_dtype(Kind::Int16);
        let uniform =
            bits.narrow(0, 0, like.numel() as i64).to_kind(Kind::Float).reshape(like.size());
        let highest_dropped = ((self.rate - 0.5) * 65536.0).trunc() - 1.0;
        // ReLU's gradient is the one vectorised way to select by another tensor.
        move |values| {
            uniform
                .threshold_backward(values, highest_dropped)
                .g_mul_scalar_(1.0 / (1.0 - self.rate))
                .to_kind(values.kind())
        }
    }
}

//! TF32, in which a GPU since Ampere multiplies fp32 matrices with 10 bits of mantissa. The setting
//! holds for the whole process, so only the command line asks for it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tch::{Device, Kind, Tensor};

use super::shim;
use crate::support::progress::note;

static IS_WANTED: AtomicBool = AtomicBool::new(false);
/// Relative to a product's norm. Rounding to TF32 gives about a fifth of this.
const TOLERANCE: f64 = 2e-3;

pub(crate) fn want() {
    IS_WANTED.store(true, Ordering::Relaxed);
}

/// Turns TF32 on if it is wanted and a product on `gpu` agrees with the CPU's. Says whether it is on.
pub(crate) fn enable(gpu: Device) -> bool {
    static IS_ON: OnceLock<bool> = OnceLock::new();
    IS_WANTED.load(Ordering::Relaxed)
        && *IS_ON.get_or_init(|| {
            shim::allow_tf32(true);
            let is_sound = agrees_with_cpu(gpu);
            if !is_sound {
                shim::allow_tf32(false);
                note("warning: TF32 fails its check on this GPU, so slower kernels are used");
            }
            is_sound
        })
}

fn agrees_with_cpu(device: Device) -> bool {
    // Sines of squares are as good as random numbers here.
    let squares = Tensor::arange(2 << 16, (Kind::Double, Device::Cpu)).square();
    let values = squares.sin().to_kind(Kind::Float).view([2, 256, 256]);
    let (left, right) = (values.get(0), values.get(1));
    let (expected, actual) = (left.mm(&right), left.to(device).mm(&right.to(device)));
    ((actual.to(Device::Cpu) - &expected).norm() / expected.norm()).double_value(&[]) < TOLERANCE
}

//! Our kernels for x86 processors with AVX2 or AVX-512, on libtorch's matrix micro-kernels. Other
//! processors take the portable path through libtorch's operators, which tests compare them with.

pub(super) mod abi;
mod linear;
mod rowwise;
#[cfg(test)]
mod tests;

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use tch::{Device, Kind};

pub(super) use abi::Format;
pub(crate) use abi::Kernels;
pub(super) use linear::{Finish, Packed};
pub(super) use rowwise::NormWeights;

use super::device::wants_batches;
use super::shim;

unsafe extern "C" {
    fn docstruct_run_kernel(kernel: *const c_void, call: *const c_void) -> *mut c_char;
    safe fn docstruct_multiplies(format: Format) -> bool;
}

/// What this processor can do.
struct Processor {
    /// With their names, the fastest first.
    kernels: Vec<(&'static str, &'static Kernels)>,
    /// The formats besides fp32 that it has instructions for.
    formats: Vec<Format>,
}

static PROCESSOR: LazyLock<Processor> = LazyLock::new(|| {
    let mut processor = detect();
    processor.formats.retain(|&format| docstruct_multiplies(format));
    processor
});

#[cfg(target_arch = "x86_64")]
fn detect() -> Processor {
    use std::arch::is_x86_feature_detected as has;
    unsafe extern "C" {
        safe static DOCSTRUCT_AVX512: Kernels;
        safe static DOCSTRUCT_AVX2: Kernels;
    }
    let avx2 = has!("avx2") && has!("fma");
    let avx512 = has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
    let kernels = [(avx512, ("AVX-512", &DOCSTRUCT_AVX512)), (avx2, ("AVX2", &DOCSTRUCT_AVX2))];
    let formats = [(has!("avx512bf16"), Format::Bf16), (has!("avx512vnni"), Format::Int8)];
    Processor {
        kernels: kernels.into_iter().filter(|it| it.0).map(|it| it.1).collect(),
        formats: formats.into_iter().filter(|it| it.0).map(|it| it.1).collect(),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn detect() -> Processor {
    Processor { kernels: Vec::new(), formats: Vec::new() }
}

/// The kernels for `device`, if we have any.
pub(super) fn kernels(device: Device) -> Option<&'static Kernels> {
    if device != Device::Cpu || wants_batches(device) {
        return None;
    }
    #[cfg(test)]
    if let Some(chosen) = tests::CHOSEN.get() {
        return chosen;
    }
    PROCESSOR.kernels.first().map(|(_, kernels)| *kernels)
}

/// Whether the processor has instructions for multiplications in `format`.
pub(super) fn multiplies(format: Format) -> bool {
    format == Format::Fp32 || PROCESSOR.formats.contains(&format)
}

/// Whether linear layers can be quantised. Without VNNI, the kernels multiply bytes themselves.
pub(super) fn quantises() -> bool {
    !PROCESSOR.kernels.is_empty()
}

/// The format in which to multiply tensors of `kind`. Emulated bf16 would be slower than fp32.
pub(super) fn format_for(kind: Kind) -> Format {
    if kind == Kind::BFloat16 && multiplies(Format::Bf16) { Format::Bf16 } else { Format::Fp32 }
}

/// For example, "AVX-512 kernels in fp32, bf16 and int8 with VNNI".
pub(crate) fn describe() -> String {
    let Some((name, _)) = PROCESSOR.kernels.first() else { return "libtorch's kernels".to_owned() };
    let bf16 = if multiplies(Format::Bf16) { ", bf16" } else { "" };
    let vnni = if multiplies(Format::Int8) { " with VNNI" } else { "" };
    format!("{name} kernels in fp32{bf16} and int8{vnni}")
}

/// # Safety
/// `call` points at live tensors of the shapes that it states.
pub(super) unsafe fn run<Call>(kernel: abi::Kernel<Call>, call: &Call) {
    // SAFETY: the kernel takes this type of call, and the host returns its failure as the shim does.
    unsafe {
        shim::raise(docstruct_run_kernel(kernel as *const c_void, std::ptr::from_ref(call).cast()));
    }
}

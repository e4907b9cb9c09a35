//! The structs of `abi.h`, which describes their fields.

use std::ffi::c_void;
use std::ptr;

use tch::{Kind, Tensor};

/// How the operands of a multiplication are stored.
#[repr(i32)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::nn) enum Format {
    Fp32,
    Bf16,
    Int8,
}

#[repr(i32)]
#[derive(Clone, Copy)]
pub(in crate::nn) enum Activation {
    None,
    Relu,
    Gelu,
    GeluTanh,
    Silu,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(in crate::nn) struct Table {
    data: *mut c_void,
    stride: i64,
    format: Format,
}

impl Table {
    pub const NONE: Self = Self { data: ptr::null_mut(), stride: 0, format: Format::Fp32 };

    /// Points into `tensor`, which must be contiguous and hold whole rows of `width` values.
    pub fn of(tensor: &Tensor, width: i64) -> Self {
        let format = match tensor.kind() {
            Kind::Float => Format::Fp32,
            Kind::BFloat16 => Format::Bf16,
            other => panic!("the CPU kernels take fp32 and bf16, not {other:?}"),
        };
        assert!(tensor.is_contiguous() && tensor.device() == tch::Device::Cpu);
        Self { data: tensor.data_ptr(), stride: width, format }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(in crate::nn) struct Range {
    pub start: i64,
    pub end: i64,
}

impl From<std::ops::Range<i64>> for Range {
    fn from(range: std::ops::Range<i64>) -> Self {
        Self { start: range.start, end: range.end }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(in crate::nn) struct Dropout {
    pub seed: u64,
    pub rate: f32,
}

#[repr(C)]
pub(in crate::nn) struct Norm {
    pub weight: *const f32,
    pub bias: *const f32,
    pub epsilon: f32,
}

#[repr(C)]
pub(in crate::nn) struct Packed {
    pub panels: *mut c_void,
    pub bias: *mut f32,
    pub scales: *mut f32,
    pub sums: *mut f32,
    pub inputs: i64,
    pub outputs: i64,
    pub format: Format,
    pub has_vnni: bool,
    pub is_narrow: bool,
}

#[repr(C)]
pub(in crate::nn) struct PackCall {
    pub weight: Table,
    pub packed: Packed,
}

#[repr(C)]
pub(in crate::nn) struct LinearCall {
    pub input: Table,
    pub factor: Table,
    pub residual: Table,
    pub output: Table,
    pub packed: Packed,
    pub norm: Norm,
    pub rows: i64,
    pub activation: Activation,
}

#[repr(C)]
pub(in crate::nn) struct NormCall {
    pub input: Table,
    pub output: Table,
    pub norm: Norm,
    pub rows: i64,
    pub width: i64,
}

#[repr(C)]
pub(in crate::nn) struct DropoutCall {
    pub input: Table,
    pub output: Table,
    pub dropout: Dropout,
    pub count: i64,
}

#[repr(C)]
pub(in crate::nn) struct Part {
    pub queries: Range,
    pub near: Range,
    pub shared: Range,
    pub segment_start: i64,
    pub output_row: i64,
}

#[repr(C)]
pub(in crate::nn) struct Bias {
    pub data: *mut f32,
    pub reach: i64,
}

#[repr(C)]
pub(in crate::nn) struct AttentionCall {
    pub queries: Table,
    pub keys: Table,
    pub values: Table,
    pub output: Table,
    pub log_sums: *mut f32,
    pub parts: *const Part,
    pub part_count: i64,
    pub outputs: i64,
    pub heads: i64,
    pub head_size: i64,
    pub before: i64,
    pub after: i64,
    pub near_bias: Bias,
    pub shared_bias: Bias,
    pub queries_per_shared: i64,
    pub dropout: Dropout,
    pub scale: f32,
    pub format: Format,
}

#[repr(C)]
pub(in crate::nn) struct AttentionGradientCall {
    pub forward: AttentionCall,
    pub of_output: Table,
    pub of_queries: Table,
    pub of_keys: Table,
    pub of_values: Table,
    pub of_near_bias: *mut f32,
    pub of_shared_bias: *mut f32,
    pub groups: *const Range,
    pub group_count: i64,
}

/// A kernel may throw, so it is called only through `host.cpp`.
pub(in crate::nn) type Kernel<Call> = unsafe extern "C" fn(*const Call);

/// The kernels for one instruction set.
#[repr(C)]
pub(crate) struct Kernels {
    pub(in crate::nn) pack: Kernel<PackCall>,
    pub(in crate::nn) linear: Kernel<LinearCall>,
    pub(in crate::nn) norm: Kernel<NormCall>,
    pub(in crate::nn) dropout: Kernel<DropoutCall>,
    pub(in crate::nn) attend: Kernel<AttentionCall>,
    pub(in crate::nn) attention_gradients: Kernel<AttentionGradientCall>,
}

/// The values of a contiguous fp32 tensor, or null.
pub(in crate::nn) fn floats(tensor: Option<&Tensor>) -> *mut f32 {
    tensor.map_or(ptr::null_mut(), |tensor| {
        let table = Table::of(tensor, 0);
        assert_eq!(table.format, Format::Fp32);
        table.data.cast()
    })
}

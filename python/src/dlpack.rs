//! Tensors for Python, which share their memory through DLPack.

use std::ffi::{CStr, c_void};

use docstruct::tch::Tensor;
use pyo3::ffi;
use pyo3::prelude::*;

const CAPSULE: &CStr = c"dltensor";

unsafe extern "C" {
    /// `at::toDLPack(const Tensor&)`. The build pins libtorch's version, and with it this name.
    #[link_name = "_ZN2at8toDLPackERKNS_6TensorE"]
    fn to_dlpack(tensor: *const c_void) -> *mut c_void;
}

/// A `torch.Tensor` on the memory of a dense tensor of floats or integers.
pub fn to_python<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    let from_dlpack = py.import("torch")?.getattr("from_dlpack")?;
    // SAFETY: `tch`'s pointer is to an `at::Tensor`, and the call throws only for other layouts and
    // types. The capsule needs no destructor, since `from_dlpack` takes over what it holds.
    let capsule = unsafe {
        let managed = to_dlpack(tensor.as_ptr().cast());
        Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(managed, CAPSULE.as_ptr(), None))?
    };
    from_dlpack.call1((capsule,))
}

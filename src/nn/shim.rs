//! Safe calls of `shim.cpp`. Like `tch`'s own, they panic with libtorch's message if it fails.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;

use itertools::Itertools;
use tch::Tensor;
use torch_sys::C_tensor;

#[repr(C)]
struct Tensors {
    first: *const *const C_tensor,
    count: usize,
}

impl Tensors {
    fn of(pointers: &[*const C_tensor]) -> Self {
        Self { first: pointers.as_ptr(), count: pointers.len() }
    }
}

fn pointers<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Vec<*const C_tensor> {
    tensors.into_iter().map(Tensor::as_ptr).collect()
}

/// The constants of one step of AdamW.
#[repr(C)]
pub(crate) struct AdamWStep {
    pub lr: f64,
    pub beta1: f64,
    pub beta2: f64,
    pub weight_decay: f64,
    pub eps: f64,
}

/// The constants of one call of flash attention.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Flash {
    /// The lengths of the longest sequences.
    pub most_queries: i64,
    pub most_keys: i64,
    /// How many keys a query sees to either side; -1 for all.
    pub radius: i64,
    pub dropout: f64,
    pub scale: f64,
}

type Call = unsafe extern "C" fn(*mut c_void, *mut C_tensor, *mut *mut C_tensor, usize) -> Failure;
/// An error message from `malloc`, or null for success.
type Failure = *mut c_char;

unsafe extern "C" {
    fn docstruct_set_backward(
        output: *const C_tensor,
        inputs: Tensors,
        closure: *mut c_void,
        call: Call,
        drop: unsafe extern "C" fn(*mut c_void),
    ) -> Failure;

    safe fn docstruct_records_gradients() -> bool;

    safe fn docstruct_allow_tf32(allows: bool);

    fn docstruct_version(tensor: *const C_tensor) -> i64;

    fn docstruct_map(file: c_int, offset: i64, count: i64, tensor: *mut *mut C_tensor) -> Failure;

    fn docstruct_is_mapped(tensor: *const C_tensor) -> bool;

    fn docstruct_release_pages(tensor: *const C_tensor);

    fn docstruct_norms(tensors: Tensors, norms: *mut *mut C_tensor) -> Failure;

    fn docstruct_onednn_linear(
        input: *const C_tensor,
        weight: *const C_tensor,
        bias: *const C_tensor,
        output: *mut *mut C_tensor,
    ) -> Failure;

    fn docstruct_pinned(tensor: *const C_tensor, pinned: *mut *mut C_tensor) -> Failure;

    fn docstruct_swap_generator(gpu: i8, state: *mut u64) -> Failure;

    fn docstruct_flash_attention(
        operands: Tensors,
        settings: Flash,
        results: *mut *mut C_tensor,
    ) -> Failure;

    fn docstruct_adamw(
        parameters: Tensors,
        gradients: Tensors,
        means: Tensors,
        square_means: Tensors,
        settings: AdamWStep,
        step: *const C_tensor,
        divisor: *const C_tensor,
        skip: *const C_tensor,
    ) -> Failure;
}

/// # Safety
/// `failure` is what a function of the shim has just returned.
pub(super) unsafe fn raise(failure: Failure) {
    if !failure.is_null() {
        // SAFETY: the text is ours now, and is copied before it is freed.
        let message = unsafe {
            let message = CStr::from_ptr(failure).to_string_lossy().into_owned();
            libc::free(failure.cast());
            message
        };
        panic!("{:?}", tch::TchError::Torch(message));
    }
}

/// A custom autograd function. `forward` runs without gradients and must return a new tensor, so
/// only what `backward` captures is kept. `backward` maps the output's gradient to one per input.
pub(crate) fn with_backward<F>(
    inputs: &[&Tensor],
    forward: impl FnOnce() -> Tensor,
    backward: F,
) -> Tensor
where
    F: Fn(&Tensor) -> Vec<Tensor> + Send + 'static,
{
    unsafe extern "C" fn call<F: Fn(&Tensor) -> Vec<Tensor>>(
        closure: *mut c_void,
        grad_output: *mut C_tensor,
        gradients: *mut *mut C_tensor,
        count: usize,
    ) -> Failure {
        // SAFETY: `closure` is the box made below, and `gradients` has room for `count` tensors,
        // which the shim then owns.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| unsafe {
            let computed = (*closure.cast::<F>())(&Tensor::clone_from_ptr(grad_output));
            for (index, gradient) in (0..count).zip_eq(computed) {
                *gradients.add(index) = std::mem::ManuallyDrop::new(gradient).as_mut_ptr();
            }
        }));
        let Err(payload) = outcome else { return ptr::null_mut() };
        let message = super::libtorch::cause_of_panic(&*payload);
        // SAFETY: the argument is a C string.
        unsafe { libc::strdup(CString::new(message).unwrap_or_default().as_ptr()) }
    }

    unsafe extern "C" fn release<F>(closure: *mut c_void) {
        // SAFETY: the shim calls this once, with the box made below.
        drop(unsafe { Box::from_raw(closure.cast::<F>()) });
    }

    let (output, inputs) = (tch::no_grad(forward), pointers(inputs.iter().copied()));
    let closure = Box::into_raw(Box::new(backward)).cast();
    // SAFETY: the tensors outlive the call, and the shim takes over `closure`.
    unsafe {
        let inputs = Tensors::of(&inputs);
        raise(docstruct_set_backward(output.as_ptr(), inputs, closure, call::<F>, release::<F>));
    }
    output
}

/// Whether this thread is outside `no_grad`.
pub(super) fn records_gradients() -> bool {
    docstruct_records_gradients()
}

/// Lets cuBLAS multiply fp32 matrices in TF32, in the whole process.
pub(super) fn allow_tf32(allows: bool) {
    docstruct_allow_tf32(allows);
}

/// A number that grows whenever the tensor is changed in place.
pub(super) fn version(tensor: &Tensor) -> i64 {
    // SAFETY: the tensor outlives the call.
    unsafe { docstruct_version(tensor.as_ptr()) }
}

/// `count` fp32 values of `file` from byte `offset` on, which are read when they are first used.
/// Writing to the tensor leaves the file as it is.
///
/// # Safety
/// The file holds these values, and is not changed while the tensor lives.
pub(super) unsafe fn mapped(file: &File, offset: usize, count: usize) -> Tensor {
    let mut tensor = ptr::null_mut();
    // SAFETY: on success the call gives us a new tensor.
    unsafe {
        raise(docstruct_map(file.as_raw_fd(), offset as i64, count as i64, &mut tensor));
        Tensor::from_ptr(tensor)
    }
}

/// Gives a [`mapped`] tensor memory of its own, for all its clones.
pub(crate) fn unmap(tensor: &mut Tensor) {
    // SAFETY: the tensor outlives the call.
    if unsafe { docstruct_is_mapped(tensor.as_ptr()) } {
        tensor.set_data(&tensor.detach().copy());
    }
}

/// Frees the memory of a [`mapped`] tensor that was never changed. A later use reads it again.
pub(super) fn release_pages(tensor: &Tensor) {
    // SAFETY: the tensor outlives the call.
    unsafe { docstruct_release_pages(tensor.as_ptr()) }
}

/// The Euclidean norm of each of `tensors`, in a few kernels for all.
pub(crate) fn norms(tensors: &[Tensor]) -> Tensor {
    let mut norms = ptr::null_mut();
    // SAFETY: the tensors outlive the call, which on success gives us a new one.
    unsafe {
        raise(docstruct_norms(Tensors::of(&pointers(tensors)), &mut norms));
        Tensor::from_ptr(norms)
    }
}

/// [`Tensor::linear`] through oneDNN, on a CPU and without gradients.
pub(super) fn onednn_linear(input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Tensor {
    let (bias, mut output) = (bias.map_or(ptr::null(), Tensor::as_ptr), ptr::null_mut());
    // SAFETY: the tensors outlive the call, which on success gives us a new one.
    tch::no_grad(|| unsafe {
        raise(docstruct_onednn_linear(input.as_ptr(), weight.as_ptr(), bias, &mut output));
        Tensor::from_ptr(output)
    })
}

/// A copy in pinned memory. `tch`'s own call passes an argument that libtorch warns of each time.
pub(super) fn pinned(tensor: &Tensor) -> Tensor {
    let mut pinned = ptr::null_mut();
    // SAFETY: the tensor outlives the call, which on success gives us a new one.
    unsafe {
        raise(docstruct_pinned(tensor.as_ptr(), &mut pinned));
        Tensor::from_ptr(pinned)
    }
}

/// Sets the seed and the offset of a GPU's default generator, and returns the previous pair.
pub(super) fn swap_generator(gpu: usize, mut state: [u64; 2]) -> [u64; 2] {
    // SAFETY: the shim reads and writes two numbers.
    unsafe { raise(docstruct_swap_generator(gpu as i8, state.as_mut_ptr())) };
    state
}

/// CUDA's flash attention, in bf16. Returns the output, the log-sum-exp of each query's scores, and
/// the two parts of the dropout's random state.
///
/// - `operands`: queries, keys and values `[batch, length, heads, head_size]`, or with `bounds`
///   `[rows, heads, head_size]`
/// - `bounds`: for queries and for keys, the i32 rows at which packed sequences start, and the end
pub(super) fn flash_attention(
    operands: [&Tensor; 3],
    bounds: Option<&[Tensor; 2]>,
    settings: Flash,
) -> [Tensor; 4] {
    let operands = pointers(operands.into_iter().chain(bounds.into_iter().flatten()));
    let mut results = [ptr::null_mut(); 4];
    // SAFETY: the tensors outlive the call, which on success gives us four new ones.
    unsafe {
        raise(docstruct_flash_attention(Tensors::of(&operands), settings, results.as_mut_ptr()));
        results.map(|result| Tensor::from_ptr(result))
    }
}

/// Updates parameters and moments in one pass over their memory, and frees the gradients.
///
/// - `tensors`: parameters, gradients, means and squares' means, contiguous and alike in shapes
/// - `step`, counting from 1; `divisor` of the gradients; `skip`, which is 1 to change nothing:
///   fp32 scalars on the parameters' device
pub(crate) fn adamw(
    tensors: [&[Tensor]; 4],
    settings: AdamWStep,
    step: &Tensor,
    divisor: Option<&Tensor>,
    skip: &Tensor,
) {
    let lists = tensors.map(pointers);
    let [parameters, gradients, means, squares] = lists.each_ref().map(|list| Tensors::of(list));
    let (step, skip) = (step.as_ptr(), skip.as_ptr());
    let divisor = divisor.map_or(ptr::null(), Tensor::as_ptr);
    // SAFETY: the tensors outlive the call.
    tch::no_grad(|| unsafe {
        raise(docstruct_adamw(parameters, gradients, means, squares, settings, step, divisor, skip))
    });
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn leaf() -> Tensor {
        Tensor::from_slice(&[1f32, 2.0]).set_requires_grad(true)
    }

    #[test]
    fn a_custom_backward_joins_the_chain_and_is_freed_by_it() {
        let (input, witness) = (leaf(), Arc::new(5.0));
        let (doubled, factor) = (&input * 2, witness.clone());
        let output = with_backward(&[&doubled], || &doubled + 1, move |up| vec![up * *factor]);
        (&output * 3i64).sum(None).backward();
        assert_eq!(Vec::<f32>::try_from(input.grad()).unwrap(), [30.0, 30.0]);
        assert_eq!(Arc::strong_count(&witness), 1);
        let unwatched = tch::no_grad(|| with_backward(&[&input], || &input + 1, |_| Vec::new()));
        assert!(!unwatched.requires_grad());
    }

    #[test]
    fn a_failure_in_a_custom_backward_comes_back_as_libtorchs_own_do() {
        let input = leaf();
        let output = with_backward(&[&input], || &input + 1, |up| vec![up.view([7])]);
        let error = output.sum(None).f_backward().unwrap_err().to_string();
        assert!(error.contains("invalid for input of size 2"), "{error}");
    }
}

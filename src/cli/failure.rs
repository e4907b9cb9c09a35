//! How a failed command ends: with the cause, the remedy and an exit code.

use std::io::{self, ErrorKind};
use std::panic;
use std::sync::Arc;

use signal_hook::consts::{SIGABRT, SIGXFSZ};

use crate::inference::catch_panic;
use crate::support::error::Panicked;
use crate::{BadInput, Result};

/// The words of libtorch, CUDA, C++, the kernel and Rust for a failed allocation, in lower case.
const OUT_OF_MEMORY: [&str; 5] = [
    "can't allocate memory",
    "out of memory",
    "cublas_status_alloc_failed",
    "std::bad_alloc",
    "cannot allocate memory",
];
const MEMORY_REMEDY: &str = "Memory ran out: free some, set `runtime.activation_checkpointing = true` \
    for training, or lower `encoder.max_tokens`. A run keeps its last saved state";
const SPACE_REMEDY: &str = "Make room (`docstruct cache list` shows what is cached), or move \
    `--out` or DOCSTRUCT_CACHE to another disk. The same command then continues from the last \
    saved state";
const SIZE_REMEDY: &str = "Raise the limit on a file's size (`ulimit -f`), or write to another \
    file system. The same command then continues from the last saved state";

/// Runs `work`, so that a panic, a failed allocation or a file size limit ends with an explanation.
pub(super) fn guard(work: impl FnOnce() -> Result<()>) -> Result<()> {
    // With a handler for SIGXFSZ, a write past `ulimit -f` returns an error and does not kill the
    // process.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    explain_failed_allocations()?;
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        panic::set_hook(Box::new(|_| {}));
    }
    catch_panic(work)
}

/// Rust aborts when an allocation of its own fails, and stable Rust has no hook for that.
fn explain_failed_allocations() -> io::Result<()> {
    let message = format!("error: an allocation failed. {MEMORY_REMEDY}\n");
    let explain = move || {
        if io::Error::last_os_error().kind() == ErrorKind::OutOfMemory {
            // SAFETY: the pointer and length are those of a string that the closure owns.
            unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
            signal_hook::low_level::exit(1);
        }
    };
    // SAFETY: `explain` allocates nothing, and `write` and `_exit` may be called in a handler.
    unsafe { signal_hook::low_level::register(SIGABRT, explain) }.map(drop)
}

/// The message and the exit code. A remedy is on the cause's line, which is all that a sweep shows.
pub(crate) fn describe(error: &anyhow::Error) -> (String, u8) {
    let text = format!("{error:#}");
    let cause = text.split("\nException raised from").next().unwrap_or_default();
    match remedy_for(cause) {
        Some(remedy) => (format!("{}. {remedy}", cause.lines().next().unwrap_or_default()), 1),
        None if error.is::<Panicked>() => {
            (format!("{cause}\nthis is a bug in docstruct; RUST_BACKTRACE=1 shows where"), 1)
        }
        None => (cause.to_owned(), if error.is::<BadInput>() { 2 } else { 1 }),
    }
}

/// The remedy, if memory or disk space ran out. This matches on the message, since libtorch's
/// errors have no types, and [`Blame`](crate::support::error::Blame) erases an error's type.
fn remedy_for(cause: &str) -> Option<&'static str> {
    // Later lines may quote a recipe.
    let cause = cause.lines().next()?;
    let has_code = |code| cause.contains(&io::Error::from_raw_os_error(code).to_string());
    if has_code(libc::ENOSPC) || has_code(libc::EDQUOT) {
        Some(SPACE_REMEDY)
    } else if has_code(libc::EFBIG) {
        Some(SIZE_REMEDY)
    } else {
        let cause = cause.to_lowercase();
        OUT_OF_MEMORY.iter().any(|words| cause.contains(words)).then_some(MEMORY_REMEDY)
    }
}

#[cfg(test)]
mod tests {
    use tch::TchError;

    use super::*;
    use crate::support::error::Blame;

    const TRACE: &str = "\nException raised from malloc at CUDACachingAllocator.cpp:1\nframe #0";

    fn after_panic(message: &str) -> (String, u8) {
        let error = TchError::Torch(format!("{message}{TRACE}"));
        let panic = || panic!("called `Result::unwrap()` on an `Err` value: {error:?}");
        describe(&catch_panic::<()>(panic).unwrap_err())
    }

    #[test]
    fn a_gpu_without_memory_gets_the_remedy_and_no_trace_by_either_route() {
        for cause in [
            "CUDA out of memory. Tried to allocate 2.00 GiB",
            "CUDA error: out of memory",
            "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        ] {
            assert_eq!(after_panic(cause), (format!("{cause}. {MEMORY_REMEDY}"), 1));
            let blamed = Err::<(), _>(format!("{cause}{TRACE}")).blame("weights").unwrap_err();
            assert_eq!(describe(&blamed), (format!("weights: {cause}. {MEMORY_REMEDY}"), 1));
        }
    }

    #[test]
    fn an_illegal_access_is_a_bug_and_no_lack_of_memory() {
        let (message, _) = after_panic("CUDA error: an illegal memory access was encountered");
        assert!(message.contains("is a bug") && !message.contains("ran out"), "{message}");
    }
}

//! Which libtorch this process runs on, and how it fails.

use std::any::Any;
use std::ffi::{CStr, OsStr, c_void};
use std::mem::{MaybeUninit, transmute};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::Result;

pub(crate) const VERSION: &str = env!("DOCSTRUCT_LIBTORCH_VERSION");

/// Fails if the loader found another libtorch than `tch` is generated for. One whose symbols all
/// resolve can still lay out its structures in another way.
pub(crate) fn check_version() -> Result<()> {
    // `RTLD_DEFAULT` also finds a libtorch that Python has loaded for its modules alone.
    // SAFETY: where the symbol exists, it is a function without arguments that returns a `uint64_t`.
    let version = unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"aoti_torch_abi_version".as_ptr());
        transmute::<*mut c_void, Option<extern "C" fn() -> u64>>(address).map(|get| get())
    };
    let found = version.map_or("an older one".to_owned(), |version| {
        let [major, minor, patch, ..] = version.to_be_bytes();
        format!("{major}.{minor}.{patch}")
    });
    ensure!(
        found == VERSION,
        "docstruct needs libtorch {VERSION}, but `{}` holds {found}; run `pip install \
         torch=={VERSION}`, and take other copies out of LD_LIBRARY_PATH",
        folder()?.display()
    );
    Ok(())
}

/// Where the loader found libtorch. A wheel's binary does not use the copy that it was built with.
pub(crate) fn folder() -> Result<PathBuf> {
    let library = library_defining(c"aoti_torch_device_type_cpu");
    let folder = library.as_deref().and_then(Path::parent);
    Ok(folder.context("the loader does not say where libtorch is")?.canonicalize()?)
}

/// `tch` panics when libtorch fails, with the debug form of its message and C++ stack trace.
pub(crate) fn cause_of_panic(payload: &dyn Any) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    let message = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
    let message = message.split_once("Torch(\"").map_or(message, |(_, inner)| inner);
    message.split("\\n").next().unwrap_or_default().trim_end_matches("\")")
}

fn library_defining(symbol: &CStr) -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` takes any address, and on success fills `info` with the name of a loaded
    // library, which is copied at once.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr());
        (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| {
            OsStr::from_bytes(CStr::from_ptr(info.assume_init().dli_fname).to_bytes()).into()
        })
    }
}

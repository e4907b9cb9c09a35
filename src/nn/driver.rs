//! What NVIDIA's driver says of the machine's GPUs. It answers where libtorch cannot, and makes no
//! CUDA context.

use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::{anyhow, ensure};
use libloading::Library;

use crate::Result;

const ERROR_STUB_LIBRARY: c_int = 34;
const ERROR_NO_DEVICE: c_int = 100;
/// The attributes for the major and the minor number of a compute capability.
const CAPABILITY_ATTRIBUTES: [c_int; 2] = [75, 76];

// SAFETY: the driver's library is made to be loaded by any process.
static LIBRARY: LazyLock<Option<Library>> =
    LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.ok());
static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(Driver::ask);

#[derive(Default)]
pub(super) struct Driver {
    /// The newest CUDA that the driver runs, as 1000 × major + 10 × minor.
    pub cuda_version: i32,
    /// The GPUs that `CUDA_VISIBLE_DEVICES` allows, in CUDA's order.
    pub gpus: Vec<Gpu>,
}

pub(super) struct Gpu {
    pub name: String,
    /// The compute capability, as major and minor number.
    pub capability: [i32; 2],
}

pub(super) fn is_installed() -> bool {
    LIBRARY.is_some()
}

impl Driver {
    /// Fails if the machine has a GPU that no working driver serves.
    pub fn get() -> Result<&'static Self> {
        DRIVER.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    fn ask() -> Result<Self> {
        if env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|list| ["", "-1"].contains(&list.trim())) {
            return Ok(Self::default());
        }
        let Some(library) = &*LIBRARY else {
            ensure!(
                !has_nvidia_card(),
                "this machine has an NVIDIA GPU, but no driver (`libcuda.so.1`); install NVIDIA's \
                 driver, or start the container with `--gpus all`"
            );
            return Ok(Self::default());
        };
        type Status = c_int;
        let check = |status: Status| {
            ensure!(
                status == 0,
                "NVIDIA's driver fails with CUDA error {status}; see whether `nvidia-smi` works, \
                 and restart the machine if the driver was updated"
            );
            Ok(())
        };
        // SAFETY: the signatures are those of `cuda.h`, and each pointer has room for its result.
        unsafe {
            let init = library.get::<unsafe extern "C" fn(u32) -> Status>("cuInit")?;
            match init(0) {
                ERROR_NO_DEVICE | ERROR_STUB_LIBRARY => return Ok(Self::default()),
                status => check(status)?,
            }
            let number = |function: &str| -> Result<c_int> {
                let (call, mut number) =
                    (library.get::<unsafe extern "C" fn(*mut c_int) -> Status>(function)?, 0);
                check(call(&mut number)).map(|()| number)
            };
            let device: unsafe extern "C" fn(*mut c_int, c_int) -> Status =
                *library.get("cuDeviceGet")?;
            let name: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> Status =
                *library.get("cuDeviceGetName")?;
            let attribute: unsafe extern "C" fn(*mut c_int, c_int, c_int) -> Status =
                *library.get("cuDeviceGetAttribute")?;
            let gpu = |index| {
                let (mut handle, mut text, mut capability) = (0, [0; 256], [0; 2]);
                check(device(&mut handle, index))?;
                check(name(text.as_mut_ptr(), text.len() as c_int - 1, handle))?;
                for (value, which) in capability.iter_mut().zip(CAPABILITY_ATTRIBUTES) {
                    check(attribute(value, which, handle))?;
                }
                Ok(Gpu { name: CStr::from_ptr(text.as_ptr()).to_string_lossy().into(), capability })
            };
            Ok(Self {
                cuda_version: number("cuDriverGetVersion")?,
                gpus: (0..number("cuDeviceGetCount")?).map(gpu).collect::<Result<_>>()?,
            })
        }
    }
}

/// Whether a PCI device has NVIDIA's vendor id and the class of a display controller.
fn has_nvidia_card() -> bool {
    fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().any(|device| {
        [("vendor", "0x10de"), ("class", "0x03")].iter().all(|(file, start)| {
            fs::read_to_string(device.path().join(file)).is_ok_and(|text| text.starts_with(start))
        })
    })
}

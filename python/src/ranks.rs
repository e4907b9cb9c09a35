//! The collectives of data-parallel training, which `_distributed.py` does with `torch.distributed`.

use std::ffi::OsString;
use std::rc::Rc;

use anyhow::anyhow;
use docstruct::binding::{self, Collectives, Rank};
use docstruct::tch::Tensor;
use docstruct::{Registry, Result};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::dlpack;

struct Transport {
    group: Py<PyAny>,
    rank: Rank,
}

impl Transport {
    fn with_group<T>(&self, work: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Result<T> {
        Python::attach(|py| {
            work(self.group.bind(py)).map_err(|error| anyhow!("{}", error.value(py)))
        })
    }
}

impl Collectives for Transport {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.with_group(|group| {
            group.call_method1("all_gather", (PyBytes::new(group.py(), bytes),))?.extract()
        })
    }

    fn all_reduce(&self, tensor: &Tensor) -> Result<()> {
        self.with_group(|group| {
            group.call_method1("all_reduce", (dlpack::to_python(group.py(), tensor)?,)).map(drop)
        })
    }
}

/// Runs the command line as one rank of `group`, and returns its exit code.
#[pyfunction]
pub fn main(py: Python, arguments: Vec<OsString>, group: Py<PyAny>) -> PyResult<u8> {
    let number = |name| group.bind(py).getattr(name)?.extract();
    let rank =
        Rank { index: number("rank")?, count: number("size")?, local: number("local_rank")? };
    Ok(py.detach(|| {
        binding::main(arguments, Rc::new(Transport { group, rank }), &Registry::builtin())
    }))
}

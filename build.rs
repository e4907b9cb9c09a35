//! Compiles the C++ shim and kernels, and records where libtorch is, so that binaries start without
//! `LD_LIBRARY_PATH`.

use std::path::Path;
use std::{env, fs};

/// The version that `tch` is generated for.
const LIBTORCH_VERSION: &str = "2.11.0";
/// The Pythons that `torch` has wheels for.
const PYTHONS: [&str; 7] = ["3.14", "3.14t", "3.13", "3.13t", "3.12", "3.11", "3.10"];

fn main() {
    // The shipped recipes and sample are compiled in.
    println!("cargo::rerun-if-changed=recipes");
    println!("cargo::rerun-if-changed=src/nn/shim.cpp");
    println!("cargo::rerun-if-changed=src/nn/cpu/cpp");
    println!("cargo::rustc-env=DOCSTRUCT_LIBTORCH_VERSION={LIBTORCH_VERSION}");

    // `torch-sys` leaves this unset under its `doc-only` feature, where nothing is linked.
    let folder = env::var("DEP_TCH_LIBTORCH_LIB").unwrap_or_default();
    if let Some(found) = version_beside(&folder).filter(|found| found != LIBTORCH_VERSION) {
        println!(
            "cargo::error=`{folder}` holds libtorch {found}, but docstruct needs \
             {LIBTORCH_VERSION}. Run `pip install torch=={LIBTORCH_VERSION}`, and build with \
             LIBTORCH_USE_PYTORCH=1."
        );
    } else if let Some(libtorch) = Path::new(&folder).parent() {
        compile_kernels();
        compile_shim(&env::var_os("LIBTORCH_INCLUDE").map_or(libtorch.to_owned(), Into::into));
    }

    let rpath = if cfg!(feature = "wheel") { torch_from_bin_folder() } else { folder };
    // Link arguments do not reach dependents, so a plugin repeats this with `DEP_DOCSTRUCT_RPATH`.
    println!("cargo::metadata=rpath={rpath}");
    if !rpath.is_empty() {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{rpath}");
    }
}

/// Optimised in every profile, once for each instruction set. The program chooses when it runs.
fn compile_kernels() {
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|name| name != "x86_64") {
        return;
    }
    for (name, sets) in [("AVX2", "avx2 fma"), ("AVX512", "avx512bw avx512dq avx512vl fma")] {
        let mut build = cpp();
        for set in sets.split(' ') {
            build.flag(format!("-m{set}"));
        }
        build
            .flags(["-ffp-contract=fast", "-fno-math-errno", "-fno-strict-aliasing"])
            .opt_level(2)
            .define("KERNELS", format!("DOCSTRUCT_{name}").as_str())
            .file("src/nn/cpu/cpp/kernels.cpp")
            .compile(&format!("docstruct_{name}"));
    }
}

/// With the flags that `torch-sys` uses.
fn compile_shim(libtorch: &Path) {
    let abi = env::var("LIBTORCH_CXX11_ABI").unwrap_or_else(|_| "1".to_owned());
    for (name, source, level) in [("shim", "shim.cpp", 0), ("host", "cpu/cpp/host.cpp", 1)] {
        cpp()
            .opt_level(level)
            .define("_GLIBCXX_USE_CXX11_ABI", abi.as_str())
            .include(libtorch.join("include"))
            .file(format!("src/nn/{source}"))
            .compile(&format!("docstruct_{name}"));
    }
}

fn cpp() -> cc::Build {
    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").warnings(false);
    build
}

/// `torch-sys` does not check the version of a Python package that `LIBTORCH` points at.
fn version_beside(lib_folder: &str) -> Option<String> {
    let header = Path::new(lib_folder).parent()?.join("include/torch/headeronly/version.h");
    let header = fs::read_to_string(header).ok()?;
    let (_, definition) = header.split_once("#define TORCH_VERSION ")?;
    definition.split('"').nth(1).map(str::to_owned)
}

/// pip puts the binary in `bin/`, and one wheel serves every Python. Debian's own Python calls the
/// packages' folder `dist-packages`.
fn torch_from_bin_folder() -> String {
    let folders = PYTHONS.iter().flat_map(|python| {
        ["site", "dist"]
            .map(|kind| format!("$ORIGIN/../lib/python{python}/{kind}-packages/torch/lib"))
    });
    folders.collect::<Vec<_>>().join(":")
}

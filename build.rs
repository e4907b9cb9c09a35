//! Records where libtorch is, so that binaries start without `LD_LIBRARY_PATH`.

fn main() {
    // The shipped recipes and sample are compiled in.
    println!("cargo::rerun-if-changed=recipes");
    // `torch-sys` leaves this unset under its `doc-only` feature, where nothing is linked.
    let folder = std::env::var("DEP_TCH_LIBTORCH_LIB").unwrap_or_default();
    println!("cargo::rustc-env=DOCSTRUCT_LIBTORCH_LIB={folder}");
    if !folder.is_empty() {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
}

//! Tells the binary where libtorch is, so that it starts without `LD_LIBRARY_PATH`.

fn main() {
    let rpath = std::env::var("DEP_DOCSTRUCT_RPATH").expect("docstruct is a direct dependency");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{rpath}");
}

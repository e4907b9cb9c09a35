//! `docstruct` with this crate's components.

fn main() -> docstruct::Result<std::process::ExitCode> {
    let mut registry = docstruct::Registry::builtin();
    docstruct_small_encoder::register(&mut registry)?;
    Ok(docstruct::cli::main(registry))
}

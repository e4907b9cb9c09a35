//! The `docstruct` command with the built-in components.

fn main() -> std::process::ExitCode {
    docstruct::cli::main(docstruct::Registry::builtin())
}

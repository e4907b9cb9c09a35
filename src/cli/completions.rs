use std::path::PathBuf;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Command, print};
use crate::Result;

#[derive(Args)]
pub(super) struct CompletionsArgs {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl CompletionsArgs {
    pub(super) fn execute(self) -> Result<()> {
        // A plugin's binary has a name of its own.
        let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
        let name = program.file_name().map_or("docstruct".into(), |name| name.to_string_lossy());
        if self.shell != Shell::Bash {
            return print(&script(self.shell, &name)?);
        }
        // clap's bash script completes no subcommand's flags if the program's name has a hyphen, so
        // only the `complete` lines get the real name.
        let plain = name.replace('-', "_");
        let script = script(Shell::Bash, &plain)?;
        print(&script.replace(&format!("-o default {plain}\n"), &format!("-o default {name}\n")))
    }
}

/// Generates into memory, since `generate` panics on a closed pipe.
fn script(shell: Shell, name: &str) -> Result<String> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), name, &mut script);
    Ok(String::from_utf8(script)?)
}

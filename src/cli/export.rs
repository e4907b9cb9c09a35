use std::path::PathBuf;

use super::print;
use crate::model::{Form, export};
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct ExportArgs {
    /// The `model` folder of a run
    model: PathBuf,
    /// The folder to write, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write a model that was trained with LoRA as a PEFT adapter, and not merged
    #[arg(long)]
    adapter: bool,
}

impl ExportArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let form = if self.adapter { Form::Adapter } else { Form::Whole };
        print(&export(&self.model, &self.out, form, registry)?.join("\n"))
    }
}

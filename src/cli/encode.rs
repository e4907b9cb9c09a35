use std::path::PathBuf;

use tch::Device;

use super::input::{InputArgs, PreparedInput};
use crate::nn::{Weights, indices, weights};
use crate::support::files::OutputFile;
use crate::support::progress;
use crate::{DeviceChoice, Registry, Result};

#[derive(clap::Args)]
pub(super) struct EncodeArgs {
    #[command(flatten)]
    input: InputArgs,
    /// The safetensors file to write, with `input_ids`, `global_attention`, `hidden` and
    /// `node_spans`
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Where to run: auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

impl EncodeArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let out = OutputFile::new(&self.out, "--out")?;
        let device = self.device.resolve()?;
        let PreparedInput { blueprint, purpose, input, .. } = self.input.prepare(registry)?;
        out.check(blueprint.checkpoint.folder())?;
        out.replace_only("a file of states", |path| {
            Weights::open(path).is_ok_and(|tensors| tensors.contains("node_spans"))
        })?;
        let model = blueprint.build(purpose, device, registry)?;
        blueprint.info.conversion.iter().for_each(progress::note);
        progress::note(&input);
        let spans = input.nodes.iter().flat_map(|span| [span.tokens.start, span.tokens.end]);
        let tensors = [
            ("input_ids", indices(input.ids.iter().copied(), Device::Cpu)),
            ("global_attention", indices(input.global_attention(), Device::Cpu)),
            ("node_spans", indices(spans, Device::Cpu).view([input.nodes.len() as i64, 2])),
            ("hidden", model.encode(&input)),
        ];
        weights::save(&self.out, &tensors.map(|(name, tensor)| (name.to_owned(), tensor)), None)
    }
}

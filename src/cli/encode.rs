use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::input::InputArgs;
use crate::document::Document;
use crate::inference::Documents;
use crate::nn::{Weights, weights};
use crate::support::error::{Blame, bad_input, require};
use crate::support::files::{self, OutputFile};
use crate::support::progress::{Progress, note};
use crate::support::wording::count;
use crate::{DeviceChoice, Registry, Result};

const ENDING: &str = ".safetensors";

#[derive(clap::Args)]
pub(super) struct EncodeArgs {
    #[command(flatten)]
    input: InputArgs,
    /// Documents, or folders of them
    #[arg(value_name = "DOC", required = true)]
    documents: Vec<PathBuf>,
    /// The safetensors file to write; for several documents, a folder that gets a file for each
    #[arg(long, value_name = "FILE|DIR")]
    out: PathBuf,
    /// Where to run: auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

impl EncodeArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let is_single = matches!(&self.documents[..], [only] if !only.is_dir());
        let single = is_single.then(|| OutputFile::new(&self.out, "--out")).transpose()?;
        let (device, reader) = (self.device.resolve()?, self.input.reader(registry)?);
        let (documents, outputs) = match single {
            Some(out) => (vec![Arc::new(registry.formats.read(&self.documents[0])?)], vec![out]),
            None => {
                let documents = Documents::new(&self.documents, &registry.formats)?.all(None)?;
                let outputs = self.files_for(&documents)?;
                (documents, outputs)
            }
        };
        for out in &outputs {
            out.check(reader.blueprint.checkpoint.folder())?;
            out.replace_only("a file of states", |path| {
                Weights::open(path).is_ok_and(|tensors| tensors.contains("node_spans"))
            })?;
        }
        let model = reader.blueprint.build(reader.purpose, device, registry)?;
        reader.blueprint.info.conversion.iter().for_each(note);
        let progress = (!is_single).then(|| Progress::counting("encode", 0, documents.len()));
        for (done, (document, out)) in (1..).zip(documents.iter().zip(&outputs)) {
            let place =
                if is_single { self.documents[0].to_string_lossy() } else { document.id().into() };
            let input = reader.input(document, &place).blame(&place)?;
            if is_single {
                note(&input);
            } else if input.cut.tokens > 0 {
                note(format!("{place}: {input}"));
            }
            let (tensors, nodes) = model.described_states(document, &input);
            weights::save(&out.path, &tensors, Some(nodes.to_string()))?;
            progress.iter().for_each(|progress| progress.update(done, ""));
        }
        if !is_single {
            note(format!("wrote {} to {}", count(outputs.len(), "file"), self.out.display()));
        }
        Ok(())
    }

    /// A file for each document, named by its path below the folder that they all share.
    fn files_for(&self, documents: &[Arc<Document>]) -> Result<Vec<OutputFile>> {
        require!(
            !self.out.is_file() && !files::has_ending(&self.out, &[ENDING]),
            "`--out` takes a folder for several documents, not {}",
            self.out.display()
        );
        let paths: Vec<_> =
            documents.iter().map(|it| Path::new(it.id()).canonicalize()).try_collect()?;
        let mut folders = paths[0].ancestors().skip(1);
        let shared = folders.find(|folder| paths.iter().all(|path| path.starts_with(folder)));
        let shared = shared.ok_or_else(|| bad_input!("the documents share no folder"))?;
        let file = |path: &PathBuf| {
            let mut name = self.out.join(path.strip_prefix(shared)?).into_os_string();
            name.push(ENDING);
            OutputFile::new(name.as_ref(), "--out")
        };
        paths.iter().map(file).collect()
    }
}

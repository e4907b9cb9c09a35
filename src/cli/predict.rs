use std::collections::HashSet;
use std::path::PathBuf;

use super::{print, print_json_line, stdout};
use crate::inference::{self, Page, Questions};
use crate::support::files::{self, OutputFile};
use crate::support::progress::{Progress, note};
use crate::{DeviceChoice, Predictor, Registry, Result};

#[derive(clap::Args)]
pub(super) struct Predict {
    /// The `model` folder of a run
    model: PathBuf,
    #[command(flatten)]
    questions: Questions,
    /// List the N likeliest nodes as evidence, in place of those that the model selects
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Print a line of JSON per question and document
    #[arg(long)]
    json: bool,
    /// Also write a page with each document's outline and its evidence highlighted
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

impl Predict {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let html = self.html.as_ref().map(|path| OutputFile::new(path, "--html")).transpose()?;
        if let Some(html) = &html {
            html.refuse_if("not a page that docstruct wrote", |path| !Page::is_at(path))?;
        }
        let examples = self.questions.examples(&registry.formats)?;
        html.iter().try_for_each(|html| html.check(&self.model))?;
        let mut predictor = Predictor::open(&self.model, self.device, registry)?;
        if let Some(count) = self.top {
            predictor = predictor.with_top_evidence(count as usize);
        }
        let (progress, mut page) =
            (Progress::counting("predict", 0, examples.len()), Page::default());
        let mut warned = HashSet::new();
        for (done, example) in (1..).zip(&examples) {
            let (record, unread) =
                predictor.answer(example).map_err(|error| error.context(example.id.clone()))?;
            // Once for each document, however many questions it is asked.
            if record.unknown.unknown_characters > 0 && warned.insert(record.document.clone()) {
                record.unknown.warn(&record.document);
            }
            if self.json {
                inference::unread(&record, &example.document)
                    .inspect(|text| note(format!("{}: not read: {text}", example.id)));
                progress.suspend(|| print_json_line(&record))?;
            } else {
                let gap = if done == 1 { "" } else { "\n" };
                progress.suspend(|| {
                    print(&format!("{gap}{}", inference::text(&record, &example.document)))
                })?;
            }
            if html.is_some() {
                page.add(&example.document, record, unread);
            } else if stdout::is_closed() {
                // Further answers would go nowhere.
                break;
            }
            progress.update(done, "");
        }
        html.iter().try_for_each(|html| files::write_text(&html.path, &page.render()?))
    }
}

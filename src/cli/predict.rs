use std::path::PathBuf;

use anyhow::Context;

use super::{print, print_json_line, stdout};
use crate::inference::{self, Page, QuestionArgs};
use crate::support::files;
use crate::support::progress::{Progress, note};
use crate::{DeviceChoice, Overrides, Predictor, Registry, Result};

#[derive(clap::Args)]
pub(super) struct PredictArgs {
    /// The `model` folder of a run, or a recipe that needs no training
    model: PathBuf,
    #[command(flatten)]
    questions: QuestionArgs,
    /// List the N likeliest nodes as evidence, instead of those that the model selects
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Show how far the prediction moves when each of the likeliest nodes is left out
    #[arg(long)]
    explain: bool,
    /// Print a line of JSON per question and document
    #[arg(long)]
    json: bool,
    /// Also write an HTML page with each document's outline and its evidence highlighted
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Where to run: auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// The recipe's task [default: its first that needs no training]
    #[arg(long)]
    task: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl PredictArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let html = self.html.as_deref().map(Page::output).transpose()?;
        let examples = self.questions.examples(&registry.formats)?;
        html.iter().try_for_each(|html| html.check(&self.model))?;
        let (model, task) = (&self.model, self.task.as_deref());
        let mut predictor =
            Predictor::open_with(model, &self.overrides, task, self.device, registry)?;
        if let Some(count) = self.top {
            predictor = predictor.with_top_evidence(count as usize);
        }
        let (progress, mut page) =
            (Progress::counting("predict", 0, examples.len()), Page::default());
        for (done, example) in (1..).zip(&examples) {
            let document = &example.document;
            let (mut record, unread) =
                predictor.predict_example(example).with_context(|| example.id.clone())?;
            predictor.warn_of_unknown_text(document, &record);
            if self.explain {
                let nodes = self.top.map(|count| count as usize);
                record.explanation = predictor.explain(example, &record, nodes)?;
            }
            if self.json {
                if let Some(text) = inference::describe_unread(&record, document) {
                    note(format!("{}: not read: {text}", example.id));
                }
                print_json_line(&record)?;
            } else {
                let gap = if done == 1 { "" } else { "\n" };
                print(&format!("{gap}{}", inference::describe(&record, document)))?;
            }
            if html.is_some() {
                page.add(document, record, unread);
            } else if stdout::is_closed() {
                // Further answers would go nowhere.
                break;
            }
            progress.update(done, "");
        }
        html.iter().try_for_each(|html| files::write_text(&html.path, &page.render()?))
    }
}

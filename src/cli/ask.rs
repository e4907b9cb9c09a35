use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::Context;

use super::{print, print_json_line, stdout};
use crate::inference::{self, Page};
use crate::support::error::require;
use crate::support::files;
use crate::support::progress::{Progress, note};
use crate::{BadInput, DeviceChoice, Library, Overrides, Record, Registry, Result};

#[derive(clap::Args)]
pub(super) struct AskArgs {
    /// Documents, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// A question; repeat it for several. With none, a terminal prompts for them
    #[arg(long = "question", short, value_name = "Q")]
    questions: Vec<String>,
    /// A file of questions: text with one per line, `.csv` or `.tsv` with a `question` column, or `.jsonl`
    #[arg(long = "questions", value_name = "FILE")]
    file: Option<PathBuf>,
    /// The `model` folder of a run, or a recipe that needs no training
    #[arg(long, value_name = "RECIPE|MODEL", default_value = Library::RECIPE)]
    with: PathBuf,
    /// How many passages to cite
    #[arg(long, value_name = "N", default_value_t = Library::TOP as u32, value_parser = clap::value_parser!(u32).range(1..=1000))]
    top: u32,
    /// Print a line of JSON per question
    #[arg(long)]
    json: bool,
    /// Also write an HTML page with each cited document and its evidence highlighted
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Where to run: auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    #[command(flatten)]
    overrides: Overrides,
}

fn asked(number: usize, question: &str) -> Record {
    Record { id: number.to_string(), question: Some(question.to_owned()), ..Record::default() }
}

impl AskArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let html = self.html.as_deref().map(Page::output).transpose()?;
        let mut questions: Vec<_> =
            (1..).zip(&self.questions).map(|(id, it)| asked(id, it)).collect();
        require!(self.questions.iter().all(|it| !it.trim().is_empty()), "a `--question` is empty");
        if let Some(file) = &self.file {
            questions.extend(inference::read_plain_questions(file)?);
        }
        require!(
            !questions.is_empty() || io::stdin().is_terminal(),
            "give `--question` or `--questions`; only a terminal is prompted for questions"
        );
        let library = Library::read_without(&self.paths, self.file.as_deref(), registry)?;
        let library = library.answering_with(&self.with, &self.overrides, self.device, registry)?;
        let mut page = Page::default();
        let save = |page: &Page| {
            html.iter().try_for_each(|it| files::write_text(&it.path, &page.render()?))
        };

        if questions.is_empty() {
            note("Ask a question, or press Ctrl-D to end.");
            for number in 1.. {
                eprint!("\n? ");
                let Some(line) = io::stdin().lines().next().transpose()? else { break };
                match self.answer(&library, asked(number, &line), "") {
                    Ok(record) => page.add_cited(library.documents(), &record),
                    Err(error) if error.is::<BadInput>() => {
                        note(error);
                        continue;
                    }
                    Err(error) => return Err(error),
                }
                save(&page)?;
            }
            return Ok(());
        }
        let total = questions.len();
        let progress = (total > 1).then(|| Progress::counting("ask", 0, total));
        for (done, question) in (1..).zip(questions) {
            let (gap, text) = (if done == 1 { "" } else { "\n" }, question.question.as_deref());
            let heading = text.filter(|_| total > 1).map(|text| format!("{gap}? {text}\n"));
            let place = format!("question {}", question.id);
            let record =
                self.answer(&library, question, &heading.unwrap_or_default()).context(place)?;
            if html.is_some() {
                page.add_cited(library.documents(), &record);
            } else if stdout::is_closed() {
                break;
            }
            progress.iter().for_each(|progress| progress.update(done, ""));
        }
        save(&page)
    }

    /// Prints the answer, as text after `heading` or as JSON.
    fn answer(&self, library: &Library, asked: Record, heading: &str) -> Result<Record> {
        let record =
            library.ask(asked.question.as_deref().unwrap_or_default(), self.top as usize)?;
        let record = Record { id: asked.id, meta: asked.meta, ..record };
        // T5 cannot spell every brace, but a language that it does not know makes answers worthless.
        if record.unknown.unknown_characters * 10 > record.unknown.characters {
            record.unknown.warn(format_args!("question {}", record.id));
        }
        match self.json {
            true => print_json_line(&record)?,
            false => print(&format!("{heading}{}", inference::describe_answer(&record)))?,
        }
        Ok(record)
    }
}

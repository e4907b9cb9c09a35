use std::path::PathBuf;

use super::{print, print_json};
use crate::experiment::report::{Case, CompareOptions};
use crate::inference::{Page, Preface};
use crate::support::files;
use crate::{Registry, Result};

/// Each example brings its whole document, so a page has at most so many for each side.
const CASES_ON_PAGE: usize = 25;

#[derive(clap::Args)]
pub(super) struct CompareArgs {
    #[command(flatten)]
    options: CompareOptions,
    /// Print JSON, with every slice and every example that only one side gets right
    #[arg(long)]
    json: bool,
    /// Also write an HTML page that shows those examples in their documents
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl CompareArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let html = self.html.as_deref().map(Page::output).transpose()?;
        let comparison = self.options.compare(registry)?;
        if let Some(html) = html {
            let (examples, mut page) = (comparison.examples(registry)?, Page::default());
            for Case { index, heading, records } in comparison.cases(CASES_ON_PAGE, Some(&examples))
            {
                page.add_comparison(heading, &examples[index].document, records);
            }
            let mut remarks = comparison.remarks();
            remarks.push(format!(
                "Below are the clearest of them, up to {CASES_ON_PAGE} for each side, with the predictions of its first seed."
            ));
            page.preface =
                Some(Preface { title: comparison.title(), table: comparison.table(), remarks });
            files::write_text(&html.path, &page.render()?)?;
        }
        if self.json { print_json(&comparison) } else { print(&comparison.to_text()) }
    }
}

//! What `predict` is asked: every question about every document.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use crate::Result;
use crate::component::Catalog;
use crate::dataset::jsonl::{Library, Line};
use crate::dataset::{DataFiles, Example, Location};
use crate::document::{Document, Format};
use crate::support::error::{Blame, require};
use crate::support::progress::note;
use crate::support::wording::count;
use crate::support::{files, limits, table};

#[derive(clap::Args)]
pub(crate) struct Questions {
    /// Documents, or folders of them
    #[arg(value_name = "DOC", required_unless_present = "file")]
    documents: Vec<PathBuf>,
    /// A question for every document; repeat it for several
    #[arg(long = "question", value_name = "Q")]
    questions: Vec<String>,
    /// More questions: one per line, a `question` column in `.csv` or `.tsv`, or `.jsonl` lines.
    /// Rows and lines may name their own `document`
    #[arg(long = "questions", value_name = "FILE")]
    file: Option<PathBuf>,
}

struct Asked {
    id: Option<String>,
    question: Option<String>,
    /// Without one, it is about every document.
    document: Option<Arc<Document>>,
}

impl Asked {
    fn of_all(question: Option<&str>) -> Self {
        Self { id: None, question: question.map(|text| text.trim().to_owned()), document: None }
    }
}

impl Questions {
    /// Reads everything, so that a bad file is found before the model is loaded.
    pub fn examples(&self, formats: &Catalog<dyn Format>) -> Result<Vec<Example>> {
        let mut library = Library::new(formats);
        let paths: Vec<_> =
            self.documents.iter().map(|path| files_at(path, formats)).flatten_ok().try_collect()?;
        let documents: Vec<_> =
            paths.iter().map(|path| library.open(path, &path.to_string_lossy())).try_collect()?;
        let mut asked = self.questions.iter().map(|text| Asked::of_all(Some(text))).collect_vec();
        if let Some(path) = &self.file {
            let read = read(path, &mut library)?;
            require!(!read.is_empty(), "{} has no questions", path.display());
            asked.extend(read);
        } else if asked.is_empty() {
            asked.push(Asked::of_all(None));
        }
        let (own, general): (Vec<_>, Vec<_>) =
            asked.into_iter().partition(|asked| asked.document.is_some());
        require!(
            general.is_empty() || !documents.is_empty(),
            "name a document for the questions that have none of their own"
        );
        require!(
            documents.is_empty() || !general.is_empty(),
            "every question names its own document, so give no others"
        );
        let mut examples = Vec::new();
        for document in documents.iter().unique_by(|document| Arc::as_ptr(document)) {
            for (number, asked) in (1..).zip(&general) {
                let id = format!(
                    "{}#{}",
                    document.id(),
                    asked.id.clone().unwrap_or(u32::to_string(&number))
                );
                examples.push(Example::new(
                    id,
                    document.clone(),
                    asked.question.clone(),
                    Vec::new(),
                ));
            }
        }
        let example = |asked: Asked| {
            Some(Example::new(asked.id?, asked.document?, asked.question, Vec::new()))
        };
        examples.extend(own.into_iter().filter_map(example));
        Ok(examples)
    }
}

/// A file itself, or a folder's files in known formats.
fn files_at(path: &Path, formats: &Catalog<dyn Format>) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let files = DataFiles::gather(&[Location(path.display().to_string())])?;
    let (known, others): (Vec<_>, Vec<_>) =
        files.all().into_iter().partition(|path| formats.can_read(path));
    require!(!known.is_empty(), "{files} has no documents in a known format");
    if let Some(first) = others.first() {
        note(format!(
            "left out {} in no known format, such as {}",
            count(others.len(), "file"),
            first.display()
        ));
    }
    Ok(known.into_iter().map(Path::to_owned).collect())
}

fn read(path: &Path, library: &mut Library) -> Result<Vec<Asked>> {
    if files::has_ending(path, &[&files::JSON_LINES_ENDINGS[..], &files::JSON_ENDINGS].concat()) {
        Line::read_all(path, |line| {
            Ok(Asked {
                document: library.document_of(&line, path)?,
                id: Some(line.id),
                question: line.question,
            })
        })
    } else if files::has_ending(path, &[".csv", ".tsv", ".csv.gz", ".tsv.gz"]) {
        let asked = |(number, row): (usize, table::Row<2>)| {
            let read = |[question, document]: [table::Cell; 2]| {
                let document = (!document.text.is_empty())
                    .then(|| library.beside(path, &document.text))
                    .transpose()?;
                Ok(Asked {
                    id: Some(format!("row-{number}")),
                    question: Some(question.filled()?),
                    document,
                })
            };
            row.cells.and_then(read).blame(row.place)
        };
        (1..)
            .zip(table::read_with_optional(path, ["question", "document"], &["document"])?)
            .map(asked)
            .collect()
    } else {
        let text = files::read_list(path, limits::FILE_BYTES)?;
        Ok(files::filled_lines(&text).map(|(_, line)| Asked::of_all(Some(line))).collect())
    }
}

//! The input of `predict`: every question about every document.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, Value};

use super::documents::Documents;
use crate::Result;
use crate::component::Catalog;
use crate::data::dataset::Example;
use crate::data::dataset::jsonl::Line;
use crate::document::{Document, Format};
use crate::support::error::{Blame, require};
use crate::support::{files, limits, table};
use crate::task::Record;

#[derive(clap::Args)]
pub(crate) struct QuestionArgs {
    /// Documents, or folders of them
    #[arg(value_name = "DOC", required_unless_present = "file")]
    documents: Vec<PathBuf>,
    /// A question for every document; repeat it for several
    #[arg(long = "question", value_name = "Q")]
    questions: Vec<String>,
    /// A file of questions: text with one per line, `.csv` or `.tsv` with a `question` column, or
    /// `.jsonl`. A row or JSON line may name its own `document`
    #[arg(long = "questions", value_name = "FILE")]
    file: Option<PathBuf>,
}

struct Query {
    id: Option<String>,
    question: Option<String>,
    /// `None` asks the question of every document.
    document: Option<Arc<Document>>,
    meta: Map<String, Value>,
}

impl Query {
    fn for_every_document(question: Option<&str>) -> Self {
        let question = question.map(|text| text.trim().to_owned());
        Self { id: None, question, document: None, meta: Map::new() }
    }
}

impl QuestionArgs {
    /// Reads everything, so that a bad file is found before the model is loaded.
    pub fn examples(&self, formats: &Catalog<dyn Format>) -> Result<Vec<Example>> {
        let mut named = Documents::new(&self.documents, formats)?;
        let mut queries =
            self.questions.iter().map(|text| Query::for_every_document(Some(text))).collect_vec();
        if let Some(path) = &self.file {
            queries.extend(read(path, Some(&mut named))?);
        } else if queries.is_empty() {
            queries.push(Query::for_every_document(None));
        }
        let (own, general): (Vec<_>, Vec<_>) =
            queries.into_iter().partition(|query| query.document.is_some());
        require!(
            general.is_empty() || !self.documents.is_empty(),
            "name a document for the questions that have none of their own"
        );
        // If every question names its document, a folder is only a place to look for those
        // documents.
        let documents = if general.is_empty() {
            named.named_files()?
        } else {
            named.all(self.file.as_deref())?
        };
        let used: HashSet<_> =
            own.iter().flat_map(|query| &query.document).map(Arc::as_ptr).collect();
        require!(
            !general.is_empty() || documents.iter().all(|it| used.contains(&Arc::as_ptr(it))),
            "every question names its own document, so give no others"
        );
        let mut examples = Vec::new();
        for document in &documents {
            for (number, query) in (1..).zip(&general) {
                let name = query.id.clone().unwrap_or(u32::to_string(&number));
                let (id, question) = (format!("{}#{name}", document.id()), query.question.clone());
                let example = Example::new(id, document.clone(), question, Vec::new());
                examples.push(Example { meta: query.meta.clone(), ..example });
            }
        }
        let example = |query: Query| {
            let example = Example::new(query.id?, query.document?, query.question, Vec::new());
            Some(Example { meta: query.meta, ..example })
        };
        examples.extend(own.into_iter().filter_map(example));
        Ok(examples)
    }
}

/// Each question of a file as a record with its id and metadata. Documents that it names are not read.
pub(crate) fn read_plain_questions(path: &Path) -> Result<Vec<Record>> {
    let record = |(number, Query { id, question, meta, .. }): (usize, Query)| {
        let id = id.unwrap_or(number.to_string());
        require!(question.is_some(), "{}: `{id}` has no `question`", path.display());
        Ok(Record { id, question, meta: (!meta.is_empty()).then_some(meta), ..Record::default() })
    };
    (1..).zip(read(path, None)?).map(record).collect()
}

fn read(path: &Path, documents: Option<&mut Documents>) -> Result<Vec<Query>> {
    let queries = read_all(path, documents)?;
    require!(!queries.is_empty(), "{} has no questions", path.display());
    Ok(queries)
}

fn read_all(path: &Path, mut documents: Option<&mut Documents>) -> Result<Vec<Query>> {
    let endings = [&files::JSON_LINES_ENDINGS[..], &files::JSON_ENDINGS, &[".parquet"]].concat();
    if files::has_ending(path, &endings) {
        Line::read_all(path, &[], |line| {
            Ok(Query {
                document: documents
                    .as_mut()
                    .map_or(Ok(None), |all| all.document_of(&line, path))?,
                id: Some(line.id),
                question: line.question,
                meta: line.meta,
            })
        })
    } else if files::has_ending(path, &table::ENDINGS) {
        let query = |(number, row): (usize, table::Row<2>)| {
            let read = |[question, document]: [table::Cell; 2]| {
                let named = documents.as_mut().filter(|_| !document.text.is_empty());
                let document = named.map(|all| all.find(path, &document.text)).transpose()?;
                Ok(Query {
                    id: Some(format!("row-{number}")),
                    question: Some(question.filled()?),
                    document,
                    meta: Map::new(),
                })
            };
            row.cells.and_then(read).blame(row.place)
        };
        (1..)
            .zip(table::read_with_optional(path, ["question", "document"], &["document"])?)
            .map(query)
            .collect()
    } else {
        let text = files::read_list(path, limits::FILE_BYTES)?;
        Ok(files::filled_lines(&text)
            .map(|(_, line)| Query::for_every_document(Some(line)))
            .collect())
    }
}

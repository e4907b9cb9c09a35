//! Users' own examples, one per line.

mod document_cache;
mod fields;
mod line;
mod parquet;
mod printed;
mod quotes;
mod record;
mod rows;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use document_cache::DocumentCache;
pub(crate) use line::Line;

use super::split_files::{SplitFiles, TABLE_ENDINGS};
use super::{Data, DataFiles, Dataset, Example};
use crate::Result;
use crate::component::Catalog;
use crate::document::Format;
use crate::support::error::{bad_input, require};
use crate::support::files;
use crate::support::wording::count;
use quotes::QuoteIndex;

/// Your own examples, in `train.jsonl`, `dev.jsonl` and `test.jsonl`, or in one file that `resplit`
/// divides. CSV and Parquet files are read too. A line has `document` or `text`, a `question`, and
/// any of `answers`, `conditions`, `label`, `node_labels`, `summary`, `value` and `evidence`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Jsonl {}

impl Dataset for Jsonl {
    fn provides(&self) -> &[&str] {
        &["answers", "label", "labels", "node_labels", "summary", "value", "evidence"]
    }

    fn load(&self, files: &DataFiles, formats: &Catalog<dyn Format>) -> Result<Data> {
        self.load_for(&[], files, formats)
    }

    fn load_for(
        &self,
        needs: &[&str],
        files: &DataFiles,
        formats: &Catalog<dyn Format>,
    ) -> Result<Data> {
        let (mut data, mut documents) = (Data::default(), DocumentCache::new(formats));
        let mut indexes = HashMap::new();
        let splits = SplitFiles::find(files)?;
        require!(
            !splits.files.is_empty(),
            "{files}: expected `train.jsonl`, `dev.jsonl` and `test.jsonl`, or one `.jsonl` file, or the same as CSV or Parquet; folders within it are not searched{}",
            splits.notes.iter().flat_map(|note| ["\n", note]).collect::<String>()
        );
        data.notes = splits.notes;
        // For each annotation key: how many lines leave it blank, and the id of the first such line.
        let mut blanks = IndexMap::new();
        for (split, path) in &splits.files {
            let examples = Line::read_all(path, needs, |line| {
                let document = documents.document_of(&line, path)?;
                let document =
                    document.ok_or_else(|| bad_input!("neither `document`, a path, nor `text`"))?;
                let index = indexes
                    .entry(Arc::as_ptr(&document))
                    .or_insert_with(|| QuoteIndex::new(document.clone()));
                let references = line.reference(index)?.into_iter().collect();
                for &part in &line.blank {
                    blanks.entry(part).or_insert_with(|| (0, line.id.clone())).0 += 1;
                }
                let example = Example::new(line.id, document, line.question, references);
                Ok(Example { meta: line.meta, ..example })
            })?;
            require!(!examples.is_empty(), "{} has no examples", path.display());
            data.splits.entry(*split).or_default().extend(examples);
        }
        for (part, (number, first)) in blanks {
            let may_be_empty = ["answers", "labels", "evidence"].contains(&part);
            let hint = if may_be_empty { "; write `[]` where the document has none" } else { "" };
            data.count(&format!("blank_{part}"), number);
            data.notes.push(format!(
                "`{part}` is null or blank, and so neither trained nor scored, in {}, such as {first}{hint}",
                count(number, "line")
            ));
        }
        Ok(data)
    }
}

/// Whether `files` are a user's own examples, and not a published data set in its own layout.
pub(crate) fn holds_examples(files: &DataFiles) -> Result<bool> {
    let is_own = |path: &Path| {
        if files::has_ending(path, &TABLE_ENDINGS) {
            return true;
        }
        // A broken JSON Lines file counts as examples, whose reader then names the fault.
        let (mut is_own, mut is_first) =
            (files::has_ending(path, &files::JSON_LINES_ENDINGS), true);
        let look = |_, text: &str| {
            if std::mem::take(&mut is_first) {
                let record = record::parse(text)?;
                let is_published =
                    ["nodes", "full_text"].iter().any(|&key| record.contains_key(key));
                is_own = record::is_example(&record) || (is_own && !is_published);
            }
            Ok(())
        };
        files::read_json_records(path, look).ok();
        is_own
    };
    Ok(SplitFiles::find(files)?.files.first().is_some_and(|(_, path)| is_own(path)))
}

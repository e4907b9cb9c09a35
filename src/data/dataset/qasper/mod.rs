//! QASPER (Dasigi et al., 2021): questions about NLP papers, with answers and evidence.

mod hub;
mod paper;
mod questions;

use std::path::Path;

use anyhow::Context;
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use questions::{AnswerKind, FIGURE_MARK, GOLD_DETAIL, Gold};

use super::split_files::SplitFiles;
use super::{Data, DataFiles, Dataset, Example};
use crate::Result;
use crate::component::Catalog;
use crate::document::Format;
use crate::document::formats::itg::ItgFile;
use crate::support::error::{Blame, require};
use crate::support::files;
use paper::Paper;
use questions::{EVIDENCE_COUNT, UNMATCHED_COUNT};

/// QASPER v0.3, as `qasper-<split>-v0.3.json`, converted to ITG as `deep-<split>.jsonl`, or
/// exported from the hub as `<split>.jsonl`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Qasper {}

impl Dataset for Qasper {
    fn is_benchmark(&self) -> bool {
        true
    }

    fn provides(&self) -> &[&str] {
        &["answers", "evidence", GOLD_DETAIL]
    }

    fn load(&self, files: &DataFiles, _: &Catalog<dyn Format>) -> Result<Data> {
        let mut data = Data::default();
        let names =
            |split| vec![format!("qasper-{split}-v0.3.json"), format!("deep-{split}.jsonl")];
        for (split, path) in files.find_splits(names)? {
            let examples = read_file(path, &mut data)?;
            data.splits.insert(split, examples);
        }
        if data.splits.is_empty() {
            let exported = SplitFiles::find(files)?;
            data.notes = exported.notes;
            for (split, path) in exported.files {
                let examples = read_records(&path, &mut data)?;
                data.splits.entry(split).or_default().extend(examples);
            }
        }
        require!(
            !data.splits.is_empty(),
            "{files}: no QASPER files; expected `qasper-train-v0.3.json`, `deep-train.jsonl` or the hub's rows in `train.jsonl`, and likewise for dev and test"
        );
        let [all, unmatched] =
            [EVIDENCE_COUNT, UNMATCHED_COUNT].map(|name| data.counts.get(name).unwrap_or(&0));
        data.notes.push(format!("{unmatched} of {all} evidence strings match no node"));
        Ok(data)
    }
}

/// Reads one split in any form, and counts its evidence in `data`.
pub(crate) fn read_file(path: &Path, data: &mut Data) -> Result<Vec<Example>> {
    if files::has_ending(path, &files::JSON_LINES_ENDINGS) {
        return read_records(path, data);
    }
    let papers: IndexMap<String, Paper> = files::read_json(path)?;
    let convert = |(id, paper): (String, Paper)| {
        let examples = questions::examples(paper.document(&id)?, paper.qas, data);
        examples.blame(format_args!("{}: paper {id}", path.display()))
    };
    papers.into_iter().map(convert).flatten_ok().collect()
}

/// Reads a file whose records are ITG documents or the hub's rows.
fn read_records(path: &Path, data: &mut Data) -> Result<Vec<Example>> {
    let by_paper = files::read_json_lines(path, |record: Value| {
        if record.get("nodes").is_none() {
            let (id, paper) = hub::paper(record)?;
            return questions::examples(paper.document(&id)?, paper.qas, data);
        }
        let document = ItgFile::deserialize(record)?.into_document()?;
        let questions =
            Vec::deserialize(document.meta("qas").context("the document has no `meta.qas`")?)?;
        questions::examples(document, questions, data)
    })?;
    Ok(by_paper.into_iter().flatten().collect())
}

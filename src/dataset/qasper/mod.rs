//! QASPER (Dasigi et al., 2021): questions about NLP papers, with answers and evidence.

mod paper;
mod questions;

use std::path::Path;

use anyhow::Context;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use questions::{AnswerKind, FIGURE_MARK, GOLD_DETAIL, Gold};

use super::{Data, DataFiles, Dataset, Example, Split};
use crate::Result;
use crate::component::Catalog;
use crate::document::Format;
use crate::document::formats::itg::ItgFile;
use crate::support::error::{Blame, require};
use crate::support::files;
use paper::Paper;
use questions::{EVIDENCE_COUNT, UNMATCHED_COUNT};

/// QASPER v0.3, as `qasper-<split>-v0.3.json` or converted to ITG as `deep-<split>.jsonl`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Qasper {}

impl Dataset for Qasper {
    fn provides(&self) -> &[&str] {
        &["answers", "evidence", GOLD_DETAIL]
    }

    fn load(&self, files: &DataFiles, _: &Catalog<dyn Format>) -> Result<Data> {
        let mut data = Data::default();
        for split in Split::ALL {
            let official = files.find(&format!("qasper-{split}-v0.3.json"))?;
            if let Some(path) = official.or(files.find(&format!("deep-{split}.jsonl"))?) {
                let examples = read_file(path, &mut data)?;
                data.splits.insert(split, examples);
            }
        }
        require!(
            !data.splits.is_empty(),
            "{files}: no QASPER files; expected `qasper-train-v0.3.json` or `deep-train.jsonl`, and likewise for dev and test"
        );
        let [all, unmatched] =
            [EVIDENCE_COUNT, UNMATCHED_COUNT].map(|name| data.counts.get(name).unwrap_or(&0));
        data.notes.push(format!("{unmatched} of {all} evidence strings match no node"));
        Ok(data)
    }
}

/// Reads one split in either form, and counts its evidence in `data`.
pub(crate) fn read_file(path: &Path, data: &mut Data) -> Result<Vec<Example>> {
    let by_paper = if files::has_ending(path, &[".jsonl"]) {
        files::read_json_lines(path, |file: ItgFile| {
            let document = file.into_document()?;
            let questions =
                Vec::deserialize(document.meta("qas").context("the document has no `meta.qas`")?)?;
            questions::examples(document, questions, data)
        })?
    } else {
        let papers: IndexMap<String, Paper> = files::read_json(path)?;
        let convert = |(id, paper): (String, Paper)| {
            let examples = questions::examples(paper.document(&id)?, paper.qas, data);
            examples.blame(format_args!("{}: paper {id}", path.display()))
        };
        papers.into_iter().map(convert).collect::<Result<_>>()?
    };
    Ok(by_paper.into_iter().flatten().collect())
}

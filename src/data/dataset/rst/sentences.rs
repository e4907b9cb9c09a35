//! Which elementary discourse units (EDUs) make up each sentence.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::Context;
use itertools::Itertools;

use crate::Result;
use crate::data::dataset::DataFiles;
use crate::support::error::{Blame, bad_input, require};
use crate::support::{files, limits, table};

const TABLE_FILE: &str = "sentences.tsv";

pub(super) struct Sentences<'a> {
    files: &'a DataFiles,
    listed: HashMap<String, Vec<Range<usize>>>,
}

impl<'a> Sentences<'a> {
    pub fn open(files: &'a DataFiles) -> Result<Self> {
        let rows = files
            .find(TABLE_FILE)?
            .map(|path| table::read(path, ["document", "first_edu", "last_edu"]));
        let mut listed: HashMap<_, Vec<_>> = HashMap::new();
        for row in rows.transpose()?.into_iter().flatten() {
            let read = |[document, first, last]: [table::Cell; 3]| {
                let number = |cell: table::Cell| {
                    cell.without_point().read("a number from 1", |text| {
                        text.parse().ok().filter(|&edu: &usize| edu > 0)
                    })
                };
                Ok((document.filled()?, number(first)? - 1..number(last)?))
            };
            let (document, units) = row.cells.and_then(read).blame(row.place)?;
            listed.entry(document).or_default().push(units);
        }
        Ok(Self { files, listed })
    }

    /// Ranges that cover all of a document's `units`, in order.
    pub fn of(&self, document: &str, units: usize) -> Result<Vec<Range<usize>>> {
        let files = self.files;
        let mut sentences = match (
            self.listed.get(document),
            files.find(&format!("{document}.rsd"))?,
        ) {
            (Some(listed), _) => listed.clone(),
            (None, Some(path)) => from_dependencies(path)?,
            (None, None) => {
                return Err(bad_input!(
                    "{files}: the sentences of `{document}` are in neither `{TABLE_FILE}` nor `{document}.rsd`"
                ));
            }
        };
        sentences.sort_by_key(|sentence| sentence.start);
        let covered = sentences.iter().try_fold(0, |end, sentence| {
            (sentence.start == end && !sentence.is_empty()).then_some(sentence.end)
        });
        require!(
            covered == Some(units),
            "{files}: the sentences of `{document}` do not cover its {units} EDUs once each"
        );
        Ok(sentences)
    }
}

/// GUM's `.rsd` has a line per EDU, with `sid=<sentence>` among the features in its sixth column.
fn from_dependencies(path: &Path) -> Result<Vec<Range<usize>>> {
    let text = files::read_list(path, limits::FILE_BYTES)?;
    let ids = files::filled_lines(&text).map(|(number, line)| {
        let features = line.split('\t').nth(5).unwrap_or_default();
        let id = features.split('|').find_map(|feature| feature.strip_prefix("sid="));
        id.context("no `sid` feature").blame(format_args!("{}:{number}", path.display()))
    });
    let lengths = ids.collect::<Result<Vec<_>>>()?.into_iter().dedup_with_count();
    Ok(lengths
        .scan(0, |end, (length, _)| Some(std::mem::replace(end, *end + length)..*end))
        .collect())
}

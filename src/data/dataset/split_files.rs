//! Which file of records is which split, by the names that people and the hub give them.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::regex;

use super::{DataFiles, Split};
use crate::Result;
use crate::support::error::require;
use crate::support::files::{JSON_ENDINGS, JSON_LINES_ENDINGS, has_ending};

/// The extensions of tables of examples, which are read only where no JSON has the split.
pub(crate) const TABLE_ENDINGS: [&str; 5] = [".parquet", ".csv", ".tsv", ".csv.gz", ".tsv.gz"];
/// The extensions of files that may well hold a split, but that cannot be read.
const OTHER_ENDINGS: [&str; 8] = [".xlsx", ".arrow", ".pkl", ".gz", ".zst", ".bz2", ".xz", ".zip"];

pub(super) struct SplitFiles {
    /// Sorted by split. A split has several files only if they are its shards.
    pub files: Vec<(Split, PathBuf)>,
    /// A line for each file that is not read, although it may be meant as a split that is missing.
    pub notes: Vec<String>,
}

impl SplitFiles {
    /// Looks only at the top of each location. A lone file with another name is for training.
    pub fn find(data: &DataFiles) -> Result<Self> {
        let may_be_lone = |path: &Path| {
            has_ending(path, &JSON_LINES_ENDINGS)
                || (data.is_named(path)
                    && (has_ending(path, &JSON_ENDINGS) || has_ending(path, &TABLE_ENDINGS)))
        };
        let top = data.top(|path| Name::of(path).is_some() || may_be_lone(path));
        let mut files = Vec::new();
        for split in Split::ALL {
            let named = top.iter().filter_map(|path| Some((Name::of(path)?, path)));
            let best =
                named.filter(|(name, _)| name.split == split).min_set_by_key(|(name, _)| name.rank);
            let paths = || best.iter().map(|(_, path)| path.display()).join(" and ");
            match best.iter().map(|(name, _)| name.shards).max().flatten() {
                Some(shards) => require!(
                    best.len() == shards,
                    "{data}: the {split} split has {shards} shards, but its files are {}",
                    paths()
                ),
                None => require!(best.len() <= 1, "{data}: both {} are the {split} split", paths()),
            }
            files.extend(best.into_iter().map(|(_, path)| (split, path.clone())));
        }
        let is_table = |path: &Path| has_ending(path, &TABLE_ENDINGS);
        let mut json = top.iter().filter(|path| has_ending(path, &JSON_LINES_ENDINGS));
        // A lone file of JSON lines is the data, whatever tables it was made from lie beside it.
        if let (Some(only), None) = (json.next(), json.next())
            && Name::of(only).is_none()
            && files.iter().all(|(_, path)| is_table(path))
        {
            files = vec![(Split::Train, only.clone())];
        }
        if files.is_empty() {
            let lone = top.iter().filter(|path| may_be_lone(path)).exactly_one().ok();
            files.extend(lone.map(|path| (Split::Train, path.clone())));
        }
        let unread = top.iter().filter(|path| files.iter().all(|(_, read)| read != *path));
        let notes = unread.filter_map(|path| {
            let split = hinted_split(path).filter(|&split| files.iter().all(|file| file.0 != split))?;
            Some(format!(
                "{} is not read; if it is the {split} split, save it as `{split}.jsonl`, `{split}.csv` or `{split}.parquet`",
                path.display()
            ))
        });
        Ok(Self { notes: notes.collect(), files })
    }
}

/// The split that a file's name stands for, such as dev for `validation.jsonl`.
pub(crate) fn split_of(path: &Path) -> Option<Split> {
    Name::of(path).map(|name| name.split)
}

/// The name of a split's file: `dev.jsonl`, SQuAD's `dev-v1.1.json`, or `dev-00000-of-00002.jsonl`.
struct Name {
    split: Split,
    shards: Option<usize>,
    /// Of several files for one split, the lowest rank is read: JSON first, then a plain name, then
    /// by extension.
    rank: (bool, bool, usize),
}

impl Name {
    fn of(path: &Path) -> Option<Self> {
        let stem_pattern = regex!(r"^([a-z]+)(-v[0-9.]+|-[0-9]+-of-([0-9]+)(?:-[0-9a-f]+)?)?$");
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let mut endings =
            itertools::chain!(JSON_LINES_ENDINGS, JSON_ENDINGS, TABLE_ENDINGS).enumerate();
        let (ending, stem) =
            endings.find_map(|(index, ending)| Some((index, name.strip_suffix(ending)?)))?;
        let parts = stem_pattern.captures(stem)?;
        Some(Self {
            split: split_called(&parts[1])?,
            shards: parts.get(3).and_then(|total| total.as_str().parse().ok()),
            rank: (has_ending(path, &TABLE_ENDINGS), parts.get(2).is_some(), ending),
        })
    }
}

fn split_called(word: &str) -> Option<Split> {
    Split::named(word).or(["validation", "valid", "val"].contains(&word).then_some(Split::Dev))
}

/// The split that a word in a data file's name suggests, as in `test.csv` or `my_eval.jsonl`.
fn hinted_split(path: &Path) -> Option<Split> {
    let endings = [&OTHER_ENDINGS[..], &TABLE_ENDINGS, &JSON_LINES_ENDINGS, &JSON_ENDINGS].concat();
    let name = path.file_name().filter(|_| has_ending(path, &endings))?;
    let name = name.to_string_lossy().to_lowercase();
    name.split(|character: char| !character.is_alphabetic()).find_map(|word| match word {
        "training" => Some(Split::Train),
        "eval" | "development" => Some(Split::Dev),
        "testing" => Some(Split::Test),
        _ => split_called(word),
    })
}

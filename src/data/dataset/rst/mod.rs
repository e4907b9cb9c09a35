//! Discourse treebanks, as documents whose nodes are sentences.

mod sentences;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use regex::regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Data, DataFiles, Dataset, Example, Reference, Split};
use crate::Result;
use crate::component::Catalog;
use crate::document::discourse::{TREE, dis};
use crate::document::{Document, Format};
use crate::support::error::require;
use crate::support::files;
use crate::support::wording::count;
use sentences::Sentences;

/// RST trees as `.dis` files: GUM's repository, or the folders `train`, `dev` and `test` beside a
/// `sentences.tsv`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Rst {}

impl Dataset for Rst {
    fn is_benchmark(&self) -> bool {
        true
    }

    fn provides(&self) -> &[&str] {
        &[TREE]
    }

    fn load(&self, files: &DataFiles, _: &Catalog<dyn Format>) -> Result<Data> {
        // GUM's repository has each tree twice.
        let is_tree =
            |path: &Path| files::has_ending(path, &[".dis"]) && folder_of(path) != "lisp_nary";
        let trees = files.all_for(is_tree).into_iter().filter(|path| is_tree(path)).collect_vec();
        require!(!trees.is_empty(), "{files}: no `.dis` files");
        let listed = files.find("splits.md")?.map(listed_splits).transpose()?.unwrap_or_default();
        let (sentences, mut data) = (Sentences::open(files)?, Data::default());
        for path in trees {
            let id = path.file_stem().unwrap_or_default().to_string_lossy();
            let Some(split) = listed.get(&*id).copied().or(Split::named(&folder_of(path))) else {
                data.count("documents_in_no_split", 1);
                continue;
            };
            let file = dis::read(path)?;
            // GUM blanks the texts that it may not redistribute.
            if !file.units.iter().any(|unit| unit.contains(char::is_alphanumeric)) {
                data.count("documents_without_text", 1);
                continue;
            }
            let groups = sentences.of(&id, file.units.len())?;
            let texts =
                groups.iter().map(|units| detokenized(&file.units[units.clone()].join(" ")));
            let texts = texts.collect_vec();
            require!(!texts.contains(&String::new()), "{}: a sentence is empty", path.display());
            let mut reference = Reference::default();
            reference.set_detail(TREE, &file.tree.over_groups(&groups))?;
            let document = Arc::new(Document::of_paragraphs(&id, &texts)?);
            let example = Example::new(id.into_owned(), document, None, vec![reference]);
            data.splits.entry(split).or_default().push(example);
        }
        require!(
            !data.splits.is_empty(),
            "{files}: no tree is in a split; put them in folders named `train`, `dev` and `test`"
        );
        for (name, &number) in &data.counts {
            let reason = name.trim_start_matches("documents_").replace('_', " ");
            data.notes.push(format!("left out {} {reason}", count(number, "document")));
        }
        Ok(data)
    }
}

fn folder_of(path: &Path) -> String {
    path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().to_lowercase()
}

/// GUM's `splits.md` has a heading per split, and under it a list of documents.
fn listed_splits(path: &Path) -> Result<HashMap<String, Split>> {
    let (mut split, mut listed) = (None, HashMap::new());
    for line in files::read_text(path)?.lines().map(str::trim) {
        if line.starts_with('#') {
            split = Split::named(line.trim_start_matches('#'));
        } else if let Some(id) = line.strip_prefix('*') {
            listed.extend(split.map(|split| (id.trim().to_owned(), split)));
        }
    }
    Ok(listed)
}

/// Reattaches punctuation and clitics, so that the parser trains on text like that which it later reads.
fn detokenized(text: &str) -> String {
    let extra_space = regex!(r" ([.,;:!?%)\]”]|n['’]t\b|['’](?:s|m|d|re|ve|ll)\b)|([(\[“]) ");
    extra_space.replace_all(text.trim(), "$1$2").into_owned()
}

#[cfg(test)]
mod tests;

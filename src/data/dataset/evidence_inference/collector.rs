//! Gathers the examples, and accounts for what was matched, dropped or broken.

use std::fmt::Display;
use std::sync::Arc;

use itertools::Itertools;

use super::prompt::{MatchedAnnotation, Prompt};
use crate::Result;
use crate::data::dataset::{Data, Split};
use crate::document::Document;
use crate::support::error::require;
use crate::support::wording::count;

/// The keys of the counts of evidence spans that match one node, no node and several nodes.
const MATCH_COUNTS: [&str; 3] =
    ["evidence_one_match", "evidence_no_match", "evidence_several_matches"];

const INCOMPLETE_COUNT: &str = "prompts_with_empty_part";

/// Why a well-formed prompt gives no example.
#[derive(Clone, Copy)]
pub(super) enum Dropped {
    Caveat,
    Unannotated,
    NoSplit,
}

impl Dropped {
    const ALL: [Self; 3] = [Self::Caveat, Self::Unannotated, Self::NoSplit];

    fn count_name(self) -> &'static str {
        match self {
            Self::Caveat => "prompts_with_caveat",
            Self::Unannotated => "prompts_without_valid_annotation",
            Self::NoSplit => "prompts_in_no_split",
        }
    }

    fn wording(self) -> &'static str {
        match self {
            Self::Caveat => "that the data set's README warns against",
            Self::Unannotated => "without a valid annotation",
            Self::NoSplit => "whose article is in no split",
        }
    }
}

#[derive(Default)]
pub(super) struct Collector {
    pub data: Data,
    /// One message per broken article, which starts with its file and any line number.
    pub broken_articles: Vec<String>,
    broken_rows: Vec<String>,
}

impl Collector {
    pub fn add_example(
        &mut self,
        split: Split,
        id: &str,
        prompt: &Prompt,
        document: &Arc<Document>,
        matched: Vec<MatchedAnnotation>,
    ) {
        if prompt.has_empty_part() {
            self.data.count(INCOMPLETE_COUNT, 1);
        }
        let [one, none, several] = MATCH_COUNTS;
        for nodes in matched.iter().flat_map(|annotation| &annotation.matches) {
            let name = match nodes.len() {
                0 => none,
                1 => one,
                _ => several,
            };
            self.data.count(name, 1);
        }
        self.data.splits.entry(split).or_default().push(prompt.example(id, document, matched));
    }

    pub fn drop_prompt(&mut self, reason: Dropped) {
        self.data.count(reason.count_name(), 1);
    }

    pub fn broken_row(&mut self, place: &str, cause: impl Display) {
        self.broken_rows.push(format!("{place}: {cause:#}"));
    }

    pub fn finish(mut self, skip_broken: bool) -> Result<Data> {
        if let Some(broken) = self.describe_broken() {
            require!(
                skip_broken,
                "{broken}\nmend them, or leave them out with `skip_broken = true` in the recipe's `data`"
            );
            self.data.notes.push(format!("skipped {broken}"));
        }
        self.data.count("broken_articles_skipped", self.broken_articles.len());
        self.data.count("broken_rows_skipped", self.broken_rows.len());
        let notes = [self.describe_dropped(), self.describe_incomplete(), self.describe_matches()];
        self.data.notes.extend(notes.into_iter().flatten());
        Ok(self.data)
    }

    fn describe_broken(&self) -> Option<String> {
        let kinds = [(&self.broken_rows, "broken row"), (&self.broken_articles, "broken article")];
        let present = kinds.iter().filter(|(list, _)| !list.is_empty());
        let totals = present.map(|(list, noun)| count(list.len(), noun)).join(" and ");
        let lines = self.broken_rows.iter().chain(&self.broken_articles).join("\n  ");
        (!totals.is_empty()).then(|| format!("{totals}:\n  {lines}"))
    }

    fn describe_dropped(&self) -> Option<String> {
        let describe = |reason: Dropped| {
            let prompts = self.data.counts.get(reason.count_name())?;
            Some(format!("{} {}", count(*prompts, "prompt"), reason.wording()))
        };
        let reasons = Dropped::ALL.into_iter().filter_map(describe).join(", ");
        (!reasons.is_empty()).then(|| format!("left out {reasons}"))
    }

    fn describe_incomplete(&self) -> Option<String> {
        let prompts = count(*self.data.counts.get(INCOMPLETE_COUNT)?, "prompt");
        Some(format!("kept {prompts} with an empty outcome, intervention or comparator"))
    }

    fn describe_matches(&self) -> Option<String> {
        let counts = MATCH_COUNTS.map(|name| self.data.counts.get(name).copied().unwrap_or(0));
        let total: usize = counts.iter().sum();
        let [one, none, several] = counts.map(|spans| 100.0 * spans as f64 / total as f64);
        (total > 0).then(|| {
            format!(
                "of {}, {one:.2}% match one node, {none:.2}% none and {several:.2}% several \
                 (the paper: 92.03%, 5.10% and 2.07%)",
                count(total, "evidence span")
            )
        })
    }
}

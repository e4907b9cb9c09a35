//! The settings `resplit` and `limit`, which draw new splits and samples from any data set.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::example::text_hashes;
use super::{Example, Split};
use crate::support::error::require;
use crate::support::wording::count;
use crate::{Result, Seed};

pub(super) type Splits = BTreeMap<Split, Vec<Example>>;

/// Which documents `resplit` keeps in one split.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grouping {
    /// Documents with the same id.
    ById,
    /// Documents with the same id or the same text.
    ByText,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Resplit {
    /// The share of documents to train on. The three shares are scaled to sum to 1.
    #[schemars(range(min = 0))]
    train: f64,
    /// The share of documents that picks the best checkpoint.
    #[schemars(range(min = 0))]
    dev: f64,
    /// The share of documents to test on.
    #[schemars(range(min = 0))]
    test: f64,
    /// The seed of the shuffle. The splits are the same for every seed of the run.
    seed: u64,
}

impl Default for Resplit {
    fn default() -> Self {
        Self { train: 0.6, dev: 0.2, test: 0.2, seed: 0 }
    }
}

impl Resplit {
    pub fn total(&self) -> f64 {
        self.train + self.dev + self.test
    }

    pub(super) fn apply(&self, splits: Splits, grouping: Grouping) -> Result<Splits> {
        let examples = splits.into_values().flatten().collect_vec();
        let (places, groups) =
            shuffled_groups(&examples, Seed(self.seed).derive("resplit"), grouping);
        let mut split_of = Vec::new();
        let (mut start, mut shares_so_far) = (0, 0.0);
        for (split, share) in Split::ALL.into_iter().zip([self.train, self.dev, self.test]) {
            shares_so_far += share;
            let end = (shares_so_far / self.total() * groups as f64).round() as usize;
            require!(
                share == 0.0 || end > start,
                "`resplit` leaves {split} none of {}",
                count(groups, "document")
            );
            split_of.resize(end, split);
            start = end;
        }
        let mut splits = Splits::new();
        for (example, place) in examples.into_iter().zip(places) {
            splits.entry(split_of[place]).or_default().push(example);
        }
        Ok(splits)
    }
}

/// Groups the documents of `examples` and shuffles the groups. Returns the place of each example's
/// group, and the number of groups.
pub(super) fn shuffled_groups(
    examples: &[Example],
    seed: Seed,
    grouping: Grouping,
) -> (Vec<usize>, usize) {
    let mut ids =
        examples.iter().map(|example| example.document.id()).sorted().dedup().collect_vec();
    ids.shuffle(&mut seed.rng());
    let position_of: HashMap<_, _> = ids.iter().copied().zip(0usize..).collect();
    let positions = examples.iter().map(|example| position_of[example.document.id()]).collect_vec();

    let mut copies = UnionFind::new(ids.len());
    if grouping == Grouping::ByText {
        let mut first_with_text = HashMap::new();
        for (text, &position) in text_hashes(examples).into_iter().zip(&positions) {
            copies.union(*first_with_text.entry(text).or_insert(position), position);
        }
    }
    // A group takes the place of its first document, so a few copies move only a few others.
    let group_of = copies.into_labeling();
    let place_of: HashMap<_, _> = group_of.iter().copied().unique().zip(0..).collect();
    (positions.into_iter().map(|position| place_of[&group_of[position]]).collect(), place_of.len())
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Limit {
    Each(#[schemars(range(min = 1))] usize),
    PerSplit {
        /// The most examples to train on.
        train: Option<usize>,
        /// The most dev examples.
        dev: Option<usize>,
        /// The most test examples.
        test: Option<usize>,
    },
}

impl Limit {
    fn of(&self, split: Split) -> usize {
        let limit = match *self {
            Self::Each(limit) => Some(limit),
            Self::PerSplit { train, dev, test } => [train, dev, test][split as usize],
        };
        limit.unwrap_or(usize::MAX)
    }

    /// Keeps a random sample of each split, in its original order. A larger limit gives a superset.
    pub(super) fn sample(&self, splits: &mut Splits) {
        for (&split, examples) in splits {
            let mut ranks = (0..examples.len()).collect_vec();
            ranks.shuffle(&mut Seed(0).derive("limit").derive(split).rng());
            let mut ranks = ranks.into_iter();
            examples.retain(|_| ranks.next().is_some_and(|rank| rank < self.of(split)));
        }
    }

    pub(super) fn truncate(&self, splits: &mut Splits) {
        splits.iter_mut().for_each(|(&split, examples)| examples.truncate(self.of(split)));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::document::Document;

    fn splits(documents: usize) -> Splits {
        with_texts(0..documents)
    }

    /// A document for each of `texts`, and three questions about each.
    fn with_texts(texts: impl Iterator<Item = usize>) -> Splits {
        let examples = texts.enumerate().flat_map(|(number, text)| {
            let document = Arc::new(
                Document::of_paragraphs(&format!("d{number}"), &[text.to_string()]).unwrap(),
            );
            (0..3).map(move |question| {
                Example::new(format!("{number}.{question}"), document.clone(), None, vec![])
            })
        });
        Splits::from([(Split::Test, examples.collect())])
    }

    #[test]
    fn resplit_keeps_a_documents_questions_together() {
        let divide = |seed| {
            let divided =
                Resplit { seed, ..Resplit::default() }.apply(splits(10), Grouping::ByText).unwrap();
            let ids = |examples: &Vec<Example>| {
                examples.iter().map(|e| e.document.id().to_owned()).collect_vec()
            };
            divided.values().map(ids).collect_vec()
        };
        let divided = divide(0);
        assert_eq!(divided.iter().map(Vec::len).collect_vec(), [18, 6, 6]);
        assert!(divided.iter().flat_map(|ids| ids.iter().unique()).all_unique());
        assert_eq!(divided, divide(0));
        assert_ne!(divided, divide(1));
    }

    fn ids(splits: &Splits) -> Vec<Vec<String>> {
        splits.values().map(|split| split.iter().map(|e| e.id.clone()).collect()).collect()
    }

    #[test]
    fn resplit_keeps_copies_of_a_text_together_and_is_otherwise_by_id() {
        let divide = |splits, grouping| Resplit::default().apply(splits, grouping).unwrap();
        assert_eq!(
            ids(&divide(splits(50), Grouping::ByText)),
            ids(&divide(splits(50), Grouping::ById))
        );

        let divided = divide(with_texts((0..50).map(|number| number % 10)), Grouping::ByText);
        let texts = divided.values().map(|split| text_hashes(split).into_iter().unique().count());
        assert_eq!(texts.collect_vec(), [6, 2, 2]);
    }

    #[test]
    fn limit_samples_the_whole_split_and_a_larger_sample_holds_a_smaller() {
        let sample = |limit| {
            let mut splits = splits(100);
            Limit::Each(limit).sample(&mut splits);
            ids(&splits)[0].iter().map(|id| id.parse::<f64>().unwrap()).collect_vec()
        };
        let (small, large) = (sample(20), sample(60));
        assert!(small.len() == 20 && small.is_sorted() && small == sample(20));
        assert!((4..=16).contains(&small.iter().filter(|&&id| id < 50.0).count()), "{small:?}");
        assert!(small.iter().all(|id| large.contains(id)));
    }

    #[test]
    fn resplit_refuses_to_leave_a_wanted_split_empty() {
        let error = Resplit::default().apply(splits(2), Grouping::ByText).unwrap_err();
        assert_eq!(error.to_string(), "`resplit` leaves test none of 2 documents");
    }

    #[test]
    fn limit_cuts_only_the_named_splits() {
        let mut divided = Resplit::default().apply(splits(10), Grouping::ByText).unwrap();
        Limit::PerSplit { train: Some(4), dev: None, test: Some(9) }.sample(&mut divided);
        assert_eq!(divided.values().map(Vec::len).collect_vec(), [4, 6, 6]);
    }
}

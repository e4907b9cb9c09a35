//! Re-dividing and limiting any data set.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Example, Split};
use crate::support::error::require;
use crate::support::wording::count;
use crate::{Result, Seed};

type Splits = BTreeMap<Split, Vec<Example>>;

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
    /// Decides the division, which is the same for every seed of the run.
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

    pub(super) fn apply(&self, splits: Splits) -> Result<Splits> {
        let examples = splits.into_values().flatten().collect_vec();
        let mut ids = examples
            .iter()
            .map(|example| example.document.id().to_owned())
            .sorted()
            .dedup()
            .collect_vec();
        ids.shuffle(&mut Seed(self.seed).derive("resplit").rng());

        let mut split_of = HashMap::new();
        let (mut start, mut shares_so_far) = (0, 0.0);
        for (split, share) in Split::ALL.into_iter().zip([self.train, self.dev, self.test]) {
            shares_so_far += share;
            let end = (shares_so_far / self.total() * ids.len() as f64).round() as usize;
            require!(
                share == 0.0 || end > start,
                "`resplit` leaves {split} none of {}",
                count(ids.len(), "document")
            );
            split_of.extend(ids[start..end].iter().map(|id| (id.as_str(), split)));
            start = end;
        }
        let mut splits = Splits::new();
        for example in examples {
            splits.entry(split_of[example.document.id()]).or_default().push(example);
        }
        Ok(splits)
    }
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
    pub(super) fn apply(&self, splits: &mut Splits) {
        for (split, examples) in splits {
            let limit = match *self {
                Self::Each(limit) => Some(limit),
                Self::PerSplit { train, dev, test } => [train, dev, test][*split as usize],
            };
            examples.truncate(limit.unwrap_or(usize::MAX));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::document::DocumentBuilder;

    /// Three questions about each document.
    fn splits(documents: usize) -> Splits {
        let examples = (0..documents).flat_map(|number| {
            let document =
                Arc::new(DocumentBuilder::new(&format!("d{number}"), "").finish().unwrap());
            (0..3).map(move |question| {
                Example::new(format!("{number}.{question}"), document.clone(), None, vec![])
            })
        });
        Splits::from([(Split::Test, examples.collect())])
    }

    #[test]
    fn resplit_keeps_a_documents_questions_together() {
        let divide = |seed| {
            let divided = Resplit { seed, ..Resplit::default() }.apply(splits(10)).unwrap();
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

    #[test]
    fn resplit_refuses_to_leave_a_wanted_split_empty() {
        let error = Resplit::default().apply(splits(2)).unwrap_err();
        assert_eq!(error.to_string(), "`resplit` leaves test none of 2 documents");
    }

    #[test]
    fn limit_cuts_only_the_named_splits() {
        let mut divided = Resplit::default().apply(splits(10)).unwrap();
        Limit::PerSplit { train: Some(4), dev: None, test: Some(9) }.apply(&mut divided);
        assert_eq!(divided.values().map(Vec::len).collect_vec(), [4, 6, 6]);
    }
}

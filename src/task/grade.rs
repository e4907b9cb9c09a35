//! What a line of predictions says of its example's gold, so that an analysis needs no other file.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Metrics;
use crate::data::dataset::Answer;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Grade {
    /// The number of words in the document, which unlike that of tokens is the same for all models.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub words: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gold: Option<Gold>,
    /// Each metric on this example alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scores: Option<Metrics>,
    /// The example's part in each metric that is not the mean of `scores`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub tallies: IndexMap<String, SparseTally>,
}

/// A [`Tally`] without its ratios that are 0 ÷ 0, as most of a macro F1's are on one example.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SparseTally {
    /// The number of ratios, if those that stay empty count as 0. Otherwise they are left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of: Option<usize>,
    /// Each ratio's index, numerator and denominator.
    pub ratios: Vec<(usize, f64, f64)>,
}

/// An example's first annotation, under the keys of a prediction.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Gold {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<Vec<Answer>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_labels: Option<IndexMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// Node ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Vec<String>>,
    /// How many nodes stand between the first evidence node and the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence_depth: Option<usize>,
    /// The share of the document's words that come before the first evidence node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence_position: Option<f64>,
    /// The further annotations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Gold>,
}

impl Gold {
    /// This annotation and the further ones.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.others)
    }
}

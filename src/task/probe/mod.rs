//! Probes: questions about a document's tree, whose labels the tree itself gives.

mod ancestor;
mod node_type;
mod pairs;
mod parent_predecessor;
mod position;
mod sibling;
mod structural;
#[cfg(test)]
mod tests;
mod tree_depth;

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::component::{Catalog, Role, Shared, role};
use crate::document::{Document, NodeId};
use crate::{Result, Seed};

/// Up to this size, a document's examples are picked from a list of all candidates.
const MAX_NODES_LISTED: usize = 400;

/// Labels nodes, or pairs of nodes, by their place in the tree.
pub trait Probe: Send + Sync {
    /// Every possible example of a document. The document holds only the nodes that the model
    /// reads. All candidates must have the same number of nodes.
    fn candidates(&self, document: &Document) -> Vec<Candidate>;

    /// The candidates to pick examples from in a document of over 400 nodes. A probe with too many
    /// candidates to list gives a uniform sample, drawn with the seed: for each label, twice as
    /// many candidates as the document has nodes, or all if there are fewer.
    fn shortlist(&self, document: &Document, _seed: u64) -> Vec<Candidate> {
        self.candidates(document)
    }

    /// Whether the order of a candidate's nodes means nothing, and so is drawn at random.
    fn is_unordered(&self) -> bool {
        false
    }
}
role!(Probe, "probe");

pub(crate) fn register(probes: &mut Catalog<dyn Probe>) -> Result<()> {
    probes.add::<node_type::NodeType>("node_type")?;
    probes.add::<sibling::Sibling>("sibling")?;
    probes.add::<ancestor::Ancestor>("ancestor")?;
    probes.add::<position::Position>("position")?;
    probes.add::<parent_predecessor::ParentPredecessor>("parent_predecessor")?;
    probes.add::<tree_depth::TreeDepth>("tree_depth")?;
    probes.add::<structural::Structural>("structural")
}

/// A question about the tree, to be answered from the encoder's states.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ProbeSettings {}

impl Shared for ProbeSettings {
    const ROLE: &'static str = <dyn Probe>::NAME;
}

/// Some nodes and their label.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Candidate {
    /// The nodes whose states the classifier gets, in order.
    pub nodes: Vec<NodeId>,
    /// The class that the classifier should predict.
    pub label: String,
}

impl Candidate {
    /// A candidate whose label is anything that prints, such as a number or a boolean.
    pub fn new(nodes: impl Into<Vec<NodeId>>, label: impl ToString) -> Self {
        Self { nodes: nodes.into(), label: label.to_string() }
    }
}

/// Each pair of different nodes once, in reading order.
fn pairs(document: &Document) -> impl Iterator<Item = (NodeId, NodeId)> {
    document
        .reading_order()
        .iter()
        .copied()
        .array_combinations()
        .map(|[first, second]| (first, second))
}

/// Each pair of different nodes, both ways round.
fn ordered_pairs(document: &Document) -> impl Iterator<Item = (NodeId, NodeId)> {
    pairs(document).flat_map(|(first, second)| [(first, second), (second, first)])
}

/// Samples equally many candidates of each label, and no more in all than the document has nodes.
/// A candidate counts only if `is_read` holds for all of its nodes.
pub(crate) fn balanced(
    probe: &dyn Probe,
    document: &Document,
    is_read: impl Fn(&NodeId) -> bool,
    seed: Seed,
) -> Vec<Candidate> {
    let mut by_label: BTreeMap<String, Vec<Candidate>> = BTreeMap::new();
    let candidates = if document.reading_order().len() <= MAX_NODES_LISTED {
        probe.candidates(document)
    } else {
        probe.shortlist(document, seed.derive("shortlist").0)
    };
    for candidate in candidates.into_iter().filter(|candidate| candidate.nodes.iter().all(&is_read))
    {
        by_label.entry(candidate.label.clone()).or_default().push(candidate);
    }
    let Some(rarest) = by_label.values().map(Vec::len).min() else { return Vec::new() };
    let each = rarest.min(document.reading_order().len() / by_label.len());
    let mut rng = seed.rng();
    let mut kept = Vec::new();
    for mut candidates in by_label.into_values() {
        candidates.shuffle(&mut rng);
        kept.extend(candidates.into_iter().take(each));
    }
    if probe.is_unordered() {
        kept.iter_mut().for_each(|candidate| candidate.nodes.shuffle(&mut rng));
    }
    kept
}

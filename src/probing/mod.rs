//! Training probes on a frozen encoder, all of them from one pass over the corpus.

mod classifier;
mod fit;
mod report;
mod states;

use std::path::PathBuf;

use itertools::Itertools;

pub(crate) use fit::{FitSettings, Fitted, fit};
pub use report::{LabelCounts, ProbeReport};
pub(crate) use states::{StateCache, StateFile};

use crate::document::{Document, NodeId};
use crate::input::{InputSettings, ModelInput};
use crate::probe::{Candidate, Probe, balanced};
use crate::{Result, Seed};

/// The tree of the nodes whose text the model reads, and each one's id in `document`. Nodes without
/// text are left out under every infusion, so that all recipes get the same examples.
pub(crate) fn visible_tree(
    document: &Document,
    input: &InputSettings,
) -> Result<(Document, Vec<NodeId>)> {
    document.pruned(|node| input.type_of(node).is_some() && !node.text().is_empty())
}

/// One document's examples for every probe.
pub(crate) struct Sheet {
    /// The file of its states.
    pub states: PathBuf,
    /// The document's id for each row of the states.
    pub nodes: Vec<NodeId>,
    /// For each probe, in the recipe's order.
    pub examples: Vec<Vec<ProbeExample>>,
}

pub(crate) struct ProbeExample {
    /// Rows of the document's states.
    pub rows: Vec<usize>,
    pub label: String,
}

impl Sheet {
    /// `probes` come with the seeds that pick their examples.
    pub fn new(
        document: &Document,
        input: &ModelInput,
        settings: &InputSettings,
        probes: &[(Box<dyn Probe>, Seed)],
        states: PathBuf,
    ) -> Result<Self> {
        let (tree, original) = visible_tree(document, settings)?;
        let nodes = input.nodes.iter().map(|span| span.node).collect_vec();
        let row = |node: &NodeId| nodes.iter().position(|&other| other == original[node.index()]);
        // The root stays in the tree even without text, and then has no state to ask about.
        let place = |candidate: Candidate| {
            Some(ProbeExample {
                rows: candidate.nodes.iter().map(row).collect::<Option<_>>()?,
                label: candidate.label,
            })
        };
        let examples = probes.iter().map(|(probe, seed)| {
            balanced(&**probe, &tree, seed.derive(document.id()))
                .into_iter()
                .filter_map(place)
                .collect()
        });
        Ok(Self { states, examples: examples.collect(), nodes })
    }
}

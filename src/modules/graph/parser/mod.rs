//! Discourse parsers: where the trees of the `discourse` module come from.

mod files;
mod rules;
mod trained;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::ensure;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::component::{Catalog, Role, Shared, role};
use crate::data::input::ModelInput;
use crate::document::discourse::DiscourseTree;
use crate::document::{Document, NodeId};
use crate::modules::auxiliary::{AuxiliaryModel, AuxiliarySource};
use crate::support::hash;

/// The size of the cache of trees: more documents than any training set has, yet a bound on the
/// memory of a long-running service.
const DOCUMENTS_REMEMBERED: usize = 20_000;

/// A kind of discourse parser, as a recipe chooses and configures it.
pub trait DiscourseParser {
    /// A trained model that the parser needs.
    fn auxiliary(&self) -> Option<AuxiliarySource> {
        None
    }

    /// A folder that the parser reads. Its contents are part of a run's identity.
    fn folder(&self) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    /// Makes the parser ready, with the model that [`Self::auxiliary`] asked for.
    fn open(&self, auxiliary: Option<AuxiliaryModel>) -> Result<Box<dyn Parsing>>;
}
role!(DiscourseParser, "discourse parser");

pub(crate) fn register(parsers: &mut Catalog<dyn DiscourseParser>) -> Result<()> {
    parsers.add::<trained::Trained>("trained")?;
    parsers.add::<files::Files>("files")?;
    parsers.add::<rules::Rules>("rules")
}

/// What gives each section its discourse tree.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ParserSettings {}

impl Shared for ParserSettings {
    const ROLE: &'static str = <dyn DiscourseParser>::NAME;
}

/// A discourse parser that is ready to use.
pub trait Parsing {
    /// A tree for each of `sections`, whose leaves are that section's nodes. No section is empty,
    /// and the nodes are in reading order.
    fn parse(&self, document: &Document, sections: &[Vec<NodeId>]) -> Result<Vec<DiscourseTree>>;
}

/// Parses each document once, however many questions and epochs it is read for.
pub(super) struct Trees {
    parser: Box<dyn Parsing>,
    known: RefCell<HashMap<String, Rc<[DiscourseTree]>>>,
}

impl Trees {
    pub fn new(parser: Box<dyn Parsing>) -> Self {
        Self { parser, known: RefCell::default() }
    }

    /// A tree for each of the input's sections. Where chunks end depends on the question, so whole
    /// sections are parsed, and a chunk gets its part of the tree.
    pub fn of(&self, document: &Document, input: &ModelInput) -> Result<Vec<DiscourseTree>> {
        let wholes = input.sections.chunk_by(|one, next| one.heading == next.heading).collect_vec();
        let nodes_of = |range: &std::ops::Range<usize>| {
            input.nodes[range.clone()].iter().map(|span| span.node)
        };
        let leaves = wholes
            .iter()
            .map(|chunks| chunks.iter().flat_map(|chunk| nodes_of(&chunk.nodes)).dedup().collect());
        let leaves: Vec<Vec<NodeId>> = leaves.collect();
        let mut trees = Vec::new();
        for (chunks, leaves, tree) in
            itertools::izip!(wholes, &leaves, &*self.parsed(document, &leaves)?)
        {
            let places: HashMap<_, _> = leaves.iter().copied().zip(0..).collect();
            let kept = chunks.iter().map(|it| nodes_of(&it.nodes).map(|id| places[&id]).collect());
            trees.extend(tree.restricted(kept));
        }
        Ok(trees)
    }

    fn parsed(&self, document: &Document, sections: &[Vec<NodeId>]) -> Result<Rc<[DiscourseTree]>> {
        let nodes = sections
            .iter()
            .flatten()
            .map(|&id| (document.node(id).kind(), document.node(id).text()));
        let key = hash::of_value(&(document.id(), sections, nodes.collect_vec()))?;
        let mut known = self.known.borrow_mut();
        if let Some(trees) = known.get(&key) {
            return Ok(trees.clone());
        }
        let trees = self.parser.parse(document, sections)?;
        ensure!(
            trees.iter().map(DiscourseTree::leaves).eq(sections.iter().map(Vec::len)),
            "the discourse parser's trees of `{}` do not have a leaf per node",
            document.id()
        );
        if known.len() == DOCUMENTS_REMEMBERED {
            known.clear();
        }
        Ok(known.entry(key).or_insert(trees.into()).clone())
    }
}

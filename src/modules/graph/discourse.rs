use std::collections::HashMap;
use std::path::PathBuf;

use itertools::Itertools;
use petgraph::graph::{NodeIndex, UnGraph};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::adjacency::Adjacency;
use super::gat::{Gat, GatSettings};
use super::parser::{ParserSettings, Trees};
use super::{GraphModule, GraphNetwork, Supplies};
use crate::component::Choice;
use crate::data::input::ModelInput;
use crate::document::Document;
use crate::document::discourse::{DiscourseTree, Nuclearity, Relation};
use crate::modules::auxiliary::AuxiliarySource;
use crate::modules::encoded::{CONTEXTUAL, Reads};
use crate::modules::head::HeadContext;
use crate::modules::level::Level;
use crate::nn::{Init, Scope, embed, indices};
use crate::{Registry, Result};

/// Relation embeddings start at about the standard deviation of T5's final states, which the other
/// vertices start from.
const LABEL_INIT: Init = Init::Normal(0.1);

/// A vector per section, from graph attention over the discourse tree of its nodes.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Discourse {
    parser: Choice<ParserSettings>,
    /// The states whose sum each sentence vertex starts from.
    #[serde(default)]
    reads: Reads,
    /// Gives every relation vertex this relation, whatever the parser says.
    relation: Option<Relation>,
    #[serde(flatten)]
    gat: GatSettings,
}

impl GraphModule for Discourse {
    fn reads(&self) -> Vec<String> {
        [self.reads.names(), &[CONTEXTUAL.to_owned()]].concat()
    }

    fn reads_every_token(&self) -> bool {
        false
    }

    fn level(&self) -> Level {
        Level::Section
    }

    fn auxiliary(&self, registry: &Registry) -> Result<Option<AuxiliarySource>> {
        Ok(registry.discourse_parsers.build(&self.parser)?.auxiliary())
    }

    fn folder(&self, registry: &Registry) -> Result<Option<PathBuf>> {
        registry.discourse_parsers.build(&self.parser)?.folder()
    }

    fn build(&self, scope: &Scope, supplies: Supplies) -> Result<Box<dyn GraphNetwork>> {
        let hidden = supplies.backbone.hidden;
        let table = |name, rows: usize| {
            scope.at(name).load_or_init("weight", &[rows as i64, hidden], LABEL_INIT)
        };
        let parser = supplies.registry.discourse_parsers.build(&self.parser)?;
        Ok(Box::new(Network {
            trees: Trees::new(parser.open(supplies.auxiliary)?),
            reads: self.reads.of_hidden_width(supplies.backbone)?,
            relation: self.relation,
            relations: table("relations", Relation::ALL.len())?,
            nuclearities: table("nuclearities", Nuclearity::ALL.len())?,
            gat: Gat::new(scope, hidden, self.gat)?,
        }))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Vertex {
    /// Stands for a whole section.
    Global,
    /// A node, by its index in the input's nodes.
    Sentence(usize),
    Relation(Relation, Nuclearity),
}

/// The discourse graphs of all sections as one graph: first the global vertices, then the
/// sentences, then the relations. A relation has an edge to both spans that it joins, and a global
/// vertex to each of its section's sentences.
pub(super) fn graph(input: &ModelInput, trees: &[DiscourseTree]) -> UnGraph<Vertex, ()> {
    let mut graph = UnGraph::default();
    let globals = input.sections.iter().map(|_| graph.add_node(Vertex::Global)).collect_vec();
    let sentences =
        (0..input.nodes.len()).map(|index| graph.add_node(Vertex::Sentence(index))).collect_vec();
    for (section, global, tree) in itertools::izip!(&input.sections, globals, trees) {
        let mut by_span: HashMap<_, NodeIndex> = HashMap::new();
        for (leaf, &sentence) in sentences[section.nodes.clone()].iter().enumerate() {
            graph.add_edge(global, sentence, ());
            by_span.insert(leaf..leaf + 1, sentence);
        }
        for join in tree.joins().iter().rev() {
            let relation = graph.add_node(Vertex::Relation(join.relation, join.nuclearity));
            for half in join.halves() {
                graph.add_edge(relation, by_span[&half], ());
            }
            by_span.insert(join.start..join.end, relation);
        }
    }
    graph
}

struct Network {
    trees: Trees,
    reads: Reads,
    relation: Option<Relation>,
    /// `[18, hidden]`
    relations: Tensor,
    /// `[3, hidden]`
    nuclearities: Tensor,
    gat: Gat,
}

impl GraphNetwork for Network {
    fn prepare(&self, document: &Document, input: &ModelInput) -> Result<()> {
        self.trees.of(document, input).map(drop)
    }

    fn forward(&self, context: &HeadContext) -> Result<Tensor> {
        let HeadContext { document, input, encoded, pass, .. } = *context;
        let graph = graph(input, &self.trees.of(document, input)?);
        let labels = graph.node_weights().filter_map(|vertex| match *vertex {
            Vertex::Relation(relation, nuclearity) => {
                Some((self.relation.unwrap_or(relation) as usize, nuclearity as usize))
            }
            _ => None,
        });
        let (relations, nuclearities): (Vec<_>, Vec<_>) = labels.unzip();
        let device = encoded.get(CONTEXTUAL)?.device();
        let read = |name: &String| encoded.per_node(name, input);
        let read: Vec<_> = self.reads.names().iter().map(read).try_collect()?;
        let states = [
            encoded.get(CONTEXTUAL)?.shallow_clone(),
            read.into_iter().sum(),
            embed(&self.relations, &indices(relations, device))
                + embed(&self.nuclearities, &indices(nuclearities, device)),
        ];
        let states = self.gat.forward(Tensor::cat(&states, 0), &Adjacency::of(&graph), pass);
        Ok(states.narrow(0, 0, input.sections.len() as i64))
    }
}

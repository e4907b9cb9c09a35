use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::adjacency::Adjacency;
use super::gat::{Gat, GatSettings};
use super::{GraphModule, GraphNetwork, Supplies};
use crate::Result;
use crate::data::input::ModelInput;
use crate::document::{Document, NodeId};
use crate::modules::encoded::{CONTEXTUAL, Reads, TOKENS};
use crate::modules::head::HeadContext;
use crate::modules::level::Level;
use crate::nn::Scope;

/// A vector per section, from graph attention to its parent, children and siblings and the question.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Sections {
    /// The states whose sum each section starts from.
    reads: Reads,
    /// Makes all sections siblings, whatever the document's tree.
    flat: bool,
    #[serde(flatten)]
    gat: GatSettings,
}

impl Default for Sections {
    fn default() -> Self {
        Self { reads: Reads::only(CONTEXTUAL), flat: false, gat: GatSettings::default() }
    }
}

impl GraphModule for Sections {
    fn reads(&self) -> Vec<String> {
        [self.reads.names(), &[TOKENS.to_owned()]].concat()
    }

    fn reads_every_token(&self) -> bool {
        false
    }

    fn level(&self) -> Level {
        Level::Section
    }

    fn build(&self, scope: &Scope, supplies: Supplies) -> Result<Box<dyn GraphNetwork>> {
        let gat = Gat::new(scope, supplies.backbone.hidden, self.gat)?;
        let reads = self.reads.of_hidden_width(supplies.backbone)?;
        Ok(Box::new(Network { reads, flat: self.flat, gat }))
    }
}

/// A vertex for each of the input's sections, in order, and last the question's if there is one.
/// The chunks of a long section are siblings, and each has the section's parent and children.
pub(super) fn graph(document: &Document, input: &ModelInput, flat: bool) -> Adjacency {
    let sections = input.sections.len();
    let mut graph = Adjacency::new(sections + usize::from(input.question.is_some()));
    let mut chunks: BTreeMap<NodeId, Vec<usize>> = BTreeMap::new();
    for (vertex, section) in input.sections.iter().enumerate() {
        chunks.entry(section.heading).or_default().push(vertex);
    }
    let mut families: BTreeMap<Option<NodeId>, Vec<usize>> = BTreeMap::new();
    for (&heading, own) in &chunks {
        let mut above =
            document.ancestors(heading).filter(|&above| !flat && above != document.root());
        families.entry(above.find(|above| chunks.contains_key(above))).or_default().extend(own);
    }
    for (parent, children) in &families {
        graph.add_clique(children);
        if let Some(parent) = parent {
            graph.join(&chunks[parent], children);
        }
    }
    if input.question.is_some() {
        graph.join(&(0..sections).collect_vec(), &[sections]);
    }
    graph
}

struct Network {
    reads: Reads,
    flat: bool,
    gat: Gat,
}

impl GraphNetwork for Network {
    fn forward(&self, context: &HeadContext) -> Result<Tensor> {
        let HeadContext { document, input, encoded, pass, .. } = *context;
        let read = |name: &String| encoded.per_section(name, input);
        let read: Vec<_> = self.reads.names().iter().map(read).try_collect()?;
        let mut states = vec![read.into_iter().sum::<Tensor>()];
        if input.question.is_some() {
            let copies = encoded.at_tokens(TOKENS, input.question_anchors.iter().copied())?;
            states.push(copies.mean_dim(0, true, Kind::Float));
        }
        let states =
            self.gat.forward(Tensor::cat(&states, 0), &graph(document, input, self.flat), pass);
        Ok(states.narrow(0, 0, input.sections.len() as i64))
    }
}

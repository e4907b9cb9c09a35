//! Graph modules: layers between the encoder and the heads, each of which adds one named state.

mod adjacency;
mod biclique;
mod discourse;
mod gat;
pub(crate) mod parser;
mod ranking;
mod sections;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

pub use adjacency::Adjacency;
pub use gat::{Gat, GatSettings};
pub use parser::{DiscourseParser, Parsing};

use crate::component::{Catalog, Choice, Role, Shared, role};
use crate::data::input::ModelInput;
use crate::document::Document;
use crate::modules::auxiliary::{AuxiliaryModel, AuxiliarySource};
use crate::modules::backbone::BackboneInfo;
use crate::modules::encoded::TOKENS;
use crate::modules::head::HeadContext;
use crate::modules::level::Level;
use crate::nn::Scope;
use crate::{Registry, Result};

/// A kind of graph module, as `[graph.<name>]` chooses and configures it. Its state has that name.
pub trait GraphModule {
    /// The names of the states that the module reads. It runs after the modules that give them.
    fn reads(&self) -> Vec<String>;

    /// As [`Head::reads_every_token`](crate::plugin::Head::reads_every_token). A module that reads
    /// `tokens` only through `per_node` and `per_section` should return false.
    fn reads_every_token(&self) -> bool {
        self.reads().iter().any(|name| name == TOKENS)
    }

    /// What the module's state has one row for.
    fn level(&self) -> Level;

    /// The width of the module's state, if it is not the backbone's.
    fn width(&self) -> Option<i64> {
        None
    }

    /// A trained model that the module needs. `run` trains or finds that model, and a saved model
    /// carries a copy.
    fn auxiliary(&self, _registry: &Registry) -> Result<Option<AuxiliarySource>> {
        Ok(None)
    }

    /// A folder that the module reads besides the data. Its contents are part of a run's identity.
    fn folder(&self, _registry: &Registry) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    /// Creates the module's layers, with their parameters under `scope`.
    fn build(&self, scope: &Scope, supplies: Supplies) -> Result<Box<dyn GraphNetwork>>;
}
role!(GraphModule, "graph module");

pub(crate) fn register(modules: &mut Catalog<dyn GraphModule>) -> Result<()> {
    modules.add::<discourse::Discourse>("discourse")?;
    modules.add::<ranking::Order>("order")?;
    modules.add::<ranking::Tree>("tree")?;
    modules.add::<sections::Sections>("sections")
}

/// Layers that add a state for heads and other modules to read. `type` defaults to the table's name.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct GraphSettings {}

impl Shared for GraphSettings {
    const ROLE: &'static str = <dyn GraphModule>::NAME;
}

/// What a graph module is built from.
#[non_exhaustive]
pub struct Supplies<'a> {
    /// The backbone's width and conventions.
    pub backbone: &'a BackboneInfo,
    /// For a module whose settings choose further components.
    pub registry: &'a Registry,
    /// The model that [`GraphModule::auxiliary`] asked for.
    pub auxiliary: Option<AuxiliaryModel>,
}

/// A graph module with its weights.
pub trait GraphNetwork {
    /// Does the work that needs no weights and may fail, such as parsing, before training starts.
    fn prepare(&self, _document: &Document, _input: &ModelInput) -> Result<()> {
        Ok(())
    }

    /// The module's state for one example: fp32 `[rows, width]`, with rows as its [`Level`] says.
    fn forward(&self, context: &HeadContext) -> Result<Tensor>;
}

pub(crate) type Modules = IndexMap<String, Choice<GraphSettings>>;

/// Returns the modules that the states `wanted` depend on, each after those that it reads, and the
/// names of any that cannot be ordered because of a cycle.
pub(crate) fn in_order(
    modules: &Modules,
    mut wanted: Vec<String>,
    registry: &Registry,
) -> Result<(Modules, Vec<String>)> {
    let mut waiting = IndexMap::new();
    while let Some(name) = wanted.pop() {
        if let Some(choice) = modules.get(&name).filter(|_| !waiting.contains_key(&name)) {
            let reads = registry.graph_modules.build(choice)?.reads();
            wanted.extend(reads.clone());
            waiting.insert(name, reads);
        }
    }
    let mut ordered = Modules::new();
    loop {
        let is_given = |state: &String| !waiting.contains_key(state);
        let is_ready =
            |name: &&String| waiting.get(*name).is_some_and(|reads| reads.iter().all(is_given));
        let Some(name) = modules.keys().find(is_ready) else {
            return Ok((ordered, waiting.into_keys().collect()));
        };
        waiting.shift_remove(name);
        ordered.insert(name.clone(), modules[name].clone());
    }
}

//! All components that recipes can name.

use indexmap::IndexMap;

use crate::Result;
use crate::component::{Catalog, Description, Provided};
use crate::data::dataset::{self, Dataset};
use crate::data::input::{Signal, signal};
use crate::document::{Format, formats};
use crate::modules::backbone::{self, Encoder};
use crate::modules::graph::{self, DiscourseParser, GraphModule};
use crate::modules::head::{self, Head};
use crate::task::baseline::{self, Baseline};
use crate::task::probe::{self, Probe};
use crate::task::{self, Task};

/// One catalog per role. A plugin adds to [`Registry::builtin`] and hands it to
/// [`cli::main`](crate::cli::main).
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Registry {
    /// Readers of document files.
    pub formats: Catalog<dyn Format>,
    /// For `tasks.<name>.data`.
    pub datasets: Catalog<dyn Dataset>,
    /// For `infusion.emb`, `infusion.tok` and `infusion.text`.
    pub signals: Catalog<dyn Signal>,
    /// For `encoder`.
    pub encoders: Catalog<dyn Encoder>,
    /// For `graph.<name>`.
    pub graph_modules: Catalog<dyn GraphModule>,
    /// For `graph.discourse.parser`.
    pub discourse_parsers: Catalog<dyn DiscourseParser>,
    /// For `tasks.<name>.heads`.
    pub heads: Catalog<dyn Head>,
    /// For `tasks.<name>.baselines`.
    pub baselines: Catalog<dyn Baseline>,
    /// For `tasks.<name>.probes`.
    pub probes: Catalog<dyn Probe>,
    /// For `tasks.<name>`.
    pub tasks: Catalog<dyn Task>,
}

impl Registry {
    /// The components that ship with docstruct.
    pub fn builtin() -> Self {
        let mut registry = Self::default();
        registry.add_builtins().expect("built-in names are distinct");
        registry
    }

    fn add_builtins(&mut self) -> Result<()> {
        formats::register(&mut self.formats)?;
        dataset::register(&mut self.datasets)?;
        signal::register(&mut self.signals)?;
        backbone::register(&mut self.encoders)?;
        graph::register(&mut self.graph_modules)?;
        graph::parser::register(&mut self.discourse_parsers)?;
        head::register(&mut self.heads)?;
        baseline::register(&mut self.baselines)?;
        probe::register(&mut self.probes)?;
        task::register(&mut self.tasks)
    }

    pub(crate) fn has(&self, component: &Provided) -> bool {
        self.roles()
            .get(component.role.as_str())
            .is_some_and(|all| all.contains_key(&component.name))
    }

    /// Each role's components, by name.
    pub(crate) fn roles(&self) -> IndexMap<&'static str, &IndexMap<String, Description>> {
        let Self {
            formats,
            datasets,
            signals,
            encoders,
            graph_modules,
            discourse_parsers,
            heads,
            baselines,
            probes,
            tasks,
        } = self;
        [
            formats.describe(),
            datasets.describe(),
            signals.describe(),
            encoders.describe(),
            graph_modules.describe(),
            discourse_parsers.describe(),
            heads.describe(),
            baselines.describe(),
            probes.describe(),
            tasks.describe(),
        ]
        .into()
    }
}

//! Graph modules and heads must read states that exist, and every module must be read.

use itertools::Itertools;

use super::{Finder, can_name_folder, path};
use crate::Result;
use crate::modules::graph;
use crate::support::wording::{quoted, suggest};

impl Finder<'_> {
    pub(super) fn graph(&mut self) -> Result<()> {
        let (modules, registry) = (&self.settings.graph, self.registry);
        let (mut read, known) = (Vec::new(), self.conflicts.len());
        for task in self.settings.tasks.values() {
            read.extend(task.shared.reads(registry)?);
        }
        for (name, choice) in modules {
            let (at, module) = (path(&[], &["graph", name]), registry.graph_modules.build(choice)?);
            if self.encoder_states.contains(name) || !can_name_folder(name) {
                self.add(
                    at.clone(),
                    format!("`{name}` cannot name a graph module"),
                    "choose another name",
                );
            }
            self.reads(&at, &format!("graph module `{name}`"), &module.reads());
            if module
                .auxiliary(registry)?
                .is_some_and(|source| source.recipe.is_none() && source.model.is_none())
            {
                let help =
                    "add `recipe = \"rst-parser\"`, or `model` with the folder of a trained one";
                self.add(at.clone(), format!("graph module `{name}` needs a trained model"), help)
                    .relies_on
                    .push(at);
            }
        }
        let (used, waiting) = graph::in_order(modules, read, registry)?;
        if let Some(first) = waiting.iter().min().filter(|_| self.conflicts.len() == known) {
            let message =
                format!("graph modules wait for each other: {}", quoted(waiting.iter().sorted()));
            self.add(
                path(&[], &["graph", first, "reads"]),
                message,
                "change `reads` so that the modules form no cycle",
            )
            .relies_on
            .push(path(&[], &["graph"]));
        }
        // A recipe without tasks is there to be extended or inspected.
        let is_unread = |name: &&String| {
            !self.settings.tasks.is_empty() && !used.contains_key(*name) && !waiting.contains(name)
        };
        for name in modules.keys().filter(is_unread).collect_vec() {
            let help = format!("add \"{name}\" to a head's `reads`, or set `graph.{name} = false`");
            self.add(
                path(&[], &["graph", name]),
                format!("nothing reads graph module `{name}`"),
                help,
            )
            .relies_on = vec![path(&[], &["tasks"]), path(&[], &["graph"])];
        }
        Ok(())
    }

    /// Reports each of the `states` that is not available to `reader`, whose table is at `at`.
    pub(super) fn reads(&mut self, at: &[String], reader: &str, states: &[String]) {
        let given = self.settings.graph.keys().chain(&self.encoder_states).cloned().collect_vec();
        for state in states.iter().filter(|state| !given.contains(state)) {
            let message = format!("{reader} reads `{state}`, which nothing gives");
            let help = if self.registry.graph_modules.names().contains(&state.as_str()) {
                format!("add `[graph.{state}]`, or take it out of `reads`")
            } else {
                suggest(state, &given)
            };
            self.add(path(at, &["reads"]), message, help)
                .relies_on
                .push(path(&[], &["graph", state]));
        }
    }
}

//! `[select]` needs a selector, and a task with evidence and something else to predict.

use super::{Finder, path};
use crate::Result;
use crate::data::dataset::EVIDENCE;
use crate::task::prediction::OutputKind;

impl Finder<'_> {
    pub(super) fn select(&mut self) -> Result<()> {
        let (settings, top_level) = (self.settings, path(&[], &["select"]));
        let mut is_used = settings.select.is_none() || settings.tasks.is_empty();
        for (name, choice) in &settings.tasks {
            let (task, task_at) = (&choice.shared, path(&[], &["tasks", name]));
            let Some(select) = settings.select_for(task)? else {
                let reason = "a task without `heads` has no model that reads a selection";
                self.unused(&task_at, &[("select", !task.select.is_empty())], reason);
                continue;
            };
            is_used = true;
            let own = path(&task_at, &["select"]);
            let outputs = self.registry.tasks.build(choice)?.outputs();
            let (message, help) = if select.recipe.is_none() && select.model.is_none() {
                (
                    format!("task `{name}` selects nodes, but has no selector"),
                    "add `recipe = \"minilm-tree\"`, or `model` with the folder of a trained one",
                )
            } else if outputs.get(EVIDENCE) != Some(&OutputKind::Nodes) {
                (
                    format!("task `{name}` has no output `{EVIDENCE}` for a selector to give"),
                    "remove `select`, or write it in the other tasks' tables only",
                )
            } else if task.heads.keys().all(|head| head == EVIDENCE) {
                (
                    format!(
                        "the selector gives the evidence, so task `{name}` has nothing to predict"
                    ),
                    "add a head for another output, or run the selector's own recipe",
                )
            } else if select.shortlist.is_some_and(|shortlist| shortlist < select.top) {
                (
                    format!(
                        "the shortlist of task `{name}` is shorter than `top` = {}",
                        select.top
                    ),
                    "raise `shortlist`, or lower `top`",
                )
            } else {
                continue;
            };
            let at = if settings.select.is_some() { top_level.clone() } else { own.clone() };
            self.add(at, message, help).relies_on =
                vec![top_level.clone(), own, path(&task_at, &["heads"])];
        }
        if !is_used {
            let message = "no task has `heads`, so nothing reads the selected nodes".to_owned();
            self.add(top_level, message, "set `select = false`")
                .relies_on
                .push(path(&[], &["tasks"]));
        }
        Ok(())
    }
}

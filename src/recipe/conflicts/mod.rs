//! Settings that are each valid but cannot work together.

mod frozen;
mod graph;
mod infusion;
mod select;

use super::{Settings, TaskSettings};
use crate::component::{Catalog, Choice, Role, Shared};
use crate::data::input::{InputScope, InputSettings};
use crate::modules::encoded::ENCODER_STATES;
use crate::modules::head::{CHECKPOINT, HeadSettings};
use crate::support::wording::{quoted, suggest};
use crate::task::Outputs;
use crate::task::prediction::OutputKind;
use crate::train::Schedule;
use crate::{Registry, Result};

type KeyPath = Vec<String>;

fn path(base: &[String], keys: &[&str]) -> KeyPath {
    base.iter().cloned().chain(keys.iter().map(|key| key.to_string())).collect()
}

fn can_name_folder(name: &str) -> bool {
    !(name.is_empty() || name.starts_with('.') || name.contains(['/', '\\']))
}

pub(super) struct Conflict {
    pub at: KeyPath,
    pub message: String,
    pub help: String,
    /// The keys involved. If one is invalid, the conflict may be a side effect and is not reported.
    pub relies_on: Vec<KeyPath>,
}

pub(super) fn find(settings: &Settings, registry: &Registry) -> Result<Vec<Conflict>> {
    let mut encoder_states = ENCODER_STATES.map(str::to_owned).to_vec();
    if let Some(encoder) = &settings.encoder {
        encoder_states.extend(registry.encoders.build(encoder)?.states());
    }
    let mut finder = Finder { settings, registry, encoder_states, conflicts: Vec::new() };
    if settings.tasks.is_empty() && settings.encoder.is_none() {
        let help = "start from a shipped recipe, as in `extends = \"led-vanilla\"`";
        finder
            .add(Vec::new(), "the recipe has neither an encoder nor a task".into(), help)
            .relies_on
            .push(Vec::new());
    }
    let input = settings.input_for(None, registry)?;
    finder.infusion(&input)?;
    finder.input(&input, &|key| path(&[], &["input", key]));
    for (name, task) in &settings.tasks {
        finder.task(name, task)?;
    }
    finder.graph()?;
    finder.select()?;
    finder.frozen_encoder()?;
    finder.quantised_encoder();
    finder.unused_lora();
    Ok(finder.conflicts)
}

struct Finder<'a> {
    settings: &'a Settings,
    registry: &'a Registry,
    encoder_states: Vec<String>,
    conflicts: Vec<Conflict>,
}

impl Finder<'_> {
    fn add(&mut self, at: KeyPath, message: String, help: impl Into<String>) -> &mut Conflict {
        let index = self.conflicts.len();
        self.conflicts.push(Conflict { at, message, help: help.into(), relies_on: Vec::new() });
        &mut self.conflicts[index]
    }

    /// `written_at` gives the path of the table entry that a key of `input` came from.
    fn input(&mut self, input: &InputSettings, written_at: &dyn Fn(&str) -> KeyPath) {
        self.prompt(input, written_at("prompt"));
        let types = &input.node_types;
        for (alias, target) in input.aliases.iter().filter(|(_, target)| !types.contains(target)) {
            let message = format!("`{alias}` counts as `{target}`, which is not in `node_types`");
            self.add(path(&written_at("aliases"), &[alias]), message, suggest(target, types))
                .relies_on
                .push(written_at("node_types"));
        }
        let reaching: Vec<_> = types.iter().chain(input.aliases.keys()).collect();
        for (index, kind) in input
            .evidence
            .iter()
            .enumerate()
            .filter(|(_, kind)| !reaching.contains(kind) && !input.has_stand_in(kind))
        {
            let message =
                format!("`{kind}` nodes cannot be evidence, as they do not reach the model");
            let help = format!(
                "add the type to `node_types` or `aliases`, or {}",
                suggest(kind, &reaching)
            );
            let relies_on = ["node_types", "aliases", "evidence"].map(written_at).into();
            self.add(path(&written_at("evidence"), &[&index.to_string()]), message, help)
                .relies_on = relies_on;
        }
    }

    fn task(&mut self, name: &str, choice: &Choice<TaskSettings>) -> Result<()> {
        let (at, settings) = (path(&[], &["tasks", name]), &choice.shared);
        if !can_name_folder(name) {
            self.add(
                at.clone(),
                format!("`{name}` cannot name a task's folder"),
                "use letters, digits and `-`",
            );
        }
        let task = self.registry.tasks.build(choice)?;
        let data = &settings.data;
        let dataset = self.registry.datasets.build(data)?;
        let lacking: Vec<_> =
            task.needs().iter().filter(|need| !dataset.provides().contains(need)).collect();
        if !lacking.is_empty() {
            let message = format!(
                "task `{}` needs {}, which data set `{}` does not give",
                choice.name,
                quoted(lacking),
                data.name
            );
            self.add(
                path(&at, &["data", "type"]),
                message,
                "`docstruct components` lists the data sets",
            );
        }
        if data.shared.resplit.as_ref().is_some_and(|resplit| resplit.total() == 0.0) {
            self.add(
                path(&at, &["data", "resplit"]),
                "all shares of `resplit` are 0".into(),
                "give at least one split a share",
            );
        }
        self.folds(&at, settings);
        self.lengths(&at, settings);

        let input = self.settings.input_for(Some(choice), self.registry)?;
        let written_at =
            |key: &str| path(if settings.input.contains(key) { &at } else { &[] }, &["input", key]);
        self.input(&input, &written_at);
        let outputs = task.outputs();
        let selects_nodes = settings
            .heads
            .keys()
            .chain(settings.baselines.keys())
            .any(|name| outputs.get(name) == Some(&OutputKind::Nodes));
        if selects_nodes && input.evidence.is_empty() {
            let help = "list a type such as \"p\", or remove the head with `false`";
            self.add(
                written_at("evidence"),
                format!("task `{name}` selects evidence, but no node type may be evidence"),
                help,
            );
        }
        let ranks = |(name, head): (&String, &Choice<HeadSettings>)| {
            head.name == CHECKPOINT && outputs.get(name) == Some(&OutputKind::Nodes)
        };
        if settings.heads.iter().any(ranks) && input.scope != InputScope::Node {
            let message = format!(
                "task `{name}` ranks nodes with the head `checkpoint`, which has one score per segment"
            );
            let help = "set `scope = \"node\"`, or train a head of type `node-classifier`";
            self.add(written_at("scope"), message, help).relies_on.push(written_at("scope"));
        }
        if settings.pretrain.is_some() && input.scope != InputScope::Document {
            let help = format!("set `tasks.{name}.pretrain = false`");
            self.add(
                written_at("scope"),
                format!("task `{name}` pre-trains, which needs `scope = \"document\"`"),
                help,
            );
        }
        if settings.baselines.is_empty() && self.settings.encoder.is_none() {
            let help = format!(
                "add `[encoder]` with a `type`: {}",
                quoted(self.registry.encoders.names())
            );
            self.add(
                path(&[], &["encoder"]),
                "the recipe has no encoder, but a task needs one".into(),
                help,
            )
            .relies_on = vec![path(&[], &["encoder"]), path(&at, &["baselines"])];
        }
        if outputs.is_empty() {
            self.probes(&at, settings);
            return Ok(());
        }
        let for_probing =
            [("probes", !settings.probes.is_empty()), ("fit", settings.fit.is_some())];
        self.unused(&at, &for_probing, &format!("task `{}` does not probe", choice.name));
        if settings.baselines.is_empty() {
            self.heads(&at, settings, &outputs)
        } else {
            self.baselines(&at, settings, &outputs)
        }
    }

    fn lengths(&mut self, task_at: &[String], task: &TaskSettings) {
        let pretrain = task.pretrain.as_ref().map(|it| &it.schedule);
        let of_task = |it: &Schedule| {
            [("best_by", it.best_by.is_some()), ("fit_threshold", it.fit_threshold.is_some())]
        };
        let keys = pretrain.map(of_task).unwrap_or_default();
        for (key, _) in keys.into_iter().filter(|(_, is_set)| *is_set) {
            let message = format!("pre-training has only its loss, and so takes no `{key}`");
            self.add(path(task_at, &["pretrain", key]), message, "move it to `train`");
        }
        for (stage, schedule) in [("pretrain", pretrain), ("train", task.train.as_ref())] {
            let (problem, help) = match schedule.map(|it| (it.steps, it.epochs)) {
                Some((None, None)) => ("neither `steps` nor `epochs`", "add one of them"),
                Some((Some(_), Some(_))) => ("both `steps` and `epochs`", "remove one"),
                _ => continue,
            };
            let at = path(task_at, &[stage]);
            self.add(at.clone(), format!("`{stage}` has {problem}"), help).relies_on.push(at);
        }
    }

    fn folds(&mut self, task_at: &[String], task: &TaskSettings) {
        let (data, at) = (&task.data.shared, path(task_at, &["data", "folds"]));
        let name = task_at.join(".");
        if data.folds.is_some() && !task.probes.is_empty() {
            self.add(
                at,
                "probes draw their own examples from each split, so folds cannot be pooled".into(),
                format!(
                    "remove `folds`, and repeat the run with another `{name}.data.resplit.seed`"
                ),
            );
        } else if data.folds.is_some() && data.resplit.is_some() {
            self.add(
                at,
                "`folds` and `resplit` both divide the pooled splits".into(),
                format!("set `{name}.data.resplit = false`"),
            );
        }
    }

    fn repeats<S: Shared>(&mut self, list_at: &[String], choices: &[Choice<S>]) {
        for (index, choice) in choices.iter().enumerate() {
            if choices[..index].iter().any(|earlier| earlier.name == choice.name) {
                self.add(
                    path(list_at, &[&index.to_string()]),
                    format!("{} `{}` is listed twice", S::ROLE, choice.name),
                    "remove one",
                );
            }
        }
    }

    /// Reports each of a task's `keys` that is set but would have no effect, for `reason`.
    fn unused(&mut self, task_at: &[String], keys: &[(&str, bool)], reason: &str) {
        for (key, _) in keys.iter().filter(|(_, is_set)| *is_set) {
            let nothing = if *key == "probes" { "[]" } else { "false" };
            self.add(
                path(task_at, &[key]),
                format!("{reason}, and so takes no `{key}`"),
                format!("set `{}.{key} = {nothing}`", task_at.join(".")),
            );
        }
    }

    fn probes(&mut self, task_at: &[String], task: &TaskSettings) {
        let at = path(task_at, &["probes"]);
        if task.probes.is_empty() {
            self.add(
                at.clone(),
                "the task has no probes".into(),
                format!("list some of {}", quoted(self.registry.probes.names())),
            )
            .relies_on
            .push(task_at.into());
        }
        self.repeats(&at, &task.probes);
        let for_outputs = [
            ("heads", !task.heads.is_empty()),
            ("baselines", !task.baselines.is_empty()),
            ("train", task.train.is_some()),
        ];
        self.unused(task_at, &for_outputs, "probing keeps the encoder frozen");
    }

    fn heads(&mut self, task_at: &[String], task: &TaskSettings, outputs: &Outputs) -> Result<()> {
        let heads_at = path(task_at, &["heads"]);
        if task.heads.is_empty() {
            let help = format!("add a head for one of {}", quoted(outputs.keys()));
            self.add(heads_at, "the task has no heads".into(), help).relies_on.push(task_at.into());
            return Ok(());
        }
        if task.train.is_some() && task.heads.values().all(|head| head.shared.weight == 0.0) {
            self.add(
                heads_at.clone(),
                "every head has weight 0, so nothing would be learnt".into(),
                "raise a `weight`",
            );
        }
        for (name, choice) in &task.heads {
            let (at, head) = (path(&heads_at, &[name]), self.registry.heads.build(choice)?);
            self.pairing(
                &at,
                choice,
                &self.registry.heads,
                |head, kind| head.gives(kind),
                outputs,
            )?;
            self.reads(&at, &format!("head `{name}`"), &head.reads());
        }
        Ok(())
    }

    fn baselines(
        &mut self,
        task_at: &[String],
        task: &TaskSettings,
        outputs: &Outputs,
    ) -> Result<()> {
        let for_a_model = [
            ("heads", !task.heads.is_empty()),
            ("pretrain", task.pretrain.is_some()),
            ("train", task.train.is_some()),
        ];
        self.unused(task_at, &for_a_model, "a task with `baselines` has no model");
        for (name, choice) in &task.baselines {
            let at = path(task_at, &["baselines", name]);
            self.pairing(
                &at,
                choice,
                &self.registry.baselines,
                |baseline, kind| baseline.gives(kind),
                outputs,
            )?;
        }
        Ok(())
    }

    /// Checks that the component at `at` can give the output that its key names.
    fn pairing<R: Role + ?Sized, S>(
        &mut self,
        at: &[String],
        choice: &Choice<S>,
        catalog: &Catalog<R>,
        gives: impl Fn(&R, &OutputKind) -> bool,
        outputs: &Outputs,
    ) -> Result<()> {
        let name = &at[at.len() - 1];
        let Some(kind) = outputs.get(name) else {
            self.add(
                at.into(),
                format!("the task has no output `{name}`"),
                suggest(name, outputs.keys()),
            );
            return Ok(());
        };
        if !gives(&*catalog.build(choice)?, kind) {
            let able = catalog.names().filter(|other| {
                catalog.build_default(other).is_ok_and(|other| gives(&other, kind))
            });
            let message = format!(
                "`{name}` is {}, which {} `{}` cannot give",
                kind.describe(),
                R::NAME,
                choice.name
            );
            self.add(path(at, &["type"]), message, format!("choose from {}", quoted(able)));
        }
        Ok(())
    }
}

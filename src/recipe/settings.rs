//! The tables of a recipe. Doc comments here are the help in the JSON Schema.

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::component::{Choice, Override, Role, Shared};
use crate::data::dataset::{DataSettings, Location};
use crate::data::input::denoising::Noise;
use crate::data::input::{Infusion, InputSettings};
use crate::modules::auxiliary::RECIPE_FORMAT;
use crate::modules::backbone::{EncoderSettings, Learns};
use crate::modules::graph::Modules;
use crate::modules::head::{self, HeadSettings};
use crate::nn::Adapter;
use crate::probing::FitSettings;
use crate::task::Task;
use crate::task::baseline::BaselineSettings;
use crate::task::prediction::OutputKind;
use crate::task::probe::ProbeSettings;
use crate::train::optimizer::OptimizerSettings;
use crate::train::{Runtime, Schedule};
use crate::{Registry, Result};

/// A docstruct recipe: one model configuration, and the tasks to run it on.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Settings {
    /// Each task is run once per seed.
    #[serde(default = "default_seeds")]
    #[schemars(length(min = 1), extend("uniqueItems" = true))]
    pub seeds: Vec<u64>,
    pub encoder: Option<Choice<EncoderSettings>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lora: Option<Adapter>,
    #[serde(default)]
    pub input: InputSettings,
    #[serde(default)]
    pub infusion: Infusion,
    /// Graph modules, by the name of the state that each gives.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub graph: Modules,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub select: Option<SelectSettings>,
    #[serde(default)]
    pub optimizer: OptimizerSettings,
    #[serde(default)]
    pub runtime: Runtime,
    /// The tasks, by the name of their run folder.
    #[serde(default)]
    pub tasks: IndexMap<String, Choice<TaskSettings>>,
}

impl Settings {
    /// Gives settings that mean the same one form, so that they have one identity.
    pub(super) fn normalized(mut self, registry: &Registry) -> Result<Self> {
        for task in self.tasks.values_mut() {
            for (name, kind) in registry.tasks.build(task)?.outputs() {
                let head = task.shared.heads.get_mut(&name).filter(|_| kind != OutputKind::Summary);
                head.map_or(Ok(()), |head| head::complete_search(head, Default::default()))?;
            }
        }
        if self.encoder.as_ref().is_some_and(|it| it.shared.learns == Learns::Lora) {
            self.lora.get_or_insert_default();
        }
        for TaskSettings { train, pretrain, .. } in self.tasks.values_mut().map(|it| &mut it.shared)
        {
            let pretrain = pretrain.as_mut().map(|it| &mut it.schedule);
            train.iter_mut().chain(pretrain).for_each(Schedule::normalize);
        }
        for fit in self.tasks.values_mut().filter_map(|task| task.shared.fit.as_mut()) {
            fit.train_tables &= !self.infusion.emb.is_empty();
        }
        Ok(self)
    }

    /// The `select` settings of `task`, if it has a model that reads selected nodes.
    pub fn select_for(&self, task: &TaskSettings) -> Result<Option<SelectSettings>> {
        let selects = !task.heads.is_empty() && (self.select.is_some() || !task.select.is_empty());
        selects.then(|| task.select.apply(&self.select.clone().unwrap_or_default())).transpose()
    }

    /// The input settings of `task`, or else those outside any task. Unless they say otherwise, a
    /// user's own data is read whole. Benchmarks and probes keep to the types of their papers.
    pub fn input_for(
        &self,
        task: Option<&Choice<TaskSettings>>,
        registry: &Registry,
    ) -> Result<InputSettings> {
        let (mut input, tasks) = match task {
            Some(task) => (task.shared.input.apply(&self.input)?, vec![task]),
            None => (self.input.clone(), self.tasks.values().collect()),
        };
        let mut is_own_data = true;
        input.text_alone = !tasks.is_empty();
        for choice @ Choice { shared: task, .. } in tasks {
            input.text_alone &=
                registry.tasks.build(choice)?.outputs().values().any(OutputKind::reads_text_alone);
            is_own_data &=
                task.probes.is_empty() && !registry.datasets.build(&task.data)?.is_benchmark();
        }
        if is_own_data {
            input.read_every_type();
        }
        Ok(input.normalized())
    }
}

fn default_seeds() -> Vec<u64> {
    vec![42]
}

/// What to learn, from which data, and for how long.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TaskSettings {
    pub data: Choice<DataSettings>,
    /// A head for each output of the task that is wanted, by the output's name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub heads: IndexMap<String, Choice<HeadSettings>>,
    /// In place of `heads`: a baseline for each output that is wanted. No model is loaded.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub baselines: IndexMap<String, Choice<BaselineSettings>>,
    /// For the task `probing`, in place of `heads`: what to ask of the frozen encoder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<Choice<ProbeSettings>>,
    /// Keys of `[input]` that differ in this task.
    #[serde(default, skip_serializing_if = "Override::is_empty")]
    pub input: Override<InputSettings>,
    /// Keys of `[select]` that differ in this task.
    #[serde(default, skip_serializing_if = "Override::is_empty")]
    pub select: Override<SelectSettings>,
    /// Further pre-training on the training documents, before fine-tuning or probing.
    pub pretrain: Option<Pretraining>,
    /// Fine-tuning on the task.
    pub train: Option<Schedule>,
    /// Training the `probes`.
    pub fit: Option<FitSettings>,
}

impl TaskSettings {
    /// Whether the task trains its model.
    pub fn trains(&self) -> bool {
        self.train.is_some() || self.pretrain.is_some()
    }

    /// Whether the task's probes train `emb` tables, and so cannot use cached encoder states.
    pub fn trains_tables(&self) -> bool {
        self.fit.as_ref().is_some_and(|fit| fit.train_tables)
    }

    /// The names of the states that the task's heads read.
    pub fn reads(&self, registry: &Registry) -> Result<Vec<String>> {
        let heads = self.heads.values().map(|choice| Ok(registry.heads.build(choice)?.reads()));
        heads.flatten_ok().collect()
    }
}

impl Shared for TaskSettings {
    const ROLE: &'static str = <dyn Task>::NAME;
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Pretraining {
    #[serde(flatten)]
    pub schedule: Schedule,
    /// Pre-training has a seed of its own, so that all of the recipe's `seeds` share it.
    #[serde(default)]
    pub seed: u64,
    #[serde(default)]
    pub noise: Noise,
}

/// A second model, the selector, ranks the document's nodes. The recipe's model reads only the best
/// of them, under their headings, and they are its evidence.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SelectSettings {
    /// The selector's recipe. Its head `evidence` is trained on this task's training split.
    #[schemars(extend("format" = RECIPE_FORMAT))]
    pub recipe: Option<String>,
    /// The task of `recipe` that gives the selector's head, input and training. By default it is
    /// the one with this task's name, or else the first.
    pub task: Option<String>,
    /// The profiles to apply to `recipe`.
    pub profiles: Vec<String>,
    /// Keys to set in `recipe`, each as `--set` takes it.
    pub set: Vec<String>,
    /// The `model` folder of a finished run with a head `evidence`. With it, `recipe` is not used.
    pub model: Option<Location>,
    /// How many nodes to read.
    #[schemars(range(min = 1))]
    pub top: usize,
    /// Lets the selector see only this many nodes: those that BM25 ranks best, with their headings.
    #[schemars(range(min = 1))]
    pub shortlist: Option<usize>,
    /// In training, reads the gold evidence in place of the worst selected nodes.
    pub gold: bool,
}

impl Default for SelectSettings {
    fn default() -> Self {
        Self {
            recipe: None,
            task: None,
            profiles: Vec::new(),
            set: Vec::new(),
            model: None,
            top: 3,
            shortlist: None,
            gold: true,
        }
    }
}

//! The keys of a sweep file. Doc comments here are the help in the JSON Schema.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Registry;
use crate::component::schema_of;
use crate::recipe::schema::of_file;

/// A docstruct sweep: a run for each recipe, point of the grid, task and seed.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "values are read from the tree, which knows their lines")]
pub(super) struct Settings {
    #[schemars(flatten)]
    runs: Group,
    /// Groups of runs, by names of your choice. The keys at the top of the file are then only their
    /// defaults: `set` and `grid` merge, and the others are replaced.
    group: Option<IndexMap<String, Group>>,
    /// How many GPUs train each run together, by default `slurm.gpus`. Without GPUs, it is the
    /// number of ranks on the CPU.
    #[schemars(range(min = 1, max = 64))]
    gpus: Option<u8>,
    slurm: Option<Slurm>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "values are read from the tree, which knows their lines")]
struct Group {
    /// Recipe files relative to this one, or shipped recipes by name.
    #[schemars(length(min = 1), extend("uniqueItems" = true))]
    recipes: Option<Vec<String>>,
    /// Each recipe runs those of these tasks that it has. By default it runs all of its own.
    #[schemars(length(min = 1), extend("uniqueItems" = true))]
    tasks: Option<Vec<String>>,
    /// The seeds to run, in place of each recipe's `seeds`.
    #[schemars(length(min = 1), extend("uniqueItems" = true))]
    seeds: Option<Vec<u64>>,
    /// A profile of the recipes, or several, to apply before those of `--profile`.
    profile: Option<Names>,
    /// Keys of a recipe to set in every run, such as `runtime.precision = "bf16"`.
    set: Option<Map<String, Value>>,
    /// Keys of a recipe, each with a list of values, such as `optimizer.lr = [1e-5, 3e-5]`. Every
    /// combination is run.
    grid: Option<Map<String, Value>>,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "values are read from the tree, which knows their lines")]
enum Names {
    One(String),
    Several(Vec<String>),
}

/// The resources that `sweep --slurm` requests for each job. Unset keys get the cluster's defaults.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Slurm {
    /// The partition, or several with commas between them.
    pub partition: Option<String>,
    /// The account to charge.
    pub account: Option<String>,
    /// The GPUs of each job, on one node, or 0 to run on the CPU. The sweep's own `gpus` comes first,
    /// unless this is 0.
    #[schemars(range(max = 64))]
    pub gpus: u8,
    /// The type of GPU as the cluster names it, such as "a100".
    pub gpu_type: Option<String>,
    /// The number of CPU cores.
    #[schemars(range(min = 1))]
    pub cpus: Option<u32>,
    /// Main memory with its unit, such as "32G".
    pub memory: Option<String>,
    /// The time limit, as "HH:MM:SS" or "D-HH:MM:SS". A run that needs longer is requeued.
    pub time: Option<String>,
    /// How long before the time limit a run stops, to save its state.
    #[schemars(range(min = 1, max = 65535))]
    pub save_seconds: u32,
    /// The most times that a job is requeued at its time limit. Restarts after pre-emption count
    /// too.
    #[schemars(range(max = 1_000_000))]
    pub max_requeues: u32,
    /// Further arguments for `sbatch`, such as "--qos=long".
    pub options: Vec<String>,
}

impl Default for Slurm {
    fn default() -> Self {
        Self {
            partition: None,
            account: None,
            gpus: 1,
            gpu_type: None,
            cpus: None,
            memory: None,
            time: None,
            save_seconds: 120,
            max_requeues: 100,
            options: Vec::new(),
        }
    }
}

pub(crate) fn schema(registry: &Registry) -> Value {
    let extends = "Sweeps to start from, left to right: files relative to this one, or shipped sweeps by name.";
    of_file(&schema_of::<Settings>(), "docstruct sweep", extends, registry)
}

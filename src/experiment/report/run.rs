//! One seed of one recipe on one task, from a run folder or from rows of a CSV file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::name::RecipeName;
use super::statistics::TalliedMetric;
use crate::Metrics;
use crate::component::Choice;
use crate::data::dataset::Split;

pub(super) struct Run {
    pub recipe: RecipeName,
    pub task: String,
    /// The published probing scores have none.
    pub seed: Option<u64>,
    /// Its folder or CSV file.
    pub path: PathBuf,
    /// What the report calls its CSV file, if it is from one.
    pub sheet: Option<String>,
    /// Without empty splits.
    pub scores: BTreeMap<Split, Metrics>,
    pub settings: Option<Settings>,
    /// The task's type and its settings, as the manifest has them.
    pub task_settings: Option<Choice<()>>,
    /// Whether its predictions come from baselines, which have no weights that a seed could change.
    pub is_baseline: bool,
    pub details: Details,
}

/// What a run folder may hold beside its scores.
#[derive(Default)]
pub(super) struct Details {
    pub tallies: BTreeMap<Split, TalliedSplit>,
    /// By group of questions.
    pub breakdown: BTreeMap<Split, BTreeMap<String, Subset>>,
    /// By probe, first layer first.
    pub layer_weights: IndexMap<String, Vec<f64>>,
    pub curves: Vec<Curve>,
}

pub(super) struct TalliedSplit {
    /// Sorted, and in the order of each tally's entries.
    pub documents: Vec<String>,
    pub metrics: BTreeMap<String, TalliedMetric>,
}

#[derive(Deserialize)]
pub(super) struct Subset {
    pub examples: usize,
    /// The average size of its documents.
    pub mean: Option<f64>,
    pub metrics: Metrics,
}

pub(super) struct Curve {
    pub title: String,
    /// `step` or `epoch`.
    pub unit: &'static str,
    pub points: Vec<(f64, f64)>,
}

/// All that decides a run's result apart from its seed, by dotted key.
#[derive(PartialEq)]
pub(super) struct Settings(BTreeMap<String, Value>);

impl Settings {
    /// The `protocol` tells apart runs that two releases scored in different ways.
    pub fn of(identity: &Value, protocol: &Value) -> Self {
        let mut settings = Self(BTreeMap::new());
        settings.add("", identity);
        settings.add("task.protocol", protocol);
        settings.0.remove("seed");
        settings
    }

    /// A null counts as absent, so that a setting added by a later version parts no runs.
    fn add(&mut self, key: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::Object(table) => table.iter().for_each(|(inner, value)| {
                self.add(format!("{key}.{inner}").trim_start_matches('.'), value);
            }),
            _ => drop(self.0.insert(key.to_owned(), value.clone())),
        }
    }

    pub fn max_tokens(&self) -> Option<u64> {
        self.0.get("encoder.max_tokens")?.as_u64()
    }

    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        let keys = self.0.keys().chain(other.0.keys()).unique();
        keys.filter(|&key| self.0.get(key) != other.0.get(key)).map(String::as_str).collect()
    }
}

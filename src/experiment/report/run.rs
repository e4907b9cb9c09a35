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
use crate::experiment::run::{RunKind, StoredIdentity};

const CONTROL: &str = "infusion.control";

pub(super) struct FinishedRun {
    pub recipe: RecipeName,
    pub task: String,
    /// `None` for a CSV row without a seed, as in the published probing scores.
    pub seed: Option<u64>,
    /// The run's folder or CSV file.
    pub path: PathBuf,
    /// For a run from a CSV file, the report's name for that file.
    pub csv_file: Option<String>,
    /// The metrics of each split that has some.
    pub scores: BTreeMap<Split, Metrics>,
    /// `None` for a run from a CSV file.
    pub settings: Option<Settings>,
    pub details: Details,
}

impl FinishedRun {
    /// Whether the predictions come from baselines, which have no weights that a seed could change.
    pub fn is_baseline(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.kind == RunKind::Baselines)
    }
}

/// What a run folder may hold beside its scores.
#[derive(Default)]
pub(super) struct Details {
    pub tallies: BTreeMap<Split, TalliedSplit>,
    /// The scores of each named subset of the questions.
    pub breakdown: BTreeMap<Split, BTreeMap<String, Subset>>,
    /// Each probe's weights of the encoder's layers, first layer first.
    pub layer_weights: IndexMap<String, Vec<f64>>,
    pub curves: Vec<Curve>,
}

pub(super) struct TalliedSplit {
    /// The sorted document ids, in the order of each tally's entries.
    pub documents: Vec<String>,
    pub metrics: BTreeMap<String, TalliedMetric>,
}

#[derive(Deserialize)]
pub(super) struct Subset {
    pub examples: usize,
    /// The average size of the subset's documents.
    pub mean: Option<f64>,
    pub metrics: Metrics,
}

pub(super) struct Curve {
    pub title: String,
    /// `step` or `epoch`.
    pub unit: &'static str,
    pub points: Vec<(f64, f64)>,
}

/// All that decides a run's result apart from its seed.
pub(super) struct Settings {
    kind: RunKind,
    /// The task's type and own settings.
    pub task: Option<Choice<()>>,
    /// Every value of the identity, by dotted key.
    values: BTreeMap<String, Value>,
}

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl Settings {
    /// `protocol` and `fits_threshold` tell apart runs that two releases did in different ways.
    pub fn of(identity: &StoredIdentity, protocol: &Value, fits_threshold: &Value) -> Self {
        let mut settings =
            Self { kind: identity.kind(), task: identity.task(), values: BTreeMap::new() };
        settings.add("", identity.as_json());
        settings.add("task.protocol", protocol);
        settings.add("train.fits_threshold", fits_threshold);
        settings.values.remove("seed");
        settings
    }

    /// A null counts as absent, so that runs from before a setting existed are pooled with others.
    fn add(&mut self, key: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::Object(table) => table.iter().for_each(|(inner, value)| {
                self.add(format!("{key}.{inner}").trim_start_matches('.'), value);
            }),
            _ => drop(self.values.insert(key.to_owned(), value.clone())),
        }
    }

    pub fn best_by(&self) -> Option<&str> {
        self.values.get("train.best_by")?.as_str()
    }

    pub fn is_shuffled(&self) -> bool {
        self.values.contains_key(CONTROL)
    }

    /// Whether these are the settings of `other` with shuffled structure.
    pub fn is_control_for(&self, other: &Self) -> bool {
        self.is_shuffled() && self.differences(other) == [CONTROL]
    }

    pub fn max_tokens(&self) -> Option<u64> {
        self.values.get("encoder.max_tokens")?.as_u64()
    }

    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        let keys = self.values.keys().chain(other.values.keys()).unique();
        let differs = |key: &&String| self.values.get(*key) != other.values.get(*key);
        keys.filter(differs).map(String::as_str).collect()
    }
}

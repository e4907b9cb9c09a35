//! The files of one run.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::identity::{Identity, differences};
use super::manifest::Manifest;
use crate::data::dataset::Split;
pub(crate) use crate::model::RECIPE_FILE;
use crate::support::{files, secrets, stored, wording};
use crate::task::{Breakdown, Metrics, Record, Tallies};
use crate::train::events::{self, Events};
use crate::train::{LOG_FILE, PredictionLog};
use crate::{ProbeReport, Recipe, Result};

pub(crate) const FORMAT: u32 = 1;
pub(crate) const MANIFEST_FILE: &str = "manifest.json";
pub(crate) const METRICS_FILE: &str = "metrics.json";
pub(crate) const PROBES_FILE: &str = "probes.json";
const PROBE_WEIGHTS_FILE: &str = "probes.safetensors";
pub(crate) const TALLIES_FILE: &str = "tallies.json";
pub(crate) const BREAKDOWN_FILE: &str = "breakdown.json";
const MODEL_FOLDER: &str = "model";
const STATE_FOLDER: &str = "state";
const PREDICTION_LOG_FOLDER: &str = "predicting";
const SELECTING_FOLDER: &str = "selecting";
const FOLDS_FOLDER: &str = "folds";
const REPLACEMENT_FOLDER: &str = ".replacement";
const FORCE_MARK_FILE: &str = ".forced";

/// A run's `metrics.json`.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scores {
    format: u32,
    /// The task's name in the recipe.
    pub task: String,
    /// The run's seed.
    pub seed: u64,
    /// The metrics on dev; empty without a dev split.
    pub dev: Metrics,
    /// The metrics on test; empty without a test split.
    pub test: Metrics,
}

impl Scores {
    pub(super) fn new(task: &str, seed: u64) -> Self {
        Self {
            format: FORMAT,
            task: task.to_owned(),
            seed,
            dev: Metrics::new(),
            test: Metrics::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct ProbesFile {
    format: u32,
    probes: IndexMap<String, ProbeReport>,
}

/// A file with one entry for dev and one for test.
#[derive(Serialize, Deserialize)]
pub(crate) struct BySplit<T> {
    format: u32,
    pub dev: T,
    pub test: T,
}

impl<T: Default> BySplit<T> {
    pub fn new() -> Self {
        Self { format: FORMAT, dev: T::default(), test: T::default() }
    }

    pub fn of(&mut self, split: Split) -> &mut T {
        if split == Split::Dev { &mut self.dev } else { &mut self.test }
    }
}

pub(crate) struct RunFolder(PathBuf);

impl RunFolder {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn model(&self) -> PathBuf {
        self.0.join(MODEL_FOLDER)
    }

    pub fn state(&self) -> PathBuf {
        self.0.join(STATE_FOLDER)
    }

    /// The folder of the predictions so far, while the final evaluation is unfinished.
    pub fn prediction_logs(&self) -> PathBuf {
        self.0.join(PREDICTION_LOG_FOLDER)
    }

    pub fn prediction_log(&self, split: Split) -> PredictionLog<'static> {
        PredictionLog::new(self.prediction_logs().join(format!("{split}.jsonl")))
    }

    /// The folder of the selections so far, and of a fold's selector, while the run is unfinished.
    pub fn selecting(&self) -> PathBuf {
        self.0.join(SELECTING_FOLDER)
    }

    /// The folder of one of the runs that make up a cross-validation.
    pub fn part(&self, name: &str) -> Self {
        Self(self.0.join(FOLDS_FOLDER).join(name))
    }

    /// The evidence threshold that a fold has fitted, which outlasts the fold's model.
    pub fn threshold(&self) -> PathBuf {
        self.0.join("threshold.json")
    }

    /// Where a run that is to replace this one lies until it is finished.
    pub fn replacement(&self) -> Self {
        Self(self.0.join(REPLACEMENT_FOLDER))
    }

    /// The folder that will hold this run once it is finished.
    pub fn destination(&self) -> Self {
        let replaced = self.0.parent().filter(|_| self.0.ends_with(REPLACEMENT_FOLDER));
        Self(replaced.unwrap_or(&self.0).to_owned())
    }

    /// The file that names the unfinished `--force` command that this run is from.
    pub fn force_mark(&self) -> PathBuf {
        self.0.join(FORCE_MARK_FILE)
    }

    pub fn log(&self) -> PathBuf {
        self.0.join(LOG_FILE)
    }

    pub fn predictions(&self, split: Split) -> PathBuf {
        self.0.join(format!("predictions-{split}.jsonl"))
    }

    pub fn submission(&self, split: Split) -> PathBuf {
        self.0.join(format!("submission-{split}.json"))
    }

    /// Every path that a run writes. `metrics.json`, which marks the run as finished, is first, and
    /// the manifest is last.
    pub(crate) fn contents(&self) -> Vec<PathBuf> {
        let named = [
            METRICS_FILE,
            MODEL_FOLDER,
            STATE_FOLDER,
            PREDICTION_LOG_FOLDER,
            FOLDS_FOLDER,
            SELECTING_FOLDER,
            LOG_FILE,
            RECIPE_FILE,
            PROBES_FILE,
            PROBE_WEIGHTS_FILE,
            TALLIES_FILE,
            BREAKDOWN_FILE,
            FORCE_MARK_FILE,
        ]
        .map(|name| self.0.join(name));
        itertools::chain!(
            named,
            events::files_in(&self.0),
            Split::ALL.map(|split| self.predictions(split)),
            Split::ALL.map(|split| self.submission(split)),
            [self.0.join(MANIFEST_FILE)]
        )
        .collect()
    }

    /// Describes the run in the folder, unless the folder is unused or its run has `identity`.
    pub(super) fn other_run(&self, identity: &Identity) -> Result<Option<String>> {
        let Some(stored) = Manifest::read(&self.manifest())? else {
            let is_used = self.contents().iter().any(|file| file.exists());
            return Ok(is_used.then(|| "without a manifest".to_owned()));
        };
        let changed = identity.differences(&stored.identity);
        let doubt = identity.doubt_about(&stored.identity).map(|doubt| format!("; {doubt}"));
        let (keys, doubt) = (wording::quoted(&changed), doubt.unwrap_or_default());
        Ok((!changed.is_empty()).then(|| format!("that differs in {keys}{doubt}")))
    }

    /// The keys in which the recipe of the folder's run differs from `recipe`.
    pub fn changed_keys(&self, recipe: &Recipe) -> Vec<String> {
        let both = self.stored_recipe().zip(recipe.to_json().ok());
        both.map(|(old, new)| differences(&old, &new)).unwrap_or_default()
    }

    /// The run's recipe, without the secrets that version 0.1.0 stored, if it can be read.
    pub(super) fn stored_recipe(&self) -> Option<Value> {
        toml::from_str(&files::read_text(&self.recipe()).ok()?).ok().map(secrets::redact_json)
    }

    pub fn is_finished(&self) -> bool {
        self.0.join(METRICS_FILE).exists()
    }

    pub fn manifest(&self) -> PathBuf {
        self.0.join(MANIFEST_FILE)
    }

    pub fn recipe(&self) -> PathBuf {
        self.0.join(RECIPE_FILE)
    }

    /// How the run's scores were computed.
    pub fn protocol(&self) -> Result<Option<String>> {
        Ok(Manifest::read(&self.manifest())?.and_then(|it| it.protocol().map(String::from)))
    }

    pub fn scores(&self) -> Result<Option<Scores>> {
        self.read(METRICS_FILE)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let remedy = format!("delete the folder's {METRICS_FILE}, and the run is scored again");
        stored::read_if_there(&self.0.join(name), FORMAT, &remedy)
    }

    pub fn write_predictions(&self, split: Split, records: &[Record]) -> Result<()> {
        files::write_json_lines(&self.predictions(split), records)
    }

    /// Writes the tallies of each split by document.
    pub fn write_tallies(&self, tallies: &BySplit<IndexMap<String, Tallies>>) -> Result<()> {
        files::write_text(&self.0.join(TALLIES_FILE), &(serde_json::to_string(tallies)? + "\n"))
    }

    pub fn write_breakdown(&self, groups: &BySplit<Breakdown>) -> Result<()> {
        if groups.dev.is_empty() && groups.test.is_empty() {
            return Ok(());
        }
        files::write_json(&self.0.join(BREAKDOWN_FILE), groups)
    }

    /// The scores by group of examples on test, or else on dev.
    pub fn breakdown(&self) -> Result<Breakdown> {
        let file = self.read::<BySplit<Breakdown>>(BREAKDOWN_FILE)?;
        Ok(file
            .map(|file| if file.test.is_empty() { file.dev } else { file.test })
            .unwrap_or_default())
    }

    pub fn probe_weights(&self) -> PathBuf {
        self.0.join(PROBE_WEIGHTS_FILE)
    }

    pub fn write_probe_reports(&self, probes: IndexMap<String, ProbeReport>) -> Result<()> {
        files::write_json(&self.0.join(PROBES_FILE), &ProbesFile { format: FORMAT, probes })
    }

    pub fn probe_reports(&self) -> Result<IndexMap<String, ProbeReport>> {
        Ok(self.read::<ProbesFile>(PROBES_FILE)?.map(|file| file.probes).unwrap_or_default())
    }

    /// Writes the scores, which marks the run as finished.
    pub fn finish(&self, scores: &Scores) -> Result<()> {
        if !self.log().exists() {
            files::write_text(&self.log(), "")?;
        } else if events::files_in(&self.0).is_empty() {
            // Only the training loop writes TensorBoard events as it goes.
            Events::mirror(&self.log())?;
        }
        files::write_json(&self.0.join(METRICS_FILE), scores)?;
        self.tidy()
    }

    /// Deletes what only an unfinished run needs.
    pub fn tidy(&self) -> Result<()> {
        files::remove(&self.prediction_logs())?;
        files::remove(&self.selecting())
    }
}

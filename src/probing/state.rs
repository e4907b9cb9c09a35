//! The training state of all probes, from which interrupted fitting resumes exactly.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::Tensor;

use crate::Result;
use crate::nn::{Weights, weights};
use crate::support::files;
use crate::support::stored::{self, TRAINING_STATE_FILE};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Position {
    format: u32,
    /// The epochs that are finished, with their pass over dev.
    pub epochs: usize,
    /// The batches that are finished in the epoch after those.
    pub batches: usize,
    pub probes: Vec<ProbePosition>,
    /// A line per probe and finished epoch.
    pub log: Vec<Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ProbePosition {
    pub steps: usize,
    pub best_epoch: usize,
    pub best_loss: Option<f64>,
}

/// The state's file, and the tensors that it holds: weights, moments and the best weights.
pub(super) struct Store {
    folder: PathBuf,
    tensors: Vec<(String, Tensor)>,
    saved_at: Instant,
}

impl Store {
    pub fn new(folder: &Path, tensors: Vec<(String, Tensor)>) -> Self {
        Self { folder: folder.to_owned(), tensors, saved_at: Instant::now() }
    }

    /// Restores the tensors and returns their position, or the start if no state was saved.
    pub fn load(&self, probes: usize) -> Result<Position> {
        let path = self.folder.join(TRAINING_STATE_FILE);
        if !path.exists() {
            files::remove(&self.folder)?;
            let probes = vec![ProbePosition::default(); probes];
            return Ok(Position { format: FORMAT, epochs: 0, batches: 0, probes, log: Vec::new() });
        }
        let remedy =
            format!("restore it, or delete {} to start this stage again", self.folder.display());
        let file = Weights::open_verified(&path).map_err(|error| anyhow!("{error:#}; {remedy}"))?;
        let note = file.note.as_deref().unwrap_or_default();
        let position = stored::parse(note, &path, FORMAT, &remedy)?;
        for (name, tensor) in &self.tensors {
            tensor.detach().f_copy_(&file.get(name)?)?;
        }
        Ok(position)
    }

    pub fn save(&mut self, position: &Position) -> Result<()> {
        let (path, note) =
            (self.folder.join(TRAINING_STATE_FILE), serde_json::to_string(position)?);
        weights::save_with_checksums(&path, &self.tensors, Some(note))?;
        self.saved_at = Instant::now();
        Ok(())
    }

    /// Saves if the last save is at least `minutes` ago.
    pub fn save_after(&mut self, minutes: f64, position: &Position) -> Result<()> {
        let is_due = self.saved_at.elapsed().as_secs_f64() >= 60.0 * minutes;
        if is_due { self.save(position) } else { Ok(()) }
    }
}

//! The training state, from which an interrupted stage resumes exactly.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use serde::{Deserialize, Serialize};

use super::optimizer::AdamW;
use crate::Result;
use crate::nn::{Parameters, Weights, weights};
use crate::support::stored::{self, TRAINING_STATE_FILE};
use crate::support::{files, ranks};

const FORMAT: u32 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Position {
    /// Optimizer steps taken.
    pub step: usize,
    pub validated_step: usize,
    pub best: Option<Best>,
    /// The validations since the last one that beat all before it.
    #[serde(default)]
    pub stale: usize,
    pub log_bytes: u64,
}

impl Position {
    /// The work done so far. It is equal for two positions with no training or validation between
    /// them.
    pub fn progress(&self) -> [usize; 2] {
        [self.step, self.validated_step]
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Best {
    pub step: usize,
    pub merit: f64,
}

#[derive(Serialize, Deserialize)]
struct Note<P> {
    format: u32,
    position: P,
}

/// Whether a stage has saved a state in `folder`, which then has all of the model's trainable
/// weights.
pub(crate) fn has_state(folder: &Path) -> bool {
    folder.join(TRAINING_STATE_FILE).exists()
}

pub(super) struct Store<'a> {
    folder: &'a Path,
    parameters: &'a Parameters,
}

impl<'a> Store<'a> {
    pub fn new(folder: &'a Path, parameters: &'a Parameters) -> Self {
        Self { folder, parameters }
    }

    pub fn save(&self, position: &Position, optimizer: &AdamW) -> Result<()> {
        let mut tensors = self.parameters.trainable();
        tensors.extend(optimizer.moments());
        let note = serde_json::to_string(&Note { format: FORMAT, position })?;
        weights::save_with_checksums(&self.folder.join(TRAINING_STATE_FILE), &tensors, Some(note))?;
        // An earlier best checkpoint may go only now that the saved position no longer names it.
        self.prune(position)
    }

    /// Restores weights and moments, if a state was saved, and drops all that came after it.
    pub fn load(&self, optimizer: &mut AdamW) -> Result<Option<Position>> {
        if !ranks::lead(|| Ok(has_state(self.folder)))? {
            return ranks::lead(|| files::remove(self.folder)).map(|()| None);
        }
        let path = self.folder.join(TRAINING_STATE_FILE);
        let weights = self.open(&path)?;
        let note = weights.note.as_deref().unwrap_or_default();
        let Note::<Position> { position, .. } = stored::parse(note, &path, FORMAT, &self.remedy())?;
        // Opening verifies the best checkpoint, so damage shows now and not after training.
        position.best.map(|best| self.open(&self.best_file(best))).transpose()?;
        self.restore(&weights)?;
        for (name, mut moment) in optimizer.moments() {
            moment.f_copy_(&weights.get(&name)?)?;
        }
        ranks::lead(|| self.prune(&position))?;
        Ok(Some(position))
    }

    /// The file for the dev predictions of the validation after `step`.
    pub fn prediction_log(&self, step: usize) -> PathBuf {
        self.folder.join(format!("dev-{step}.jsonl"))
    }

    pub fn save_best(&self, best: Best) -> Result<()> {
        weights::save_with_checksums(&self.best_file(best), &self.parameters.trainable(), None)
    }

    pub fn restore_best(&self, best: Best) -> Result<()> {
        self.restore(&self.open(&self.best_file(best))?)
    }

    fn restore(&self, weights: &Weights) -> Result<()> {
        self.parameters.restore(weights, |name| self.parameters.is_trainable(name))
    }

    /// Deletes all that `position` does not need. A prediction log of a later step must go too: on
    /// a GPU, taking the steps again gives other weights.
    fn prune(&self, position: &Position) -> Result<()> {
        let mut needed =
            vec![self.folder.join(TRAINING_STATE_FILE), self.prediction_log(position.step)];
        needed.extend(position.best.map(|best| self.best_file(best)));
        for entry in std::fs::read_dir(self.folder)? {
            let path = entry?.path();
            if !needed.contains(&path) {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    fn open(&self, path: &Path) -> Result<Weights> {
        Weights::open_verified(path).map_err(|error| anyhow!("{error:#}; {}", self.remedy()))
    }

    fn remedy(&self) -> String {
        format!("restore it, or delete {} to start this stage again", self.folder.display())
    }

    fn best_file(&self, best: Best) -> PathBuf {
        self.folder.join(format!("best-{}.safetensors", best.step))
    }
}

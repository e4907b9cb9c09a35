//! What an interrupted stage needs to go on as if nothing had happened.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::optimizer::AdamW;
use crate::Result;
use crate::nn::{Parameters, Weights, weights};
use crate::support::files;

const FORMAT: u32 = 1;
/// Weights, moments and position share one file, so that one rename replaces them together.
const LAST_FILE: &str = "last.safetensors";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Position {
    /// Optimizer steps taken.
    pub step: usize,
    pub validated_step: usize,
    pub best: Option<Best>,
    pub log_bytes: u64,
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

pub(super) struct Store<'a> {
    folder: &'a Path,
    parameters: &'a Parameters,
}

impl<'a> Store<'a> {
    pub fn new(folder: &'a Path, parameters: &'a Parameters) -> Self {
        Self { folder, parameters }
    }

    pub fn save(&self, position: &Position, optimizer: &AdamW) -> Result<()> {
        let mut tensors = self.parameters.all();
        tensors.extend(optimizer.moments());
        let last = self.folder.join(LAST_FILE);
        weights::save(
            &last,
            &tensors,
            Some(serde_json::to_string(&Note { format: FORMAT, position })?),
        )?;
        // Only now does no saved position point at an earlier best.
        let best = position.best.map(|best| self.best_file(best));
        for entry in std::fs::read_dir(self.folder)? {
            let path = entry?.path();
            if path != last && Some(&path) != best.as_ref() {
                files::remove(&path)?;
            }
        }
        Ok(())
    }

    /// Restores weights and moments, if a state was saved.
    pub fn load(&self, optimizer: &mut AdamW) -> Result<Option<Position>> {
        let path = self.folder.join(LAST_FILE);
        let load = || {
            let weights = Weights::open(&path)?;
            let note: Note<Position> =
                serde_json::from_str(weights.note.as_deref().context("it has no position")?)?;
            ensure!(note.format == FORMAT, "format {} needs a newer docstruct", note.format);
            self.parameters.restore(&weights, |_| true)?;
            for (name, mut moment) in optimizer.moments() {
                moment.f_copy_(&weights.get(&name)?)?;
            }
            Ok(note.position)
        };
        let loaded = path.exists().then(load).transpose();
        loaded.with_context(|| {
            format!("cannot continue; delete {} to start this stage again", self.folder.display())
        })
    }

    pub fn save_best(&self, best: Best) -> Result<()> {
        weights::save(&self.best_file(best), &self.parameters.all(), None)
    }

    pub fn restore_best(&self, best: Best) -> Result<()> {
        self.parameters.restore(&Weights::open(&self.best_file(best))?, |_| true)
    }

    fn best_file(&self, best: Best) -> PathBuf {
        self.folder.join(format!("best-{}.safetensors", best.step))
    }
}

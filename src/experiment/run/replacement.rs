//! Which runs a command may replace, and replacing one so that it stays until the new run is whole.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::folder::{RunFolder, Scores};
use super::identity::Identity;
use super::manifest::Manifest;
use crate::Result;
use crate::support::error::{bad_input, require};
use crate::support::{files, hash, lock, ranks};

/// The subfolder of a run that holds its finished replacement, from when the old run's files are
/// deleted until the new ones have all been moved up.
const INCOMING_FOLDER: &str = ".incoming";

/// Which runs may be replaced. An unfinished run with the same identity is always continued.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replace {
    Nothing,
    /// A run with other settings.
    Changed,
    /// Also a finished or unreadable run.
    Anything,
}

/// What a command does with a run's folder.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Action {
    ShowScores,
    /// Starts or continues the run in the folder itself.
    Work,
    /// Starts or continues the run in [`RunFolder::replacement`].
    Replace,
}

/// One call of `run`, with all of its tasks and seeds.
pub(super) struct Invocation {
    replace: Replace,
    /// A hash of all runs' identities. A forced command leaves this id in each folder until all
    /// runs are finished, so that the same command, repeated, does not replace its own results.
    pub id: String,
}

impl Invocation {
    pub fn new<'a>(
        replace: Replace,
        identities: impl Iterator<Item = &'a Identity>,
    ) -> Result<Self> {
        let hashes: Vec<_> = identities.map(Identity::hash).try_collect()?;
        Ok(Self { replace, id: hash::of_value(&hashes.iter().sorted().collect_vec())? })
    }

    /// Fails if the folder holds a run that would have to be replaced, but may not be.
    pub fn action(&self, folder: &RunFolder, identity: &Identity) -> Result<Action> {
        match (folder.other_run(identity), self.replace) {
            (Ok(None), _) if !folder.is_finished() => Ok(Action::Work),
            (Ok(None), Replace::Anything) if !self.has_marked(folder) => Ok(Action::Replace),
            (Ok(None), _) => Ok(Action::ShowScores),
            (Ok(Some(other)), Replace::Nothing) => Err(bad_input!(
                "{} holds a run {other}; choose another `--out`, delete the folder, or replace it \
                 with `run --force` or `sweep --replace-changed`",
                folder.path().display()
            )),
            (Ok(Some(_)), _) | (Err(_), Replace::Anything) => Ok(Action::Replace),
            (Err(error), _) => Err(error),
        }
    }

    /// Has `work` do what is left of the run that `manifest` describes, in the folder itself or as
    /// its replacement. The caller holds the folder's lock.
    pub fn execute(
        &self,
        action: Action,
        folder: &RunFolder,
        identity: &Identity,
        manifest: &Manifest,
        recipe: &str,
        work: impl FnOnce(&RunFolder) -> Result<Scores>,
    ) -> Result<Scores> {
        let work_in = |place: &RunFolder| {
            ranks::lead(|| {
                files::write_json(&place.manifest(), manifest)?;
                files::write_text(&place.recipe(), recipe)?;
                if self.replace == Replace::Anything {
                    files::write_text(&place.force_mark(), &self.id)?;
                }
                Ok(())
            })?;
            work(place)
        };
        if action != Action::Replace {
            return work_in(folder);
        }
        let replacement = folder.replacement();
        ranks::lead(|| {
            if !matches!(replacement.other_run(identity), Ok(None)) {
                files::remove(replacement.path())?;
            }
            // Taking the lock deletes what a killed process left half written.
            lock::exclusive(replacement.path()).map(drop)
        })?;
        let scores = work_in(&replacement)?;
        ranks::lead(|| swap_in(folder)).map(|()| scores)
    }

    /// Lets the next forced command replace the runs in `folders`, which are now finished.
    pub fn end(&self, folders: &[&RunFolder]) -> Result<()> {
        let has_pending_replacement = self.replace != Replace::Anything
            && folders.iter().any(|folder| folder.replacement().path().exists());
        let mut marked =
            folders.iter().filter(|it| !has_pending_replacement && self.has_marked(it));
        marked.try_for_each(|folder| files::remove(&folder.force_mark()))
    }

    /// Whether an earlier, unfinished call of the same forced command made the run in `folder`.
    pub fn has_marked(&self, folder: &RunFolder) -> bool {
        files::read_text(&folder.force_mark()).is_ok_and(|id| id == self.id)
    }
}

/// Fails if replacing the run in `folder` would delete one of the `inputs`.
pub(super) fn refuse_to_replace_inputs(folder: &RunFolder, inputs: &[PathBuf]) -> Result<()> {
    let Ok(model) = folder.model().canonicalize() else { return Ok(()) };
    require!(
        !inputs.iter().flat_map(|input| input.canonicalize()).any(|it| it.starts_with(&model)),
        "{} is an input of this recipe, so it is not replaced; choose another `--out`",
        folder.model().display()
    );
    Ok(())
}

/// Whether a process was killed between finishing a replacement and the end of [`swap_in`].
pub(super) fn is_half_swapped(folder: &RunFolder) -> bool {
    folder.replacement().is_finished() || folder.path().join(INCOMING_FOLDER).exists()
}

/// Puts any finished replacement in the place of the old run. After a kill at any point, another
/// call does the rest. The caller holds the folder's lock.
pub(super) fn swap_in(folder: &RunFolder) -> Result<()> {
    let replacement = folder.replacement();
    let incoming = RunFolder::new(folder.path().join(INCOMING_FOLDER));
    if replacement.is_finished() {
        files::remove(&replacement.prediction_logs())?;
        folder.contents().iter().try_for_each(|path| files::remove(path))?;
        files::rename(replacement.path(), incoming.path())?;
    }
    // In reverse, so that the folder counts as finished only when it has every file.
    for path in incoming.contents().iter().rev().filter(|path| path.exists()) {
        files::rename(path, &folder.path().join(path.strip_prefix(incoming.path())?))?;
    }
    files::remove(incoming.path())
}

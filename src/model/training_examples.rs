//! The examples that a model was trained on, so that none of them is scored as held out.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::dataset::{self, Example};
use crate::modules::backbone::TRAINING_EXAMPLES_FILE;
use crate::support::{files, hash, stored};

const FORMAT: u32 = 1;

/// Those of the model itself, and those of the models that it was continued from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TrainingExamples {
    format: u32,
    /// False if one of these models did not record its examples.
    pub complete: bool,
    /// The start of each example's content hash.
    hashes: BTreeSet<String>,
}

impl TrainingExamples {
    /// Those of a model that has not been trained here.
    pub fn none() -> Self {
        Self { format: FORMAT, complete: true, hashes: BTreeSet::new() }
    }

    /// Those of a trained model that did not record them.
    pub fn unknown() -> Self {
        Self { complete: false, ..Self::none() }
    }

    pub(super) fn read(folder: &Path) -> Result<Option<Self>> {
        stored::read_if_there(
            &folder.join(TRAINING_EXAMPLES_FILE),
            FORMAT,
            "get a whole copy of the folder",
        )
    }

    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(TRAINING_EXAMPLES_FILE), self)
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    pub fn with(mut self, examples: &[Example]) -> Result<Self> {
        let hashes = dataset::content_hashes(examples)?;
        self.hashes.extend(hashes.iter().map(|whole| hash::short(whole).to_owned()));
        Ok(self)
    }

    /// The `examples` that the model was not trained on.
    pub fn unseen(&self, examples: &[Example]) -> Result<Vec<Example>> {
        if self.is_empty() {
            return Ok(examples.to_vec());
        }
        let hashed = examples.iter().zip(dataset::content_hashes(examples)?);
        let unseen = hashed.filter(|(_, whole)| !self.hashes.contains(hash::short(whole)));
        Ok(unseen.map(|(example, _)| example.clone()).collect())
    }
}

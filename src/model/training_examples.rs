//! The examples that shaped a model, so that none of them is scored as held out.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::dataset::{self, Example};
use crate::modules::backbone::TRAINING_EXAMPLES_FILE;
use crate::support::{files, hash, stored};

const FORMAT: u32 = 1;

/// The examples that a model, or any model that it was continued from, was trained or validated on.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TrainingExamples {
    format: u32,
    /// False if one of these models did not record its examples.
    pub complete: bool,
    /// The start of each training example's content hash.
    hashes: BTreeSet<String>,
    /// The same for the dev examples, on which the checkpoint was chosen.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    validation_hashes: BTreeSet<String>,
}

impl TrainingExamples {
    /// For a model that docstruct has not trained.
    pub fn none() -> Self {
        let (hashes, validation_hashes) = Default::default();
        Self { format: FORMAT, complete: true, hashes, validation_hashes }
    }

    /// For a trained model that did not record its examples.
    pub fn unknown() -> Self {
        Self { complete: false, ..Self::none() }
    }

    pub(super) fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(TRAINING_EXAMPLES_FILE);
        stored::read_if_there(&path, FORMAT, "get a whole copy of the folder")
    }

    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(TRAINING_EXAMPLES_FILE), self)
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// Adds the examples of a model that this one depends on.
    pub fn merge(&mut self, other: Self) {
        self.complete &= other.complete;
        self.hashes.extend(other.hashes);
        self.validation_hashes.extend(other.validation_hashes);
    }

    /// Adds training examples.
    pub fn with(mut self, examples: &[Example]) -> Result<Self> {
        self.hashes.extend(short_hashes(examples)?);
        Ok(self)
    }

    /// Adds dev examples.
    pub fn with_validation(mut self, examples: &[Example]) -> Result<Self> {
        self.validation_hashes.extend(short_hashes(examples)?);
        Ok(self)
    }

    /// The `examples` that the model was not trained on.
    pub fn unseen(&self, examples: &[Example]) -> Result<Vec<Example>> {
        without(&self.hashes, examples)
    }

    /// The `examples` that the model was not validated on.
    pub fn not_validated_on(&self, examples: &[Example]) -> Result<Vec<Example>> {
        without(&self.validation_hashes, examples)
    }
}

fn short_hashes(examples: &[Example]) -> Result<Vec<String>> {
    Ok(dataset::content_hashes(examples)?.iter().map(|whole| hash::short(whole).into()).collect())
}

fn without(hashes: &BTreeSet<String>, examples: &[Example]) -> Result<Vec<Example>> {
    if hashes.is_empty() {
        return Ok(examples.to_vec());
    }
    let hashed = examples.iter().zip(short_hashes(examples)?);
    let kept = hashed.filter(|(_, hash)| !hashes.contains(hash));
    Ok(kept.map(|(example, _)| example.clone()).collect())
}

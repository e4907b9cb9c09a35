//! `manifest.json`: a run's identity, and the details that a reader may want besides.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::identity::{Identity, StoredIdentity};
use crate::Result;
use crate::component::is_default;
use crate::data::dataset::{Data, Split, duplicates};
use crate::nn::libtorch;
use crate::support::{secrets, stored};

/// Also the version of the run's files that have none of their own.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    format: u32,
    task: String,
    seed: u64,
    versions: Value,
    #[serde(flatten)]
    details: Value,
    /// Whether the run has the examples that version 0.1.0 chose for a run beside it, or for
    /// itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_released_examples: bool,
    /// The data hashes of the run's first steps, if an earlier release read the data differently.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began_on_data: Option<Value>,
    pub identity: StoredIdentity,
}

impl Manifest {
    pub fn new(task: &str, identity: &Identity, details: Value) -> Self {
        Self {
            format: FORMAT,
            task: task.to_owned(),
            seed: identity.seed,
            versions: json!({ "docstruct": env!("CARGO_PKG_VERSION"), "libtorch": libtorch::VERSION }),
            details: secrets::redact_json(details),
            keeps_released_examples: false,
            began_on_data: None,
            identity: identity.to_stored(),
        }
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        let remedy = "restore it, or replace the run with `run --force`";
        let stored: Option<Self> = stored::read_if_there(path, FORMAT, remedy)?;
        // Version 0.1.0 stored the secrets in URLs.
        let redact = |manifest| Ok(serde_json::from_value(secrets::redact_json(json!(manifest)))?);
        stored.map(redact).transpose()
    }

    /// Whether version 0.1.0 wrote it. Every later manifest counts the unread nodes.
    pub fn is_from_first_release(&self) -> bool {
        self.details["unread_nodes"].is_null()
    }

    pub fn has_released_examples(&self) -> bool {
        self.keeps_released_examples || self.is_from_first_release()
    }

    /// How the run's scores were computed.
    pub fn protocol(&self) -> Option<&str> {
        self.details["protocol"].as_str()
    }

    /// The number of the run's examples in `split`.
    pub fn examples(&self, split: Split) -> u64 {
        self.details["data"]["examples"][split.to_string()].as_u64().unwrap_or(0)
    }

    /// Whether the run's test split lost its copies of training examples.
    pub fn left_out_test_copies(&self) -> bool {
        !self.details["data"]["counts"][duplicates::count_name(Split::Test)].is_null()
    }

    pub fn set_protocol(&mut self, protocol: String) {
        self.details["protocol"] = protocol.into();
    }

    /// Records the size of each split, and what reading the data matched, missed or dropped.
    pub fn set_counts(&mut self, data: &Data) {
        let sizes = data.splits.iter().map(|(split, examples)| (split.to_string(), examples.len()));
        self.details["data"]["examples"] = sizes.collect();
        self.details["data"]["counts"] = json!(data.counts);
    }
}

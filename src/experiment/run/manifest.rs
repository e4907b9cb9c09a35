//! `manifest.json`: what a run is, and how it differs from another.

use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Result;
use crate::nn::libtorch;
use crate::support::{secrets, stored};

/// Also the version of the folder's files that have none of their own.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: u32,
    task: String,
    seed: u64,
    versions: Value,
    #[serde(flatten)]
    details: Value,
    /// All that decides the result. Runs with equal identities are the same run.
    identity: Value,
}

impl Manifest {
    pub fn new(task: &str, seed: u64, identity: Value, details: Value) -> Self {
        let versions =
            json!({ "docstruct": env!("CARGO_PKG_VERSION"), "libtorch": libtorch::VERSION });
        let details = secrets::redact_json(details);
        Self { format: FORMAT, task: task.to_owned(), seed, versions, details, identity }
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        let remedy = "restore it, or replace the run with `run --force`";
        let stored: Option<Self> = stored::read_if_there(path, FORMAT, remedy)?;
        // Identities are compared without secrets, which an earlier release stored.
        Ok(stored.map(|it| Self { identity: secrets::redact_json(it.identity), ..it }))
    }

    /// How the run's scores were computed.
    pub fn protocol(&self) -> Option<&str> {
        self.details["protocol"].as_str()
    }

    pub fn identity(&self) -> &Value {
        &self.identity
    }
}

/// The dotted keys under which two values differ. An absent key equals a null one.
pub(super) fn differences(old: &Value, new: &Value) -> Vec<String> {
    fn under(key: &str, old: &Value, new: &Value) -> Vec<String> {
        match (old.as_object(), new.as_object()) {
            (Some(left), Some(right)) => {
                let keys = left.keys().chain(right.keys()).unique();
                keys.flat_map(|inner| under(&format!("{key}.{inner}"), &old[inner], &new[inner]))
                    .collect()
            }
            _ if old == new => Vec::new(),
            _ => vec![key.trim_start_matches('.').to_owned()],
        }
    }
    under("", old, new)
}

use anyhow::Context;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Metrics, Outputs, Record, Task};
use crate::Result;
use crate::dataset::{Example, Reference};
use crate::prediction::Targets;

/// Measure how much of a document's tree the frozen encoder's states give away, by `probes`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Probing {}

/// One probe example in a record. A record lists these under each probe's name.
#[derive(Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub nodes: Vec<String>,
    pub label: String,
    pub predicted: String,
}

impl Task for Probing {
    fn outputs(&self) -> Outputs {
        Outputs::new()
    }

    fn needs(&self) -> &[&str] {
        &[]
    }

    fn targets(&self, _: &Reference) -> Result<Targets> {
        Ok(Targets::new())
    }

    fn score(&self, _: &[Example], records: &[Record]) -> Result<Metrics> {
        let mut hits: IndexMap<&String, Vec<bool>> = IndexMap::new();
        for (probe, verdicts) in records.iter().flat_map(|record| &record.custom) {
            let verdicts = Vec::<Verdict>::deserialize(verdicts)
                .with_context(|| format!("probe `{probe}`"))?;
            hits.entry(probe)
                .or_default()
                .extend(verdicts.iter().map(|verdict| verdict.label == verdict.predicted));
        }
        let accuracy =
            |hits: &[bool]| hits.iter().filter(|&&hit| hit).count() as f64 / hits.len() as f64;
        Ok(hits
            .into_iter()
            .filter(|(_, hits)| !hits.is_empty())
            .map(|(probe, hits)| (probe.clone(), accuracy(&hits)))
            .collect())
    }

    fn protocol(&self) -> String {
        "accuracy over all examples, which are balanced within each document".to_owned()
    }
}

use anyhow::Context;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Metrics, Outputs, Record, Tallies, Tally, Task, tally};
use crate::Result;
use crate::data::dataset::{Example, Reference};
use crate::task::prediction::Targets;

/// Measure how well `probes` can predict a document's structure from the frozen encoder's states.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Probing {}

/// A probe's prediction for one example. A record lists these in `custom`, under the probe's name.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProbePrediction {
    pub nodes: Vec<String>,
    pub label: String,
    pub predicted: String,
}

impl ProbePrediction {
    pub fn hits(predictions: &[Self]) -> usize {
        predictions.iter().filter(|prediction| prediction.label == prediction.predicted).count()
    }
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

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        self.tally(examples, records).map(tally::values)
    }

    fn tally(&self, _: &[Example], records: &[Record]) -> Result<Tallies> {
        let mut by_probe: IndexMap<&String, Vec<ProbePrediction>> = IndexMap::new();
        for (probe, predictions) in records.iter().flat_map(|record| &record.custom) {
            let predictions = Vec::<ProbePrediction>::deserialize(predictions)
                .with_context(|| format!("probe `{probe}`"))?;
            by_probe.entry(probe).or_default().extend(predictions);
        }
        by_probe.retain(|_, predictions| !predictions.is_empty());
        let accuracy = |predictions: Vec<_>| {
            Tally::ratio(ProbePrediction::hits(&predictions), predictions.len())
        };
        Ok(by_probe
            .into_iter()
            .map(|(probe, predictions)| (probe.clone(), accuracy(predictions)))
            .collect())
    }

    fn protocol(&self) -> String {
        "accuracy over all examples, which are balanced within each document".to_owned()
    }
}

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
pub(crate) struct Verdict {
    pub nodes: Vec<String>,
    pub label: String,
    pub predicted: String,
}

impl Verdict {
    pub fn hits(verdicts: &[Self]) -> usize {
        verdicts.iter().filter(|verdict| verdict.label == verdict.predicted).count()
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
        let mut by_probe: IndexMap<&String, Vec<Verdict>> = IndexMap::new();
        for (probe, verdicts) in records.iter().flat_map(|record| &record.custom) {
            let verdicts = Vec::<Verdict>::deserialize(verdicts)
                .with_context(|| format!("probe `{probe}`"))?;
            by_probe.entry(probe).or_default().extend(verdicts);
        }
        by_probe.retain(|_, verdicts| !verdicts.is_empty());
        let accuracy = |verdicts: Vec<_>| Tally::ratio(Verdict::hits(&verdicts), verdicts.len());
        Ok(by_probe
            .into_iter()
            .map(|(probe, verdicts)| (probe.clone(), accuracy(verdicts)))
            .collect())
    }

    fn protocol(&self) -> String {
        "accuracy over all examples, which are balanced within each document".to_owned()
    }
}

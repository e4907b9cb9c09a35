use anyhow::Context;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::evidence_selection::EvidenceSelection;
use super::metrics::correlation;
use super::{MAE, Metrics, Outputs, Record, Tallies, Task, tally};
use crate::Result;
use crate::data::dataset::{Example, Reference};
use crate::task::prediction::{OutputKind, Target, Targets};

const OUTPUT: &str = "value";

/// Give a document, or a question about it, a number, and select the evidence for it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Regression {}

/// Each predicted number with the gold one.
fn pairs(examples: &[Example], records: &[Record]) -> Vec<[f64; 2]> {
    let pair = |(example, record): (&Example, &Record)| {
        Some([record.value?, example.references.iter().find_map(|reference| reference.value)?])
    };
    examples.iter().zip(records).filter_map(pair).collect_vec()
}

impl Task for Regression {
    fn outputs(&self) -> Outputs {
        EvidenceSelection::after(OUTPUT, OutputKind::Value)
    }

    fn needs(&self) -> &[&str] {
        &[OUTPUT]
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        let mut targets = EvidenceSelection {}.targets(reference)?;
        if let Some(value) = reference.value {
            let number = Number::from_f64(value).context("the `value` is not finite")?;
            targets.insert(OUTPUT.to_owned(), Target::Value(number));
        }
        Ok(targets)
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        let mut metrics = tally::values(self.tally(examples, records)?);
        if metrics.contains_key(MAE) {
            let names = correlation::NAMES.map(String::from);
            metrics.extend(names.into_iter().zip(correlation::score(&pairs(examples, records))));
        }
        Ok(metrics)
    }

    /// Correlations do not add up over documents, and so have no tallies.
    fn tally(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let errors = pairs(examples, records).into_iter().map(|[own, gold]| [(own - gold).abs()]);
        let mut tallies = tally::means([MAE], errors);
        tallies.extend(EvidenceSelection {}.tally(examples, records)?);
        Ok(tallies)
    }

    fn merit(&self, metrics: &Metrics) -> f64 {
        metrics.get(MAE).map_or_else(|| metrics.values().sum(), |error| -error)
    }

    fn protocol(&self) -> String {
        "mean absolute error, and correlations, which are 0 for a constant".to_owned()
    }
}

use anyhow::ensure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evidence_selection::EvidenceSelection;
use super::metrics::rouge;
use super::{Metrics, Outputs, Record, Tallies, Task, tally};
use crate::Result;
use crate::data::dataset::{Example, Reference};
use crate::task::prediction::{OutputKind, Target, Targets};

const OUTPUT: &str = "summary";

/// Write a summary of a document, or of what it says about a question.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Summarization {}

impl Task for Summarization {
    fn outputs(&self) -> Outputs {
        EvidenceSelection::after(OUTPUT, OutputKind::Summary)
    }

    fn needs(&self) -> &[&str] {
        &[OUTPUT]
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        let mut targets = EvidenceSelection {}.targets(reference)?;
        if let Some(summary) = reference.summaries.first() {
            ensure!(
                summary.contains(|it: char| it.is_ascii_alphanumeric()),
                "ROUGE sees only Latin letters and digits, and the summary has none; use `question-answering`, whose word F1 reads every script"
            );
            targets.insert(OUTPUT.to_owned(), Target::Text(summary.trim().to_owned()));
        }
        Ok(targets)
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        self.tally(examples, records).map(tally::values)
    }

    fn tally(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let score = |(example, record): (&Example, &Record)| {
            let golds = example.references.iter().flat_map(|reference| &reference.summaries);
            golds.clone().next()?;
            Some(rouge::score(record.summary.as_ref()?, golds))
        };
        let mut tallies =
            tally::means(rouge::NAMES, examples.iter().zip(records).filter_map(score));
        tallies.extend(EvidenceSelection {}.tally(examples, records)?);
        Ok(tallies)
    }

    fn protocol(&self) -> String {
        "mean ROUGE F-measures with stemming, against the closest summary".to_owned()
    }
}

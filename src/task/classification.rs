use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::evidence_selection::EvidenceSelection;
use super::labels::Labels;
use super::metrics::classes;
use super::{Metrics, Outputs, Record, Tallies, Task, tally};
use crate::Result;
use crate::component::is_default;
use crate::data::dataset::{Example, Reference};
use crate::task::prediction::{OutputKind, Target, Targets};

/// Give a document, or a question about it, one or several of your labels, and select the evidence.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Classification {
    pub labels: Labels,
    /// Lets an example have any number of the labels, as a list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub multi_label: bool,
}

impl Classification {
    fn classes_of(&self, labels: &[String]) -> Result<Vec<usize>> {
        let classes: Vec<_> = labels.iter().map(|it| self.labels.class_of(it)).try_collect()?;
        Ok(classes.into_iter().sorted().dedup().collect())
    }

    fn tally_single(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let mut cases = Vec::new();
        for (example, record) in examples.iter().zip(records) {
            let gold = example.references.iter().filter_map(|reference| reference.label.as_deref());
            let gold: Vec<_> = gold.map(|label| self.labels.class_of(label)).try_collect()?;
            if let Some(label) = record.label.as_ref().filter(|_| !gold.is_empty()) {
                cases.push((Some(self.labels.class_of(label)?), gold));
            }
        }
        Ok(classes::single_label(&cases, self.labels.0.len()))
    }

    fn tally_sets(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let mut cases = Vec::new();
        for (example, record) in examples.iter().zip(records) {
            let gold = example.references.iter().find_map(|reference| reference.labels.as_ref());
            if let Some((predicted, gold)) = record.labels.as_ref().zip(gold) {
                cases.push([self.classes_of(predicted)?, self.classes_of(gold)?]);
            }
        }
        Ok(classes::multi_label(&cases, self.labels.0.len()))
    }
}

impl Task for Classification {
    fn outputs(&self) -> Outputs {
        let kind = if self.multi_label { OutputKind::Labels } else { OutputKind::Class };
        EvidenceSelection::after("label", kind(self.labels.0.clone()))
    }

    fn needs(&self) -> &[&str] {
        if self.multi_label { &["labels"] } else { &["label"] }
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        let mut targets = EvidenceSelection {}.targets(reference)?;
        let target = match (self.multi_label, &reference.labels, &reference.label) {
            (true, Some(labels), _) => Target::Labels(self.classes_of(labels)?),
            (false, _, Some(label)) => Target::Class(self.labels.class_of(label)?),
            _ => return Ok(targets),
        };
        targets.insert("label".to_owned(), target);
        Ok(targets)
    }

    fn spelling(&self, label: &str) -> String {
        self.labels.spelling(label)
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        Ok(tally::scores(self.tally(examples, records)?, self.drops_empty_ratios()))
    }

    fn drops_empty_ratios(&self) -> bool {
        !self.multi_label
    }

    fn tally(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let tally = if self.multi_label { Self::tally_sets } else { Self::tally_single };
        let mut tallies = tally(self, examples, records)?;
        tallies.extend(EvidenceSelection {}.tally(examples, records)?);
        Ok(tallies)
    }

    fn protocol(&self) -> String {
        let labels = match self.multi_label {
            true => "micro and macro F1 over all labels",
            false => "macro F1 over the labels that occur or are predicted",
        };
        format!("{labels}; {}", EvidenceSelection {}.protocol())
    }
}

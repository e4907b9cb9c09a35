use anyhow::Context;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::evidence_selection::EvidenceSelection;
use super::metrics::evidence_inference::classification_f1;
use super::{Metrics, Outputs, Record, Tallies, Tally, Task, tally};
use crate::Result;
use crate::data::dataset::{Example, Reference};
use crate::support::wording::quoted;
use crate::task::prediction::{OutputKind, Target, Targets};

/// Give a document, or a question about it, one of your labels, and select the evidence for it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Classification {
    /// Every label of the data. The data's labels match in any letter case, and `1.0` matches `1`.
    #[schemars(length(min = 2), extend("uniqueItems" = true))]
    #[schemars(extend("items" = { "type": ["string", "number", "boolean"] }))]
    #[serde(deserialize_with = "labels_as_text")]
    pub labels: Vec<String>,
}

fn labels_as_text<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Vec<String>, D::Error> {
    let text = |label: Value| label.as_str().map_or_else(|| label.to_string(), String::from);
    let labels = Vec::<Value>::deserialize(from)?.into_iter().map(text).collect_vec();
    match labels.iter().duplicates().next() {
        Some(label) => Err(D::Error::custom(format!("`labels` lists `{label}` twice"))),
        None => Ok(labels),
    }
}

/// A label in lower case, and without the `.0` that pandas gives whole numbers in a column with
/// gaps.
fn normalised(label: &str) -> String {
    let label = label.trim();
    let whole = label.split_once('.').filter(|(whole, decimals)| {
        whole.parse::<i64>().is_ok() && decimals.bytes().all(|digit| digit == b'0')
    });
    whole.map_or(label, |(whole, _)| whole).nfc().collect::<String>().to_lowercase()
}

impl Classification {
    fn class_of(&self, label: &str) -> Result<usize> {
        let exact = self.labels.iter().position(|known| known == label);
        let class = exact.or_else(|| {
            self.labels.iter().position(|known| normalised(known) == normalised(label))
        });
        class.with_context(|| {
            format!(
                "the label `{label}` is not among the task's `labels`: {}",
                quoted(&self.labels)
            )
        })
    }
}

impl Task for Classification {
    fn outputs(&self) -> Outputs {
        let label = ("label".to_owned(), OutputKind::Class(self.labels.clone()));
        [label].into_iter().chain(EvidenceSelection {}.outputs()).collect()
    }

    fn needs(&self) -> &[&str] {
        &["label"]
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        let mut targets = EvidenceSelection {}.targets(reference)?;
        if let Some(label) = &reference.label {
            targets.insert("label".to_owned(), Target::Class(self.class_of(label)?));
        }
        Ok(targets)
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        let mut tallies = self.tally(examples, records)?;
        tally::drop_empty_ratios(vec![&mut tallies]);
        Ok(tally::values(tallies))
    }

    fn drops_empty_ratios(&self) -> bool {
        true
    }

    fn tally(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let mut cases = Vec::new();
        for (example, record) in examples.iter().zip(records) {
            let gold = example.references.iter().filter_map(|reference| reference.label.as_deref());
            let gold: Vec<_> = gold.map(|label| self.class_of(label)).try_collect()?;
            if let Some(label) = record.label.as_ref().filter(|_| !gold.is_empty()) {
                cases.push((Some(self.class_of(label)?), gold));
            }
        }
        let mut tallies = Tallies::new();
        if !cases.is_empty() {
            let hits = cases
                .iter()
                .filter(|(predicted, gold)| predicted.is_some_and(|class| gold.contains(&class)));
            tallies.insert(
                "classification_f1".to_owned(),
                classification_f1(&cases, self.labels.len()),
            );
            tallies.insert("accuracy".to_owned(), Tally::ratio(hits.count(), cases.len()));
        }
        tallies.extend(EvidenceSelection {}.tally(examples, records)?);
        Ok(tallies)
    }

    fn protocol(&self) -> String {
        format!(
            "macro F1 over the labels that occur or are predicted; {}",
            EvidenceSelection {}.protocol()
        )
    }
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::labels::Labels;
use super::metrics::classes;
use super::{Metrics, Outputs, Record, Tallies, Task, tally};
use crate::Result;
use crate::data::dataset::{Example, Reference};
use crate::task::prediction::{OutputKind, Target, Targets};

const OUTPUT: &str = "node_labels";

/// Give each paragraph, list item or heading one of your labels.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct NodeClassification {
    pub labels: Labels,
}

impl Task for NodeClassification {
    fn outputs(&self) -> Outputs {
        [(OUTPUT.to_owned(), OutputKind::NodeLabels(self.labels.0.clone()))].into()
    }

    fn needs(&self) -> &[&str] {
        &[OUTPUT]
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        let mut classes = Vec::new();
        for (node, label) in &reference.node_labels {
            classes.push((*node, self.labels.class_of(label)?));
        }
        let target = (!classes.is_empty()).then_some(Target::NodeLabels(classes));
        Ok(target.map(|target| (OUTPUT.to_owned(), target)).into_iter().collect())
    }

    fn spelling(&self, label: &str) -> String {
        self.labels.spelling(label)
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        Ok(tally::scores(self.tally(examples, records)?, true))
    }

    fn drops_empty_ratios(&self) -> bool {
        true
    }

    fn tally(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let mut cases = Vec::new();
        for (example, record) in examples.iter().zip(records) {
            let Some(predicted) = &record.node_labels else { continue };
            for (node, gold) in example.references.iter().flat_map(|it| &it.node_labels) {
                let own = predicted.get(example.document.node(*node).id());
                let own = own.map(|label| self.labels.class_of(label)).transpose()?;
                cases.push((own, vec![self.labels.class_of(gold)?]));
            }
        }
        Ok(classes::single_label(&cases, self.labels.0.len()))
    }

    fn protocol(&self) -> String {
        "accuracy and macro F1 over the labelled nodes, of which an unread one is wrong".to_owned()
    }
}

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::metrics::evidence_inference::evidence_f1;
use super::{Metrics, Outputs, Record, Tallies, Task, tally};
use crate::Result;
use crate::data::dataset::{Example, Reference};
use crate::task::prediction::{OutputKind, Target, Targets};

/// Select the parts of a document that are relevant to a question.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct EvidenceSelection {}

impl EvidenceSelection {
    /// The outputs of a task that gives `name`, and the evidence for it.
    pub fn after(name: &str, kind: OutputKind) -> Outputs {
        [(name.to_owned(), kind)].into_iter().chain(Self {}.outputs()).collect()
    }
}

impl Task for EvidenceSelection {
    fn outputs(&self) -> Outputs {
        [("evidence".to_owned(), OutputKind::Nodes)].into()
    }

    fn needs(&self) -> &[&str] {
        &["evidence"]
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        let nodes = reference.has("evidence").then(|| Target::Nodes(reference.evidence.clone()));
        Ok(nodes.map(|nodes| ("evidence".to_owned(), nodes)).into_iter().collect())
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        self.tally(examples, records).map(tally::values)
    }

    fn tally(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let mut cases = Vec::new();
        for (example, record) in examples.iter().zip(records) {
            let ids = |reference: &Reference| {
                reference.evidence.iter().map(|&id| example.document.node(id).id()).collect()
            };
            let annotated = example.references_with("evidence").map(ids).collect_vec();
            if let Some(selected) = record.evidence.as_ref().filter(|_| !annotated.is_empty()) {
                cases.push((
                    selected.iter().map(|evidence| evidence.node.as_str()).collect(),
                    annotated,
                ));
            }
        }
        Ok((!cases.is_empty())
            .then(|| ("evidence_f1".to_owned(), evidence_f1(&cases)))
            .into_iter()
            .collect())
    }

    fn protocol(&self) -> String {
        "micro F1 of evidence nodes".to_owned()
    }
}

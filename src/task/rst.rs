use anyhow::Context;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::metrics::parseval;
use super::{Metrics, Outputs, Record, Tallies, Task, tally};
use crate::Result;
use crate::data::dataset::{Example, Reference};
use crate::document::discourse::{DiscourseTree, TREE};
use crate::task::prediction::{OutputKind, Target, Targets};

/// Predict a document's RST discourse tree, whose leaves are the document's nodes.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Rst {}

impl Task for Rst {
    fn outputs(&self) -> Outputs {
        [(TREE.to_owned(), OutputKind::Custom(TREE.to_owned()))].into()
    }

    fn needs(&self) -> &[&str] {
        &[TREE]
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        Ok([(TREE.to_owned(), Target::Custom(reference.detail(TREE)?))].into())
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        self.tally(examples, records).map(tally::values)
    }

    fn tally(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let mut pairs = Vec::new();
        for (example, record) in examples.iter().zip(records) {
            let predicted = record.custom.get(TREE).context("a prediction has no tree")?;
            for reference in &example.references {
                pairs.push([DiscourseTree::deserialize(predicted)?, reference.detail(TREE)?]);
            }
        }
        let names = ["span_f1", "nuclearity_f1", "relation_f1"].map(String::from);
        Ok(names.into_iter().zip(parseval::tally(&pairs)).collect())
    }

    fn protocol(&self) -> String {
        "original Parseval over sentence leaves, micro-averaged, the root included".to_owned()
    }
}

use anyhow::bail;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, BaselineInput, most_frequent};
use crate::Result;
use crate::document::discourse::{DiscourseTree, Join, TREE};
use crate::task::prediction::{Output, OutputKind, Target};

/// Predicts the discourse tree that joins each node to all that follow it, with the nuclearity and
/// the relation that are most frequent in training.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct RightBranching {}

impl Baseline for RightBranching {
    fn gives(&self, kind: &OutputKind) -> bool {
        *kind == OutputKind::Custom(TREE.to_owned())
    }

    fn predict(&self, input: &BaselineInput) -> Result<Vec<Output>> {
        input.require_training()?;
        let mut joins = Vec::new();
        for target in input.training {
            let Target::Custom(tree) = target else { bail!("{target:?} is no tree") };
            joins.extend(DiscourseTree::deserialize(tree)?.joins());
        }
        let nuclearity = most_frequent(joins.iter().map(|join: &Join| join.nuclearity))?;
        let relation = most_frequent(joins.iter().map(|join| join.relation))?;
        let trees = input.examples.iter().map(|example| {
            DiscourseTree::right_branching(
                example.document.reading_order().len() - 1,
                nuclearity,
                relation,
            )
        });
        trees.map(|tree| Ok(Output::Custom(serde_json::to_value(tree)?))).collect()
    }
}

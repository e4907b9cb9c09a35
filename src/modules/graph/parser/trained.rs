use anyhow::Context;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DiscourseParser, Parsing};
use crate::Result;
use crate::document::discourse::{DiscourseTree, TREE};
use crate::document::{Document, NodeId};
use crate::modules::auxiliary::{AuxiliaryModel, AuxiliarySource};
use crate::support::error::bad_input;
use crate::task::prediction::Output;

/// A model that was trained on the task `rst`. The saved model carries a copy of it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Trained {
    #[serde(flatten)]
    source: AuxiliarySource,
}

impl DiscourseParser for Trained {
    fn auxiliary(&self) -> Option<AuxiliarySource> {
        Some(AuxiliarySource { output: TREE.to_owned(), ..self.source.clone() })
    }

    fn open(&self, auxiliary: Option<AuxiliaryModel>) -> Result<Box<dyn Parsing>> {
        Ok(Box::new(Parser(auxiliary.context("the parser's model is missing")?)))
    }
}

struct Parser(AuxiliaryModel);

impl Parsing for Parser {
    fn parse(&self, document: &Document, sections: &[Vec<NodeId>]) -> Result<Vec<DiscourseTree>> {
        let parse = |nodes: &Vec<NodeId>| {
            if nodes.len() == 1 {
                return DiscourseTree::new(Vec::new());
            }
            let texts = nodes.iter().map(|&id| document.node(id).text()).collect_vec();
            match self
                .0
                .predict(&Document::of_paragraphs(document.id(), &texts)?)?
                .swap_remove(TREE)
            {
                Some(Output::Custom(tree)) => Ok(serde_json::from_value(tree)?),
                _ => Err(bad_input!("the discourse parser's model gives no `{TREE}`")),
            }
        };
        sections.iter().map(parse).collect()
    }
}

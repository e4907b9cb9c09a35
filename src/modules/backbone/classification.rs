//! What `config.json` says of a checkpoint's own head for sequence classification.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{BackboneInfo, SCORE};
use crate::Result;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Classification {
    architectures: Vec<String>,
    id2label: BTreeMap<String, String>,
    #[serde(skip_serializing)]
    num_labels: Option<u16>,
    problem_type: Option<String>,
}

impl Classification {
    /// Names the labels as transformers does where the file does not.
    pub fn complete(&mut self) -> Result<()> {
        let named = Some(self.id2label.len() as u32).filter(|&count| count > 0);
        let count = self.num_labels.map(u32::from).or(named).unwrap_or(2);
        ensure!(count > 0, "`num_labels` must be at least 1");
        if named != Some(count) {
            self.id2label = (0..count).map(|id| (id.to_string(), format!("LABEL_{id}"))).collect();
        }
        let is_in_order = self.labels().len() == self.id2label.len();
        ensure!(is_in_order || !self.has_head(), "`id2label` must number its labels from 0");
        Ok(())
    }

    /// In the order of the head's logits.
    pub fn labels(&self) -> Vec<String> {
        (0..).map_while(|id: usize| self.id2label.get(&id.to_string()).cloned()).collect()
    }

    /// Whether the checkpoint classifies sequences. Other classes, such as those that classify
    /// tokens, have tensors of the same names.
    pub fn has_head(&self) -> bool {
        self.architectures.iter().any(|class| class.ends_with("ForSequenceClassification"))
    }

    /// Adds the state `score` and its labels, if there is a head.
    pub fn describe(&self, info: &mut BackboneInfo) {
        if self.has_head() {
            info.states.insert(SCORE.to_owned(), self.id2label.len() as i64);
            match self.problem_type.as_deref() {
                None | Some("single_label_classification") => info.labels = self.labels(),
                Some("multi_label_classification") => info.independent_labels = self.labels(),
                Some(_) => {}
            }
        }
    }
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Signal;
use crate::data::input::InputSettings;
use crate::document::{Document, NodeId};

/// Marks where a node begins, and says nothing else about it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Sep {}

impl Signal for Sep {
    fn labels(&self, _: &InputSettings) -> Vec<String> {
        vec!["node".to_owned()]
    }

    fn label_of(&self, _: &InputSettings, _: &Document, _: NodeId) -> usize {
        0
    }

    fn marks_first_token_only(&self) -> bool {
        true
    }
}

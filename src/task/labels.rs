//! A task's labels, and the spellings in users' data that match them.

use anyhow::Context;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::Result;
use crate::support::wording::quoted;

/// Every label of the data. The data's labels match in any letter case, and `1.0` matches `1`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<Value>")]
#[schemars(extend(
    "minItems" = 2,
    "uniqueItems" = true,
    "items" = { "type": ["string", "number", "boolean"] }
))]
pub(super) struct Labels(pub Vec<String>);

impl TryFrom<Vec<Value>> for Labels {
    type Error = String;

    fn try_from(values: Vec<Value>) -> std::result::Result<Self, String> {
        let text = |label: Value| label.as_str().map_or_else(|| label.to_string(), String::from);
        let labels = values.into_iter().map(text).collect_vec();
        match labels.iter().duplicates().next() {
            Some(label) => Err(format!("`labels` lists `{label}` twice")),
            None => Ok(Self(labels)),
        }
    }
}

impl Labels {
    pub fn class_of(&self, label: &str) -> Result<usize> {
        let exact = self.0.iter().position(|known| known == label);
        let class = exact
            .or_else(|| self.0.iter().position(|known| normalised(known) == normalised(label)));
        class.with_context(|| {
            format!("the label `{label}` is not among the task's `labels`: {}", quoted(&self.0))
        })
    }

    pub fn spelling(&self, label: &str) -> String {
        self.class_of(label).map_or(label, |class| &self.0[class]).to_owned()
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

//! A JSON object as people and their tools write it: keys in any letter case, a single value where
//! a list may stand and the other way round, and lists of objects stored as columns.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use regex::regex;
use serde_json::{Map, Value};

use crate::Result;
use crate::support::wording::excerpt;

/// The entries of a JSON object that have not been read yet.
pub(super) struct Fields {
    filled: Map<String, Value>,
    /// The keys whose value is blank, which is the same as none.
    pub blank: BTreeSet<String>,
}

impl Fields {
    pub fn new(entries: Map<String, Value>) -> Result<Self> {
        let (mut filled, mut blank) = (Map::new(), BTreeSet::new());
        for (key, value) in entries {
            let key = key.trim().to_lowercase();
            let key = if ["answer", "condition"].contains(&key.as_str()) { key + "s" } else { key };
            if is_blank(&value) {
                blank.insert(key);
            } else {
                ensure!(filled.insert(key.clone(), value).is_none(), "`{key}` is there twice");
            }
        }
        blank.retain(|key| !filled.contains_key(key));
        Ok(Self { filled, blank })
    }

    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.filled.shift_remove(key)
    }

    /// The keys that were not taken, other than the `known` ones.
    pub fn unknown(&self, known: &[&str]) -> impl Iterator<Item = String> {
        self.filled.keys().chain(&self.blank).filter(|key| !known.contains(&key.as_str())).cloned()
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        let value = match self.take(key) {
            Some(Value::Array(mut items)) => {
                items.retain(|item| !is_blank(item));
                let length = items.len();
                ensure!(length <= 1, "`{key}`: expected one value, not a list of {length}");
                items.pop()
            }
            other => other,
        };
        value.map(text).transpose().with_context(|| format!("`{key}`"))
    }

    pub fn trimmed(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.text(key)?.map(|text| text.trim().to_owned()))
    }

    pub fn list(&mut self, key: &str) -> Result<Option<Vec<Value>>> {
        self.take(key).map(list).transpose().with_context(|| format!("`{key}`"))
    }

    pub fn texts(&mut self, key: &str) -> Result<Option<Vec<String>>> {
        let texts = self.list(key)?.map(|items| items.into_iter().map(text).try_collect());
        texts.transpose().with_context(|| format!("`{key}`"))
    }
}

/// Whether the value is null or only white space, as an empty spreadsheet cell is exported.
pub(super) fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// The value as text. Numbers and booleans are taken as written. An object, such as an item of a
/// prediction's `evidence`, gives its `text`.
pub(super) fn text(value: Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => match value["text"].as_str() {
            Some(text) => Ok(text.to_owned()),
            None => bail!("expected text, not {}", excerpt(&value.to_string())),
        },
    }
}

fn list(value: Value) -> Result<Vec<Value>> {
    // How Python, NumPy and JSON print an empty list, a list of texts or objects, or an object.
    let printed_list =
        regex!(r#"(?s)^(?:\[\s*(?:['"].*['"]|\{.*\})?\s*\]|\{\s*['"]text['"]\s*:.*\})$"#);
    let is_text_column = |(key, column): (&String, &Value)| {
        key.trim().eq_ignore_ascii_case("text") && column.is_array()
    };
    match value {
        Value::Array(items) => Ok(items.into_iter().filter(|item| !is_blank(item)).collect()),
        Value::Object(columns) if columns.iter().any(is_text_column) => rows(Fields::new(columns)?),
        Value::String(text) if printed_list.is_match(text.trim()) => bail!(
            "{} is a list that was turned into a string, as by a trip through CSV; write it as a JSON list, or, if this very text is meant, put it in one",
            excerpt(&Value::String(text).to_string())
        ),
        single => Ok(vec![single]),
    }
}

/// The objects that SQuAD's exports and the `datasets` library store as one list per key.
fn rows(mut columns: Fields) -> Result<Vec<Value>> {
    let texts = columns.take("text").unwrap_or_default();
    let texts = texts.as_array().map_or(&[][..], Vec::as_slice);
    if let Some(Value::Array(conditions)) = columns.filled.get("conditions") {
        ensure!(
            conditions.is_empty() || conditions.len() == texts.len(),
            "the columns `text` and `conditions` have {} and {} items; give each answer its list of conditions",
            texts.len(),
            conditions.len()
        );
    }
    let row = |(index, own): (usize, &Value)| {
        let cells = columns.filled.iter().map(|(key, column)| {
            (key.clone(), if column.is_array() { &column[index] } else { column }.clone())
        });
        let own = ("text".to_owned(), text(own.clone())?.into());
        Ok(Value::Object(cells.chain([own]).collect()))
    };
    texts.iter().enumerate().filter(|(_, text)| !is_blank(text)).map(row).collect()
}

//! QASPER as the Hugging Face hub has it: a row per paper, with its lists of objects as columns.

use anyhow::{Context, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::paper::Paper;
use crate::Result;

/// The paper of a row, and its id.
pub(super) fn paper(mut row: Value) -> Result<(String, Paper)> {
    ensure!(
        row.get("full_text").is_some(),
        "neither a QASPER paper nor an ITG document; your own examples need `data.type = \"jsonl\"`"
    );
    for key in ["full_text", "figures_and_tables", "qas"] {
        columns_to_rows(&mut row, key)?;
    }
    for question in row["qas"].as_array_mut().into_iter().flatten() {
        columns_to_rows(question, "answers")?;
    }
    let id = row["id"].as_str().context("the paper needs its `id`, in quotes")?.to_owned();
    Ok((id, Paper::deserialize(row)?))
}

/// Turns `{"a": [1, 2], "b": [3, 4]}` under `key` into `[{"a": 1, "b": 3}, {"a": 2, "b": 4}]`.
fn columns_to_rows(parent: &mut Value, key: &str) -> Result<()> {
    let Some(Value::Object(columns)) = parent.get_mut(key) else { return Ok(()) };
    let mut lengths = columns.values().map(|column| column.as_array().map(Vec::len));
    let length = lengths.all_equal_value().ok().flatten();
    let length = length.with_context(|| format!("`{key}` must hold lists of equal length"))?;
    let row = |index: usize| {
        let cells = columns.iter_mut().map(|(name, column)| (name.clone(), column[index].take()));
        Value::Object(cells.collect())
    };
    let rows = (0..length).map(row).collect();
    parent[key] = rows;
    Ok(())
}

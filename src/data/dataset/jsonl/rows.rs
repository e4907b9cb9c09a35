//! The records of a file of examples, whatever its format.

use std::path::Path;

use anyhow::Context;
use serde_json::{Map, Value};

use super::{parquet, printed, record};
use crate::Result;
use crate::support::error::Blame;
use crate::support::{files, table};

/// The names under which pandas stores a table's index.
const INDEX_COLUMNS: [&str; 3] = ["", "Unnamed: 0", "__index_level_0__"];
/// The columns that may hold a list or an object, which a CSV file has as Python prints it.
const LIST_COLUMNS: [&str; 8] =
    ["answer", "answers", "condition", "conditions", "label", "labels", "node_labels", "evidence"];

/// Calls `visit` with each record's number and entries. Errors name the record's place.
pub(super) fn read(
    path: &Path,
    mut visit: impl FnMut(usize, Map<String, Value>) -> Result<()>,
) -> Result<()> {
    let mut visit_row = |number, mut entries: Map<String, Value>| {
        entries.retain(|column, _| !INDEX_COLUMNS.contains(&column.as_str()));
        visit(number, entries)
    };
    if files::has_ending(path, &[".parquet"]) {
        parquet::read(path, visit_row)
    } else if files::has_ending(path, &table::ENDINGS) {
        let (names, rows) = table::read_whole(path, record::DOCUMENT_KEYS)?;
        for (number, (place, cells)) in (1..).zip(rows) {
            let entries = cells.and_then(|cells| names.iter().zip(cells).map(entry).collect());
            entries.and_then(|entries| visit_row(number, entries)).blame(place)?;
        }
        Ok(())
    } else {
        files::read_json_records(path, |number, text| visit(number, record::parse(text)?)).map(drop)
    }
}

fn entry((column, cell): (&String, String)) -> Result<(String, Value)> {
    let is_printed = record::is_among(column, &LIST_COLUMNS) && printed::is_collection(&cell);
    let value = if is_printed {
        printed::parse(&cell).with_context(|| format!("`{column}`"))?
    } else {
        // Only a number that prints as it was written is one, so `007` and `1.50` stay text.
        let number = serde_json::from_str::<serde_json::Number>(&cell).ok();
        number.filter(|number| number.to_string() == cell).map_or(cell.into(), Value::Number)
    };
    Ok((column.clone(), value))
}

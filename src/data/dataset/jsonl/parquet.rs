//! The rows of a Parquet file as JSON objects.

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Map, Value};

use crate::Result;
use crate::support::error::{Blame, bad_input};
use crate::support::{files, limits};

/// Calls `visit` with each row's number from 1, and its cells.
pub(super) fn read(
    path: &Path,
    mut visit: impl FnMut(usize, Map<String, Value>) -> Result<()>,
) -> Result<()> {
    let file = path.display();
    let opened = files::open_input(path).blame(&file)?;
    let reader = guarded(|| SerializedFileReader::new(opened)).blame(&file)?;
    let metadata = reader.metadata();
    let bytes = metadata.row_groups().iter().map(|group| group.total_byte_size() as usize);
    limits::JSON_LINES_BYTES.check(bytes.fold(0, usize::saturating_add)).blame(&file)?;
    limits::LINES.check(metadata.file_metadata().num_rows() as usize).blame(&file)?;
    let features = features(metadata.file_metadata());
    let mut rows = guarded(|| reader.get_row_iter(None)).blame(&file)?;
    let mut text_bytes = 0;
    for number in 1.. {
        let place = format!("{file}: row {number}");
        let Some(row) = guarded(|| rows.next().transpose()).blame(&place)? else { break };
        let Value::Object(mut cells) = row.to_json_value() else { continue };
        // A dictionary lets a small file repeat a long text in every row.
        text_bytes += cells.values().filter_map(Value::as_str).map(str::len).sum::<usize>();
        limits::JSON_LINES_BYTES.check(text_bytes).blame(&file)?;
        cells.iter_mut().for_each(|(column, cell)| name_classes(cell, &features[column]));
        visit(number, cells).blame(place)?;
    }
    Ok(())
}

/// The crate panics on some damaged files, and on types that it cannot read.
fn guarded<T>(read: impl FnOnce() -> parquet::errors::Result<T>) -> Result<T> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    let outcome = outcome.map_err(|_| bad_input!("damaged, or has a column of an unknown type"))?;
    outcome.blame("not a whole Parquet file")
}

/// What the `datasets` library says of each column, or null.
fn features(metadata: &FileMetaData) -> Value {
    let mut entries = metadata.key_value_metadata().into_iter().flatten();
    let text = entries.find(|entry| entry.key == "huggingface").and_then(|it| it.value.as_ref());
    let mut all: Value = text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    all.pointer_mut("/info/features").map(Value::take).unwrap_or_default()
}

/// Replaces the numbers of a `ClassLabel` by its names. It has -1 for an unlabelled example.
fn name_classes(cell: &mut Value, feature: &Value) {
    if let Some(items) = cell.as_array_mut() {
        let inner = feature.get("feature").unwrap_or(&feature[0]);
        items.iter_mut().for_each(|item| name_classes(item, inner));
    } else if let (Some(number), Some(names)) = (cell.as_i64(), feature["names"].as_array()) {
        *cell = names.get(number as usize).cloned().unwrap_or_default();
    }
}

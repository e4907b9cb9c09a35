//! Lays out a table's cells, and writes each row as a line with ` | ` between its columns.

use itertools::Itertools;

use crate::Result;
use crate::support::limits;

/// HTML's own limit on `colspan`.
const MAX_COLUMNS_SPANNED: usize = 1000;

pub(super) struct Cell {
    pub text: String,
    /// The first column that the cell may occupy. Cells that span from above push it to the right.
    pub start: usize,
    pub width: usize,
    /// The rows that the cell spans; 0 means all remaining rows.
    pub height: usize,
}

/// Counts the size of a document's tables, since spanning cells can make it far exceed the file's.
#[derive(Default)]
pub(super) struct Grid {
    cells: usize,
    bytes: usize,
}

impl Grid {
    /// One line per row. A row may be cited alone, so it repeats the cells that span into it.
    pub fn lines(&mut self, rows: impl IntoIterator<Item = Vec<Cell>>) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        // Each column's text, and the number of rows that it still fills.
        let mut columns: Vec<(String, usize)> = Vec::new();
        for row in rows {
            let mut column = 0;
            for Cell { text, start, width, height } in row {
                column = column.max(start.min(MAX_COLUMNS_SPANNED));
                column += columns.iter().skip(column).take_while(|(_, rows)| *rows > 0).count();
                let end = column + width.clamp(1, MAX_COLUMNS_SPANNED);
                limits::MARKUP.check(self.cells + end)?;
                columns.resize(columns.len().max(end), Default::default());
                columns[column..end]
                    .fill((String::new(), if height == 0 { usize::MAX } else { height }));
                columns[column].0 = text;
                column = end;
            }
            self.cells += columns.len();
            self.bytes += columns.iter().map(|(text, _)| text.len()).sum::<usize>();
            limits::MARKUP.check(self.cells)?;
            limits::DOCUMENT_BYTES.check(self.bytes)?;
            let filled = columns.iter().rposition(|(text, _)| !text.is_empty());
            let cells = columns[..filled.map_or(0, |last| last + 1)].iter();
            lines.push(cells.map(|(text, _)| text).join(" | "));
            for (text, rows) in &mut columns {
                *rows = rows.saturating_sub(1);
                if *rows == 0 {
                    text.clear();
                }
            }
        }
        Ok(lines)
    }
}

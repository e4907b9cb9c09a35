//! A table's rows as lines of text.

use scraper::ElementRef;

use super::text::Text;
use super::tree::{length, name, outermost, selector};
use crate::Result;
use crate::support::limits;

/// HTML's own limit on `colspan`.
const MAX_COLUMNS_SPANNED: usize = 1000;

/// Whether the table only places a page's parts, and so has no rows to read.
pub(super) fn is_layout(table: ElementRef) -> bool {
    let cells = outermost(table, is_cell);
    // Other elements with the role of a table may hold text that is in no cell.
    let parts = outermost(table, |part| matches!(name(part), "tr" | "caption"));
    let captions = parts.iter().filter(|&&part| name(part) == "caption");
    let rows = parts.iter().filter(|&&part| name(part) == "tr");
    let read = rows.flat_map(|&row| outermost(row, is_cell)).chain(captions.copied());
    let has_loose_text = || read.map(length).sum::<usize>() < length(table);
    let holds_sections = || table.select(selector!("h1, h2, h3, h4, table, pre")).next().is_some();
    matches!(table.attr("role"), Some("presentation" | "none"))
        || cells.iter().all(|&cell| name(cell) == "td") && (cells.len() == 1 || holds_sections())
        || has_loose_text()
}

fn is_cell(element: ElementRef) -> bool {
    matches!(name(element), "th" | "td")
}

pub(super) fn captions(table: ElementRef) -> impl Iterator<Item = String> {
    table.child_elements().filter(|&part| name(part) == "caption").map(Text::line)
}

/// The size of a document's tables so far, which cells that span can make far more than the file's.
#[derive(Default)]
pub(super) struct Tables {
    cells: usize,
    bytes: usize,
}

impl Tables {
    /// A row may be cited alone, so it repeats the cells that reach into it from above.
    pub fn rows(&mut self, table: ElementRef) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        let rows = outermost(table, |part| matches!(name(part), "tr" | "caption"));
        let rows = rows.into_iter().filter(|&row| name(row) == "tr").collect::<Vec<_>>();
        for group in rows.chunk_by(|one, next| one.parent() == next.parent()) {
            // Each column's text, and the number of rows that it still fills.
            let mut columns: Vec<(String, usize)> = Vec::new();
            for &row in group {
                let mut column = 0;
                for cell in outermost(row, is_cell) {
                    column += columns[column..].iter().take_while(|(_, rows)| *rows > 0).count();
                    let span =
                        |key| cell.attr(key).and_then(|n| n.trim().parse().ok()).unwrap_or(1);
                    // A height of 0 means all the remaining rows.
                    let height = if span("rowspan") == 0 { usize::MAX } else { span("rowspan") };
                    let end = column + span("colspan").clamp(1, MAX_COLUMNS_SPANNED);
                    limits::MARKUP.check(self.cells + end)?;
                    columns.resize(columns.len().max(end), Default::default());
                    columns[column..end].fill((String::new(), height));
                    columns[column].0 = Text::line(cell);
                    column = end;
                }
                self.cells += columns.len();
                self.bytes += columns.iter().map(|(text, _)| text.len()).sum::<usize>();
                limits::MARKUP.check(self.cells)?;
                limits::DOCUMENT_BYTES.check(self.bytes)?;
                let filled = columns.iter().rposition(|(text, _)| !text.is_empty());
                let cells = columns[..filled.map_or(0, |last| last + 1)].iter();
                lines.push(cells.map(|(text, _)| text.as_str()).collect::<Vec<_>>().join(" | "));
                for (text, rows) in &mut columns {
                    *rows = rows.saturating_sub(1);
                    if *rows == 0 {
                        text.clear();
                    }
                }
            }
        }
        Ok(lines)
    }
}

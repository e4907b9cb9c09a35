//! A table's rows as lines of text.

use scraper::ElementRef;

use super::text;
use super::tree::{length, name, outermost, selector};
use crate::Result;
use crate::document::formats::grid::{Cell, Grid};

/// Whether the table only lays out the page, so that its cells are read as ordinary blocks.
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
    table.child_elements().filter(|&part| name(part) == "caption").map(text::line)
}

pub(super) fn rows(table: ElementRef, grid: &mut Grid) -> Result<Vec<String>> {
    let cell = |cell: ElementRef| {
        let span = |key| cell.attr(key).and_then(|n| n.trim().parse().ok()).unwrap_or(1);
        Cell { text: text::line(cell), start: 0, width: span("colspan"), height: span("rowspan") }
    };
    let cells = |&row: &ElementRef| outermost(row, is_cell).into_iter().map(cell).collect();
    let mut lines = Vec::new();
    let rows = outermost(table, |part| matches!(name(part), "tr" | "caption"));
    let rows = rows.into_iter().filter(|&row| name(row) == "tr").collect::<Vec<_>>();
    for group in rows.chunk_by(|one, next| one.parent() == next.parent()) {
        lines.extend(grid.lines(group.iter().map(cells))?);
    }
    Ok(lines)
}

//! A table's rows as lines of text, in the XHTML model or that of OASIS.

use std::collections::HashMap;

use roxmltree::Node;

use super::xml::{children, is_among, is_unprinted, name};
use crate::Result;
use crate::document::formats::grid::{Cell, Grid};

/// Gives the text of a cell or a caption.
type Reader = fn(Node, &mut Grid) -> Result<String>;

/// Whether a `table` or `array` has rows. An `array` may instead hold an image, or wrap a table.
pub(super) fn has_rows(table: Node) -> bool {
    table.children().any(|part| is_among(name(part), "tr thead tbody tfoot tgroup"))
}

pub(super) fn lines(table: Node, grid: &mut Grid, read: Reader) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    add_group(table, &HashMap::new(), grid, read, &mut lines)?;
    lines.retain(|line| !line.is_empty());
    Ok(lines)
}

/// `columns` has the index of each column that an OASIS table names.
fn add_group<'a>(
    group: Node<'a, 'a>,
    columns: &HashMap<&'a str, usize>,
    grid: &mut Grid,
    read: Reader,
    lines: &mut Vec<String>,
) -> Result<()> {
    let own_columns = named_columns(group);
    let columns = if own_columns.is_empty() { columns } else { &own_columns };
    let mut rows = Vec::new();
    // The foot may be written before the body.
    let (feet, parts): (Vec<_>, Vec<_>) = group.children().partition(|&part| name(part) == "tfoot");
    for part in parts.into_iter().chain(feet).filter(|&part| !is_unprinted(part)) {
        match name(part) {
            "tr" | "row" => {
                let cells = part.children().filter(Node::is_element);
                rows.push(cells.map(|own| cell(own, columns, grid, read)).collect::<Result<_>>()?);
            }
            "tgroup" | "thead" | "tbody" | "tfoot" => add_group(part, columns, grid, read, lines)?,
            _ => lines.push(read(part, grid)?),
        }
    }
    lines.extend(grid.lines(rows)?);
    Ok(())
}

fn named_columns<'a>(group: Node<'a, 'a>) -> HashMap<&'a str, usize> {
    let (mut columns, mut number) = (HashMap::new(), 0usize);
    for column in children(group, "colspec") {
        number = count(column, "colnum").unwrap_or(number.saturating_add(1));
        columns.extend(column.attribute("colname").map(|name| (name, number.saturating_sub(1))));
    }
    columns
}

fn cell(cell: Node, columns: &HashMap<&str, usize>, grid: &mut Grid, read: Reader) -> Result<Cell> {
    let column = |key| columns.get(cell.attribute(key)?).copied();
    let start = column("namest").or_else(|| column("colname"));
    let named_width =
        start.zip(column("nameend")).map(|(start, end)| end.saturating_sub(start) + 1);
    let more_rows = count(cell, "morerows").map(|more| more.saturating_add(1));
    Ok(Cell {
        text: read(cell, grid)?.replace('\n', " "),
        start: start.unwrap_or(0),
        width: count(cell, "colspan").or(named_width).unwrap_or(1),
        height: count(cell, "rowspan").or(more_rows).unwrap_or(1),
    })
}

fn count(element: Node, key: &str) -> Option<usize> {
    element.attribute(key)?.trim().parse().ok()
}

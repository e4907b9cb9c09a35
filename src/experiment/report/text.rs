//! Users' text, made harmless in any of the report's files.

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA_STARTS: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\n'];

/// Line breaks would end a table's row, and XML forbids most other control characters.
pub(super) fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control(), "\u{fffd}")
}

/// A cell that a spreadsheet shows as text.
pub(super) fn with_formula_guard(text: &str) -> String {
    let guard = if text.trim_start_matches(' ').starts_with(FORMULA_STARTS) { "'" } else { "" };
    format!("{guard}{text}")
}

/// Undoes [`with_formula_guard`].
pub(super) fn without_formula_guard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|inner| with_formula_guard(inner) == cell).unwrap_or(cell)
}

//! Splits CSV or TSV into rows of cells. The `csv` crate is not used, since it silently drops stray
//! quotes and joins all rows after an unclosed quote.

/// One row of the file.
pub(super) struct Record {
    /// The offset at which the row starts.
    pub start: usize,
    pub cells: Vec<String>,
    /// Whether a cell opens with a quote that nothing closes. Such a cell is taken as it stands.
    pub is_unclosed: bool,
}

impl Record {
    /// The number of cells, not counting empty ones at the end.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }
}

/// The rows that are not empty lines. Quotes are part of a cell unless they enclose all of it.
pub(super) fn records(text: &str, delimiter: char) -> impl Iterator<Item = Record> {
    let (mut rest, ends) = (text, [delimiter, '\r', '\n']);
    std::iter::from_fn(move || {
        rest = Some(rest.trim_start_matches(['\r', '\n'])).filter(|rest| !rest.is_empty())?;
        let mut record =
            Record { start: text.len() - rest.len(), cells: Vec::new(), is_unclosed: false };
        loop {
            let inner = rest.trim_start_matches(' ').strip_prefix('"');
            let enclosed = inner.and_then(split_at_closing_quote);
            match enclosed.filter(|(_, after)| after.is_empty() || after.starts_with(ends)) {
                Some((cell, after)) => {
                    record.cells.push(cell.replace("\"\"", "\""));
                    rest = after;
                }
                None => {
                    let (cell, after) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
                    // Tab-separated files are mostly written without any quoting.
                    record.is_unclosed |=
                        inner.is_some() && delimiter != '\t' && cell.matches('"').count() % 2 == 1;
                    record.cells.push(cell.to_owned());
                    rest = after;
                }
            }
            match rest.strip_prefix(delimiter) {
                Some(after) => rest = after,
                None => return Some(record),
            }
        }
    })
}

/// The text before the first quote that is not doubled, and the text after it and any spaces.
fn split_at_closing_quote(text: &str) -> Option<(&str, &str)> {
    let mut end = text.find('"')?;
    while text[end + 1..].starts_with('"') {
        end += 2 + text[end + 2..].find('"')?;
    }
    Some((&text[..end], text[end + 1..].trim_start_matches(' ')))
}

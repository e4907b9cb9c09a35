//! The report's tables, apart from any file format. All text in them is plain.

mod differences;
mod grids;
mod scores;
mod sdhg;
mod structure;

use serde::Serialize;

pub(super) use differences::{controls, differences};
pub(super) use grids::grids;
pub(super) use scores::all_scores;
pub(super) use sdhg::sdhg;
pub(super) use structure::structure;

#[derive(Default, Serialize)]
pub(super) struct Table {
    /// The name of the table's file and of its anchor on the page.
    pub id: String,
    pub title: String,
    pub caption: String,
    pub columns: Vec<Column>,
    /// Blocks of rows, with a rule between them.
    pub blocks: Vec<Vec<Row>>,
    pub notes: Vec<Note>,
}

pub(super) type Row = Vec<Cell>;

#[derive(Serialize)]
pub(super) struct Column {
    /// A heading that spans the adjacent columns that have it, or empty.
    pub heading: String,
    pub name: String,
    pub is_numeric: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Cell {
    pub text: String,
    pub std_dev: Option<String>,
    pub rank: Option<Rank>,
    pub is_significant: bool,
    /// The marks of the notes that apply to the cell.
    pub marks: Vec<String>,
    /// How many seeds a score is the mean of.
    pub seeds: Option<usize>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Rank {
    Best,
    Second,
}

#[derive(Serialize)]
pub(super) struct Note {
    pub mark: String,
    pub text: String,
}

impl Table {
    fn new(id: String, title: String, caption: impl Into<String>, columns: Vec<Column>) -> Self {
        Self { id, title, caption: caption.into(), columns, ..Self::default() }
    }

    /// The mark of the note that says `text`, which is added if it is new.
    fn mark(&mut self, text: String) -> String {
        if let Some(note) = self.notes.iter().find(|note| note.text == text) {
            return note.mark.clone();
        }
        let (round, letter) = (self.notes.len() / 26, b'a' + (self.notes.len() % 26) as u8);
        let mark = char::from(letter).to_string().repeat(round + 1);
        self.notes.push(Note { mark: mark.clone(), text });
        mark
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.blocks.iter().flatten()
    }

    /// Each heading and the number of columns below it. Empty if no column has one.
    pub fn headings(&self) -> Vec<(&str, usize)> {
        if self.columns.iter().all(|column| column.heading.is_empty()) {
            return Vec::new();
        }
        let spans = self.columns.chunk_by(|left, right| left.heading == right.heading);
        spans.map(|span| (span[0].heading.as_str(), span.len())).collect()
    }
}

impl Column {
    fn text(name: &str) -> Self {
        Self { heading: String::new(), name: name.to_owned(), is_numeric: false }
    }

    fn numbers(heading: &str, name: &str) -> Self {
        Self { heading: heading.to_owned(), name: name.to_owned(), is_numeric: true }
    }

    /// The heading and name together, for formats with one header row.
    pub fn full_name(&self) -> String {
        match self.heading.as_str() {
            "" => self.name.clone(),
            heading => format!("{heading}: {}", self.name),
        }
    }
}

impl Cell {
    fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// A score in points, as the papers print it, or an error in the data's own unit.
fn number(value: f64, is_error: bool) -> String {
    if is_error { format!("{value:.4}") } else { format!("{:.2}", 100.0 * value) }
}

//! Reads named columns from a CSV file, as spreadsheets and people save it.

mod records;

use std::path::Path;

use anyhow::{Context, ensure};
use itertools::Itertools;

use super::error::{Blame, Result, require};
use super::wording::{count, quoted};
use super::{files, limits};
use records::{Record, records};

/// Spreadsheets often have a title and notes above the header.
const ROWS_SEARCHED_FOR_HEADER: usize = 20;

pub(crate) const ENDINGS: [&str; 4] = [".csv", ".tsv", ".csv.gz", ".tsv.gz"];

pub(crate) struct Row<const N: usize> {
    /// The file, and the line on which the row starts.
    pub place: String,
    /// The wanted columns' cells without outer spaces, or why the row does not fit the header.
    pub cells: Result<[Cell; N]>,
}

pub(crate) struct Cell {
    column: &'static str,
    pub text: String,
}

impl Cell {
    pub fn filled(self) -> Result<String> {
        ensure!(!self.text.is_empty(), "`{}` is empty", self.column);
        Ok(self.text)
    }

    /// Removes the `.0` that pandas adds to the integers of a column with missing values.
    pub fn without_point(mut self) -> Self {
        let digits = self.text.strip_suffix(".0").filter(|digits| digits.parse::<i64>().is_ok());
        self.text.truncate(digits.map_or(self.text.len(), str::len));
        self
    }

    pub fn integer(&self) -> Result<i64> {
        self.read("a whole number", |text| text.parse().ok())
    }

    pub fn truth(&self) -> Result<bool> {
        self.read("True, False, 1 or 0", |text| match text.to_lowercase().as_str() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        })
    }

    pub fn read<T>(&self, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        parse(&self.text).with_context(|| {
            let found =
                if self.text.is_empty() { "empty".to_owned() } else { quoted([&self.text]) };
            format!("`{}` is {found}; expected {expected}", self.column)
        })
    }
}

/// Reads the non-empty rows below the header. Columns that are not in `columns` are ignored.
pub(crate) fn read<const N: usize>(path: &Path, columns: [&'static str; N]) -> Result<Vec<Row<N>>> {
    read_with_optional(path, columns, &[])
}

/// As [`read`], but a column in `optional` may be missing, and then has empty cells.
pub(crate) fn read_with_optional<const N: usize>(
    path: &Path,
    columns: [&'static str; N],
    optional: &[&str],
) -> Result<Vec<Row<N>>> {
    let text = files::read_list(path, limits::FILE_BYTES)?;
    let header = Header::likeliest(path, &text, columns);
    header.check(optional).blame(path.display())?;
    header.rows(path, &text, |place, record| Row { place, cells: header.cells(&record) })
}

/// A row's place, and all of its cells or why it does not fit the header.
pub(crate) type WholeRow = (String, Result<Vec<String>>);

/// The names of all columns, and the rows. The header is the row that has any of `landmarks`.
pub(crate) fn read_whole<const N: usize>(
    path: &Path,
    landmarks: [&'static str; N],
) -> Result<(Vec<String>, Vec<WholeRow>)> {
    let text = files::read_list(path, limits::FILE_BYTES)?;
    let header = Header::likeliest(path, &text, landmarks);
    let file = path.display();
    require!(
        !header.columns_found(|times| times > 0).is_empty(),
        "{file}: no header with any of the columns {}, separated by commas, semicolons or tabs",
        quoted(landmarks)
    );
    let top = records(&text, header.delimiter).nth(header.index).into_iter();
    let names = top.flat_map(|it| it.cells).map(|name| name.trim().to_owned()).collect_vec();
    let repeated = names.iter().filter(|name| !name.is_empty()).duplicates().collect_vec();
    require!(repeated.is_empty(), "{file}: the header repeats {}", quoted(repeated));
    let cells = |record: Record| {
        header.require_fit(&record)?;
        Ok(record.cells.iter().map(|cell| cell.replace("\r\n", "\n")).collect())
    };
    Ok((names, header.rows(path, &text, |place, record| (place, cells(record)))?))
}

/// How many of `columns` the file's header has, to tell kinds of files apart.
pub(crate) fn columns_in<const N: usize>(path: &Path, columns: [&'static str; N]) -> Result<usize> {
    Ok(Header::likeliest(path, &files::read_text(path)?, columns)
        .columns_found(|times| times > 0)
        .len())
}

struct Header<const N: usize> {
    delimiter: char,
    /// The header's position among the file's records.
    index: usize,
    width: usize,
    columns: [&'static str; N],
    /// For each of `columns`, the indices of the header cells with that name.
    positions: [Vec<usize>; N],
}

impl<const N: usize> Header<N> {
    /// Finds the row and delimiter that give the most `columns`. In a tie, as with one column, the
    /// file's extension decides the delimiter.
    fn likeliest(path: &Path, text: &str, columns: [&'static str; N]) -> Self {
        let is_tsv = files::has_ending(path, &[".tsv", ".tsv.gz"]);
        let delimiters = if is_tsv { ['\t', ',', ';'] } else { [',', ';', '\t'] };
        let candidates = delimiters.into_iter().flat_map(|delimiter| {
            let top = records(text, delimiter).take(ROWS_SEARCHED_FOR_HEADER);
            top.enumerate().map(move |(index, record)| {
                let names = record.cells.iter().map(|name| plain(name)).collect_vec();
                let positions = columns
                    .map(|column| names.iter().positions(|name| *name == plain(column)).collect());
                Self { delimiter, index, width: record.width(), columns, positions }
            })
        });
        candidates.min_by_key(|header| header.columns_found(|times| times == 0).len()).unwrap_or(
            Self {
                delimiter: ',',
                index: 0,
                width: 0,
                columns,
                positions: columns.map(|_| vec![]),
            },
        )
    }

    /// Fails unless each column is there once, or is optional and absent.
    fn check(&self, optional: &[&str]) -> Result<()> {
        let mut missing = self.columns_found(|times| times == 0);
        missing.retain(|column| !optional.contains(column));
        require!(
            !self.columns_found(|times| times > 0).is_empty(),
            "no header with the columns {}, separated by commas, semicolons or tabs",
            quoted(missing)
        );
        require!(missing.is_empty(), "the header lacks {}", quoted(missing));
        let repeated = self.columns_found(|times| times > 1);
        require!(repeated.is_empty(), "the header repeats {}", quoted(repeated));
        Ok(())
    }

    fn columns_found(&self, how_often: fn(usize) -> bool) -> Vec<&'static str> {
        let columns = self.columns.iter().zip(&self.positions);
        columns.filter(|(_, positions)| how_often(positions.len())).map(|(&name, _)| name).collect()
    }

    /// Converts each non-empty row below the header, given its place.
    fn rows<T>(
        &self,
        path: &Path,
        text: &str,
        convert: impl Fn(String, Record) -> T,
    ) -> Result<Vec<T>> {
        let line_end = if text.contains('\n') { '\n' } else { '\r' };
        let line_ends = text.match_indices(line_end).map(|(offset, _)| offset).collect_vec();
        let below = records(text, self.delimiter).skip(self.index + 1);
        let row = |record: Record| {
            let line = line_ends.partition_point(|&end| end < record.start) + 1;
            convert(format!("{}:{line}", path.display()), record)
        };
        let rows = below.filter(|record| record.width() > 0).map(row).collect_vec();
        require!(!rows.is_empty(), "{}: no rows below the header", path.display());
        Ok(rows)
    }

    fn require_fit(&self, record: &Record) -> Result<()> {
        ensure!(
            !record.is_unclosed,
            "a cell opens with a quote that is not closed at its end; close it, and double any quotes within"
        );
        ensure!(
            (record.width()..=record.cells.len()).contains(&self.width),
            "the row has {}, but the header has {}; check its quotes and separators",
            count(record.cells.len(), "cell"),
            self.width
        );
        Ok(())
    }

    fn cells(&self, record: &Record) -> Result<[Cell; N]> {
        self.require_fit(record)?;
        Ok(std::array::from_fn(|index| Cell {
            column: self.columns[index],
            text: self.positions[index]
                .first()
                .map_or("", |&at| record.cells[at].trim())
                .replace("\r\n", "\n"),
        }))
    }
}

/// Normalises a column name, so that `Label Code`, `label_code` and `LABELCODE` are equal.
pub(crate) fn plain(name: &str) -> String {
    name.to_lowercase().chars().filter(|character| character.is_alphanumeric()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str) -> Vec<Row<1>> {
        rows_of(".csv", text)
    }

    fn rows_of(ending: &str, text: &str) -> Vec<Row<1>> {
        let file = tempfile::NamedTempFile::with_suffix(ending).unwrap();
        std::fs::write(&file, text).unwrap();
        read(file.path(), ["question"]).unwrap()
    }

    #[test]
    fn a_cell_of_two_lines_is_the_same_from_windows() {
        let [cell] = rows("question\r\n\"a\r\nb\"\r\n").remove(0).cells.unwrap();
        assert_eq!(cell.text, "a\nb");
    }

    fn texts(rows: Vec<Row<1>>) -> Vec<String> {
        rows.into_iter().map(|row| row.cells.map(|[cell]| cell.text).unwrap()).collect()
    }

    #[test]
    fn quotes_stay_unless_they_enclose_the_cell() {
        let typed =
            "question\n\"Eco\" means what?\nIs it 5\" wide?\n\"\"\"A\"\", or B?\"\n \"C, D?\" \n";
        let expected = ["\"Eco\" means what?", "Is it 5\" wide?", "\"A\", or B?", "C, D?"];
        assert_eq!(texts(rows(typed)), expected);
        assert_eq!(texts(rows_of(".tsv", typed)), expected);
        let plain = "question\n\"Eco, or not?\nA, b; c?";
        assert_eq!(texts(rows_of(".tsv", plain)), ["\"Eco, or not?", "A, b; c?"]);
    }

    #[test]
    fn an_unclosed_quote_breaks_its_own_row_and_no_other() {
        for last in ["Why?", "\"Why?\""] {
            let mut rows = rows(&format!("id,question\n1,\"How long?\n2,When?\n3,{last}\n"));
            let broken = rows.remove(0);
            assert!(broken.place.ends_with(":2"));
            assert!(broken.cells.is_err_and(|error| error.to_string().contains("not closed")));
            assert_eq!(texts(rows), ["When?", "Why?"]);
        }
    }

    #[test]
    fn a_row_has_its_line_whatever_the_line_ends() {
        for end in ["\n", "\r\n", "\r"] {
            assert!(rows(&["question", "a", "", "b"].join(end))[1].place.ends_with(":4"));
        }
    }
}

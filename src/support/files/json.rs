//! Reading JSON files, and files of JSON records, with errors that name the file and the line.

use std::path::Path;

use anyhow::anyhow;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::read::{filled_lines, line_at, read_list, read_text};
use crate::support::error::{Blame, Result, bad_input, require};
use crate::support::limits;

/// The endings of JSON Lines files.
pub(crate) const JSON_LINES_ENDINGS: [&str; 4] = [".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz"];
/// The endings of other JSON files, which may hold records too.
pub(crate) const JSON_ENDINGS: [&str; 2] = [".json", ".json.gz"];

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse_json(&read_text(path)?).blame(path.display())
}

/// Parses a whole file's text. An error at a Python literal says what to write instead.
pub(crate) fn parse_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| match python_remedy(text, &error) {
        Some(remedy) => anyhow!("{error} ({remedy})"),
        None => error.into(),
    })
}

/// Converts each record of a file, which may hold JSON lines, one JSON array, or a sequence of
/// pretty-printed objects. Errors name the line.
pub(crate) fn read_json_lines<T: DeserializeOwned, U>(
    path: &Path,
    mut convert: impl FnMut(T) -> Result<U>,
) -> Result<Vec<U>> {
    read_json_records(path, |_, record| convert(parse_json_line(record)?))
}

/// As [`read_json_lines`], but `convert` gets each record's number and text. The number is the
/// record's line in JSON lines, and otherwise its position from 1.
pub(crate) fn read_json_records<U>(
    path: &Path,
    mut convert: impl FnMut(usize, &str) -> Result<U>,
) -> Result<Vec<U>> {
    let (text, file) = (read_list(path, limits::JSON_LINES_BYTES)?, path.display());
    let is_array = text.trim_start().starts_with('[');
    if !is_array && !is_indented(&text) {
        return filled_lines(&text)
            .map(|(line, record)| convert(line, record).blame(format_args!("{file}:{line}")))
            .collect();
    }
    let mut cursor = Cursor { text: &text, rest: text.trim_start(), path };
    let mut converted = Vec::new();
    let mut is_open = !is_array || (cursor.take('[') && !cursor.take(']'));
    while is_open {
        let (start, number) = (cursor.offset(), converted.len() + 1);
        limits::LINES.check(number).blame(&file)?;
        converted.push(convert(number, cursor.value()?).map_err(|error| {
            let item = if is_array { format!("item {number}: ") } else { String::new() };
            bad_input!("{file}:{}: {item}{error:#}", line_at(&text, start))
        })?);
        is_open = if is_array { !cursor.take(']') } else { !cursor.rest.is_empty() };
        require!(
            !is_array || !is_open || cursor.take(','),
            "{file}:{}: expected `,` or `]` after item {number}",
            cursor.line()
        );
    }
    require!(
        cursor.rest.is_empty(),
        "{file}:{}: text after the array (write one array of objects, or one object on each line)",
        cursor.line()
    );
    Ok(converted)
}

/// Whether the first object spans several lines, as opposed to being a truncated JSON line.
fn is_indented(text: &str) -> bool {
    let Some((_, first)) = filled_lines(text).next() else { return false };
    let is_open = || serde_json::from_str::<IgnoredAny>(first).is_err_and(|error| error.is_eof());
    first.trim() == "{" || (is_open() && length_of_value(text).is_ok())
}

fn length_of_value(text: &str) -> serde_json::Result<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    // Where no value is left, parsing the blank text gives the error for that.
    values.next().unwrap_or_else(|| serde_json::from_str(text))?;
    Ok(values.byte_offset())
}

/// Walks over JSON values, so that only one of them is parsed at a time.
struct Cursor<'a> {
    text: &'a str,
    /// What is left of `text`, without leading white space.
    rest: &'a str,
    path: &'a Path,
}

impl<'a> Cursor<'a> {
    fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn line(&self) -> usize {
        line_at(self.text, self.offset())
    }

    fn take(&mut self, mark: char) -> bool {
        let after = self.rest.strip_prefix(mark);
        self.rest = after.map_or(self.rest, str::trim_start);
        after.is_some()
    }

    fn value(&mut self) -> Result<&'a str> {
        let length = length_of_value(self.rest).map_err(|error| {
            let (line, message) = (self.line() + error.line().max(1) - 1, error.to_string());
            let cause = message.split(" at line ").next().unwrap_or_default();
            let remedy = python_remedy(self.rest, &error).map(|remedy| format!(" ({remedy})"));
            bad_input!("{}:{line}: {cause}{}", self.path.display(), remedy.unwrap_or_default())
        })?;
        let (value, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        Ok(value)
    }
}

pub(crate) fn parse_json_line<T: DeserializeOwned>(line: &str) -> Result<T> {
    limits::check_json(line)?;
    serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string().replace("at line 1 column", "at column");
        let remedy = python_remedy(line, &error).unwrap_or("each line must be one JSON object");
        anyhow!("{cause} ({remedy})")
    })
}

/// A hint for a syntax error at a Python literal, such as `None` or `NaN`.
fn python_remedy(text: &str, error: &serde_json::Error) -> Option<&'static str> {
    let line = text.split('\n').nth(error.line().checked_sub(1)?).filter(|_| error.is_syntax())?;
    let rest = line.get(error.column().checked_sub(1)?..)?;
    let remedies = [
        ("NaN", "JSON has no `NaN`; write `null` for a blank value"),
        ("Infinity", "JSON has no `Infinity`; write it in quotes, or write `null`"),
        ("None", "JSON has no `None`; write `null`"),
        ("True", "JSON has no `True`; write `true`"),
        ("False", "JSON has no `False`; write `false`"),
        ("'", "JSON needs double quotes; in Python, write each line with `json.dumps`"),
    ];
    remedies.into_iter().find(|(start, _)| rest.starts_with(start)).map(|(_, remedy)| remedy)
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value};

    use super::*;

    fn read(text: &str) -> std::result::Result<Vec<u64>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read_json_lines(file.path(), |record: Map<String, Value>| Ok(record["a"].as_u64().unwrap()))
            .map_err(|error| error.to_string().replace(file.path().to_str().unwrap(), "f"))
    }

    #[test]
    fn an_array_or_indented_objects_are_the_same_records_as_lines() {
        for text in [
            "{\"a\": 1}\n\n{\"a\": 2}",
            "[{\"a\": 1},{\"a\": 2}]",
            "\u{feff}\r\n[\r\n  {\"a\": 1, \"b\": \"]\"} ,\r\n  {\r\n\"a\": 2}\r\n]\r\n",
            "{\n  \"a\": 1\n}\n{\n  \"a\": 2\n}\n",
            "{\"b\": [\n1],\n\"a\": 1} {\"a\": 2}",
        ] {
            assert_eq!(read(text).unwrap(), [1, 2], "{text}");
        }
        assert!(read(" [ ] ").unwrap().is_empty());
    }

    #[test]
    fn a_broken_record_is_named_with_its_line_and_remedy() {
        for (text, place, cause) in [
            ("{\"a\": 1}\n{\"a\": NaN}", "f:2: ", "no `NaN`; write `null`"),
            ("[{\"a\": 1},\n{\n\"é\": NaN}]", "f:3: ", "no `NaN`; write `null`"),
            ("{\"a\": -Infinity}", "f:1: ", "no `Infinity`"),
            ("{'a': 1}", "f:1: ", "double quotes"),
            ("{\"a\": 1\n{\"a\": 2}", "f:1: ", "EOF"),
            ("[{\"a\": 1},\n7]", "f:2: item 2: ", "expected a map"),
            ("[{\"a\": 1}\n{\"a\": 2}]", "f:2: ", "expected `,` or `]`"),
            ("[{\"a\": 1},", "f:1: ", "EOF"),
            ("[{\"a\": 1}]\n[{\"a\": 2}]", "f:2: ", "text after the array"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.starts_with(place) && error.contains(cause), "{error}");
        }
    }
}

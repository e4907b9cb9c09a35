//! Parses a JSON record, and flattens SQuAD's nested layout into one object per question.

use anyhow::bail;
use regex::{Captures, regex};
use serde_json::{Map, Value};

use crate::Result;
use crate::support::files;
use crate::support::wording::excerpt;

type Object = Map<String, Value>;

pub(super) const DOCUMENT_KEYS: [&str; 3] = ["document", "text", "context"];
const EXAMPLE_KEYS: [&str; 5] = ["question", "answer", "answers", "label", "evidence"];

/// The keys whose numbers are text.
const TEXT_KEYS: [&str; 17] = [
    "id",
    "document",
    "text",
    "context",
    "question",
    "answer",
    "answers",
    "condition",
    "conditions",
    "label",
    "labels",
    "node_labels",
    "summary",
    "evidence",
    "data",
    "paragraphs",
    "qas",
];

/// Parses one record. Outside its metadata, a decimal number becomes a string, so that `1.50` stays
/// as it is written. A record that is only a string is a question.
pub(super) fn parse(record: &str) -> Result<Object> {
    let string_or_number = regex!(r#""(?:[^"\\]|\\.)*"|-?[0-9][-+.0-9eE]*"#);
    let mut value: Value = files::parse_json_line(record)?;
    if has_decimals(&value) {
        let quote = |found: &Captures| match found[0].starts_with('"') {
            true => found[0].to_owned(),
            false => format!("\"{}\"", &found[0]),
        };
        let mut quoted: Value = serde_json::from_str(&string_or_number.replace_all(record, quote))?;
        match value.as_object_mut() {
            Some(entries) => {
                let texts = entries.iter_mut().filter(|(key, _)| is_among(key, &TEXT_KEYS));
                texts.for_each(|(key, value)| *value = quoted[key].take());
            }
            None => value = quoted,
        }
    }
    match value {
        Value::Object(entries) => Ok(entries),
        Value::String(_) => Ok(Object::from_iter([("question".to_owned(), value)])),
        other => bail!("expected a JSON object, not {}", excerpt(&other.to_string())),
    }
}

fn has_decimals(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_decimals),
        Value::Object(entries) => entries.values().any(has_decimals),
        _ => value.is_f64(),
    }
}

fn has_any(record: &Object, keys: &[&str]) -> bool {
    record.keys().any(|key| is_among(key, keys))
}

pub(super) fn is_among(key: &str, keys: &[&str]) -> bool {
    keys.iter().any(|known| key.trim().eq_ignore_ascii_case(known))
}

/// Whether the record has a document, or is in SQuAD's nested layout.
pub(super) fn is_example(record: &Object) -> bool {
    has_any(record, &DOCUMENT_KEYS) || nested_key(record).is_some_and(|key| key != "qas")
}

/// The key under which SQuAD's layout keeps the next level: articles, paragraphs or questions.
pub(super) fn nested_key(record: &Object) -> Option<&'static str> {
    let holds_objects = |key: &&str| {
        record
            .get(*key)
            .and_then(Value::as_array)
            .is_some_and(|all| all.iter().all(Value::is_object))
    };
    let keys: &[&str] =
        if has_any(record, &DOCUMENT_KEYS) { &["qas"] } else { &["data", "paragraphs", "qas"] };
    keys.iter().copied().find(holds_objects).filter(|_| !has_any(record, &EXAMPLE_KEYS))
}

/// Calls `visit` with the record itself, or with each question nested in it and its document.
pub(super) fn flatten(
    mut record: Object,
    visit: &mut dyn FnMut(Object) -> Result<()>,
) -> Result<()> {
    let Some(key) = nested_key(&record) else { return visit(record) };
    let Some(Value::Array(children)) = record.shift_remove(key) else { return Ok(()) };
    record.retain(|key, _| DOCUMENT_KEYS.contains(&key.as_str()) || key == "format");
    if record.contains_key("context") {
        // SQuAD's paragraphs are plain text, in which `*` or `1990.` marks nothing up.
        record.entry("format").or_insert("text".into());
    }
    for child in children {
        let Value::Object(child) = child else { continue };
        flatten(record.clone().into_iter().chain(child).collect(), visit)?;
    }
    Ok(())
}

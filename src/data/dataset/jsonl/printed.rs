//! Lists and objects as Python, NumPy and JSON print them, which is how pandas and `datasets` put
//! them into a CSV cell.

use anyhow::{Context, bail, ensure};
use regex::{Captures, regex};
use serde_json::Value;

use crate::Result;
use crate::support::limits;
use crate::support::wording::excerpt;

/// Whether a cell is a printed list or object, and not text that starts with a bracket, as `[1]
/// Smith` does.
pub(super) fn is_collection(cell: &str) -> bool {
    regex!(r#"(?s)^(?:\[\s*(?:['"(\[{].*['")\]}]|[-0-9.,\s]*)\s*\]|\{\s*(?:['"].*)?\})$"#)
        .is_match(cell.trim())
}

/// Numbers become text, as they are written.
pub(super) fn parse(cell: &str) -> Result<Value> {
    // Commas are passed over, as NumPy writes none, and so is what only wraps an array.
    let token = regex!(
        r#"(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|array\(|,\s*dtype=[^)]*\)|[-+.\w]+|[^\s,:]"#
    );
    let (mut open, mut done) = (Vec::<(&str, Vec<Value>)>::new(), None);
    for token in token.find_iter(cell).map(|found| found.as_str()) {
        ensure!(done.is_none(), "`{}` follows the end of the list", excerpt(token));
        let value = match token {
            "[" | "(" | "{" | "array(" => {
                open.push((token, Vec::new()));
                limits::NESTING.check(open.len())?;
                continue;
            }
            _ if token.ends_with([']', ')', '}']) => match open.pop() {
                Some(("array(", mut items)) => items.pop().unwrap_or_default(),
                Some(("{", items)) => object(items)?,
                Some((_, items)) => items.into(),
                None => bail!("a bracket closes that was not opened"),
            },
            "..." => bail!("NumPy has left out items as `...`; save the table as Parquet"),
            "None" | "null" | "nan" => Value::Null,
            _ if token.len() > 1 && token.starts_with(['\'', '"']) => unquoted(token)?.into(),
            "True" | "False" | "true" | "false" => token.to_lowercase().into(),
            _ if token.parse::<f64>().is_ok() => token.into(),
            _ => bail!("`{}` in a list is not in quotes", excerpt(token)),
        };
        match open.last_mut() {
            Some((_, items)) => items.push(value),
            None => done = Some(value),
        }
    }
    done.context("a bracket is not closed")
}

fn object(items: Vec<Value>) -> Result<Value> {
    let entry = |pair: &[Value]| match pair {
        [Value::String(key), value] => Ok((key.clone(), value.clone())),
        _ => bail!("an object needs a value for each key"),
    };
    items.chunks(2).map(entry).collect()
}

/// Rewrites a Python string as a JSON one, and reads that.
fn unquoted(token: &str) -> Result<String> {
    let unlike_json = regex!(r#"(?s)\\(?:x([0-9a-f]{2})|U([0-9a-f]{8})|.)|["\x00-\x1f]"#);
    let inner = unlike_json.replace_all(&token[1..token.len() - 1], |found: &Captures| {
        let code = found.get(1).or(found.get(2));
        let code = code.and_then(|hex| char::from_u32(u32::from_str_radix(hex.as_str(), 16).ok()?));
        let plain = match (code, &found[0]) {
            (Some(character), _) => character.to_string(),
            (_, r"\'") => "'".to_owned(),
            (_, escape) if escape.starts_with('\\') => return escape.to_owned(),
            (_, other) => other.to_owned(),
        };
        let json = Value::from(plain).to_string();
        json[1..json.len() - 1].to_owned()
    });
    serde_json::from_str(&format!("\"{inner}\"")).context("a text has an unknown escape")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_python_and_numpy_print_is_read_back() {
        for (cell, expected) in [
            (
                r#"['a, b', "it's", 'say "\'x\'"\n\xa0']"#,
                json!(["a, b", "it's", "say \"'x'\"\n\u{a0}"]),
            ),
            ("['a' 'b'\n 'c']", json!(["a", "b", "c"])),
            ("[0 2]", json!(["0", "2"])),
            ("[]", json!([])),
            (
                "{'text': array(['x)'], dtype=object), 'answer_start': array([5])}",
                json!({ "text": ["x)"], "answer_start": ["5"] }),
            ),
            (r#"{"a: b": "\ud83d\ude00", "c": null}"#, json!({ "a: b": "😀", "c": null })),
            ("[('a', 'b')]", json!([["a", "b"]])),
        ] {
            assert!(is_collection(cell), "{cell}");
            assert_eq!(parse(cell).unwrap(), expected);
        }
        assert!(!is_collection("[1] Smith et al. [2]") && !is_collection("[sic]"));
        for cell in ["['a' ... 'z']", "['a'] ['b']", "[['a']", "{'a'}"] {
            assert!(parse(cell).is_err(), "{cell}");
        }
    }
}

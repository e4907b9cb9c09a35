//! Checks a single value against its schema, and describes what the schema expects.

use itertools::Itertools;
use serde_json::Value;

use super::tree::{Content, Item};
use crate::support::wording::quoted;

/// The alternatives that a schema allows, or the schema itself.
pub(super) fn branches(schema: &Value) -> Vec<&Value> {
    match ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema[keyword].as_array()) {
        Some(alternatives) if schema["type"].is_null() => {
            alternatives.iter().flat_map(branches).collect()
        }
        _ => vec![schema],
    }
}

fn types(branch: &Value) -> Vec<&str> {
    match &branch["type"] {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        name => name.as_str().into_iter().collect(),
    }
}

pub(super) fn allows(schema: &Value, type_name: &str) -> bool {
    branches(schema).into_iter().any(|branch| types(branch).contains(&type_name))
}

/// Whether `false` removes the key: it does for a table, and for whatever may be left unset.
pub(super) fn is_removable(schema: &Value) -> bool {
    !allows(schema, "boolean") && (allows(schema, "object") || allows(schema, "null"))
}

pub(super) fn has_type(item: &Item, branch: &Value) -> bool {
    let fits = |name: &str| match &item.content {
        Content::Table(_) => name == "object",
        Content::Array(_) => name == "array",
        Content::Scalar(Value::String(_)) => name == "string",
        Content::Scalar(Value::Bool(_)) => name == "boolean",
        Content::Scalar(Value::Number(number)) => {
            name == "number" || (name == "integer" && !number.is_f64())
        }
        Content::Scalar(_) => false,
    };
    let types = types(branch);
    types.is_empty() || types.into_iter().any(fits)
}

/// The only strings that a schema allows; empty if it allows any.
pub(super) fn choices(schema: &Value) -> Vec<&str> {
    let listed = branches(schema).into_iter().flat_map(|branch| {
        branch["enum"].as_array().into_iter().flatten().chain([&branch["const"]])
    });
    listed.filter_map(Value::as_str).collect()
}

/// The expected types in words, such as `a whole number or a table`.
pub(super) fn wanted(schema: &Value) -> String {
    let in_words = |name: &str| match name {
        "string" if !choices(schema).is_empty() => {
            Some(format!("one of {}", quoted(choices(schema))))
        }
        "string" => Some("text".to_owned()),
        "integer" => Some("a whole number".to_owned()),
        "number" => Some("a number".to_owned()),
        "boolean" => Some("true or false".to_owned()),
        "array" => Some("a list".to_owned()),
        "object" => Some("a table".to_owned()),
        _ => None,
    };
    branches(schema).into_iter().flat_map(types).filter_map(in_words).unique().join(" or ")
}

pub(super) fn found(item: &Item) -> &'static str {
    match &item.content {
        Content::Table(_) => "a table",
        Content::Array(_) => "a list",
        Content::Scalar(Value::String(_)) => "text",
        Content::Scalar(Value::Bool(_)) => "a truth value",
        Content::Scalar(Value::Number(number)) if number.is_f64() => "a decimal number",
        Content::Scalar(Value::Number(_)) => "a whole number",
        Content::Scalar(_) => "`nan`, `inf` or a number past 64 bits",
    }
}

/// The allowed range in words, if `number` is outside it.
pub(super) fn broken_range(number: f64, branch: &Value) -> Option<String> {
    type Test = fn(f64, f64) -> bool;
    let rules: [(&str, &str, Test); 5] = [
        ("minimum", "at least", |number, bound| number >= bound),
        ("exclusiveMinimum", "above", |number, bound| number > bound),
        ("maximum", "at most", |number, bound| number <= bound),
        ("exclusiveMaximum", "below", |number, bound| number < bound),
        ("multipleOf", "a multiple of", |number, bound| number % bound == 0.0),
    ];
    let given = rules
        .into_iter()
        .filter_map(|(keyword, words, holds)| Some((words, holds, branch[keyword].as_f64()?)))
        .collect_vec();
    let is_broken = given.iter().any(|&(_, holds, bound)| !holds(number, bound));
    is_broken
        .then(|| given.iter().map(|(words, _, bound)| format!("{words} {bound}")).join(" and "))
}

/// The allowed number of items in words, if `length` is not one.
pub(super) fn broken_length(length: usize, branch: &Value) -> Option<String> {
    let [least, most] = ["minItems", "maxItems"]
        .map(|keyword| branch[keyword].as_u64().map(|bound| bound as usize));
    let items = |bound| crate::support::wording::count(bound, "item");
    match (least, most) {
        (Some(least), Some(most)) if least == most => (length != least).then(|| items(least)),
        (Some(least), _) if length < least => Some(format!("at least {}", items(least))),
        (_, Some(most)) if length > most => Some(format!("at most {}", items(most))),
        _ => None,
    }
}

/// The schema's help text on one line.
pub(crate) fn description(schema: &Value) -> Option<String> {
    let text = [schema]
        .into_iter()
        .chain(branches(schema))
        .find_map(|schema| schema["description"].as_str())?;
    Some(text.split_whitespace().join(" "))
}

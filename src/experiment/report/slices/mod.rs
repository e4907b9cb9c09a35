//! Scores on subsets of a split, from the gold and scores that each line of predictions carries.

mod score;

use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use indicatif::HumanCount;
use itertools::Itertools;
use serde_json::Value;

pub(super) use score::{Score, metrics_of, score};

use crate::Result;
use crate::support::error::require;
use crate::support::wording::suggest;
use crate::task::Record;

/// A number with more distinct values than this is divided into quartiles.
const MOST_VALUES: usize = 10;

/// What divides the examples into slices.
#[derive(Debug, Clone, Default)]
pub(crate) enum By {
    #[default]
    Length,
    EvidenceDepth,
    EvidencePosition,
    Meta(String),
}

impl FromStr for By {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        if let Some(key) = text.strip_prefix("meta.").filter(|key| !key.is_empty()) {
            return Ok(Self::Meta(key.to_owned()));
        }
        let mut all = [Self::Length, Self::EvidenceDepth, Self::EvidencePosition].into_iter();
        all.find(|by| by.to_string() == text.to_lowercase().replace('_', "-")).ok_or_else(|| {
            "choose from length, evidence-depth, evidence-position and meta.KEY".to_owned()
        })
    }
}

impl fmt::Display for By {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Length => formatter.write_str("length"),
            Self::EvidenceDepth => formatter.write_str("evidence-depth"),
            Self::EvidencePosition => formatter.write_str("evidence-position"),
            Self::Meta(key) => write!(formatter, "meta.{key}"),
        }
    }
}

/// Each slice's name, and the indices of its examples.
pub(super) type Slices = IndexMap<String, Vec<usize>>;

impl By {
    /// The slices in their natural order. Examples without a value come last, and one with a list
    /// of values is in the slice of each.
    pub(super) fn slices(&self, records: &[Record]) -> Result<Slices> {
        let gold = records.iter().map(|record| record.grade.gold.as_ref());
        let (keys, rest): (Vec<Vec<(f64, String)>>, _) = match self {
            Self::Length => {
                let words = records.iter().map(|it| it.grade.words.map(|words| words as f64));
                let unit = |words: f64| HumanCount(words as u64).to_string();
                (quartiles(&words.collect_vec(), unit, " words"), "unknown")
            }
            Self::EvidenceDepth => {
                let depths = gold.map(|it| it?.evidence_depth);
                let key = |depth: usize| (depth as f64, format!("depth {depth}"));
                (depths.map(|it| it.map(key).into_iter().collect()).collect(), "no evidence")
            }
            Self::EvidencePosition => {
                let quarters = gold.map(|it| Some((it?.evidence_position? * 4.0).floor().min(3.0)));
                let key = |at: f64| (at, format!("{}–{}%", at * 25.0, (at + 1.0) * 25.0));
                (quarters.map(|it| it.map(key).into_iter().collect()).collect(), "no evidence")
            }
            Self::Meta(key) => (of_meta(key, records)?, "(none)"),
        };
        require!(keys.iter().any(|own| !own.is_empty()), "no example has a value for `{self}`");
        let mut members = Vec::new();
        for (index, own) in keys.into_iter().enumerate() {
            members.extend(own.is_empty().then(|| (f64::INFINITY, rest.to_owned(), index)));
            members.extend(own.into_iter().map(|(place, name)| (place, name, index)));
        }
        members.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
        members.dedup();
        let mut slices = Slices::new();
        members
            .into_iter()
            .for_each(|(_, name, index)| slices.entry(name).or_default().push(index));
        Ok(slices)
    }
}

/// Dots in `key` lead into objects, unless a key has them.
fn of_meta(key: &str, records: &[Record]) -> Result<Vec<Vec<(f64, String)>>> {
    let all = || records.iter().map(|record| record.meta.as_ref());
    let values = all().map(|meta| {
        let mut parts = key.split('.');
        let nested = parts.next().and_then(|first| meta?.get(first));
        let value = meta?.get(key).or_else(|| parts.try_fold(nested?, |it, part| it.get(part)));
        value.filter(|it| !it.is_null() && *it != "")
    });
    let values = values.collect_vec();
    require!(
        values.iter().any(Option::is_some),
        "no example has a value for `meta.{key}`; {}",
        suggest(key, all().flatten().flat_map(|meta| meta.keys()).unique().filter(|it| *it != key))
    );
    let is_numeric = values.iter().flatten().all(|value| value.is_number());
    if is_numeric && values.iter().flatten().unique().nth(MOST_VALUES).is_some() {
        let numbers = values.iter().map(|value| value.and_then(Value::as_f64)).collect_vec();
        return Ok(quartiles(&numbers, |number| number.to_string(), ""));
    }
    let key = |value: &Value| match (value.as_f64(), value.as_str()) {
        (Some(number), _) => (number, number.to_string()),
        (_, text) => (f64::MAX, text.map_or_else(|| value.to_string(), String::from)),
    };
    let keys = |value: &Value| {
        value.as_array().map_or(vec![key(value)], |it| it.iter().map(key).collect())
    };
    Ok(values.into_iter().map(|value| value.map(keys).unwrap_or_default()).collect())
}

/// Each value's quartile, named by its range. Equal values stay together.
fn quartiles(
    values: &[Option<f64>],
    show: impl Fn(f64) -> String,
    unit: &str,
) -> Vec<Vec<(f64, String)>> {
    let sorted = values.iter().flatten().copied().sorted_by(f64::total_cmp).collect_vec();
    let tops = (1..=4).filter_map(|it| sorted.get((it * sorted.len()).div_ceil(4).checked_sub(1)?));
    let (mut ranges, mut start) = (Vec::new(), 0);
    for &top in tops.dedup() {
        let name = [sorted[start], top].into_iter().dedup().map(&show).join(" to ");
        ranges.push((top, name + unit));
        start = sorted.partition_point(|&it| it <= top);
    }
    let range = |value: f64| ranges.iter().find(|(top, _)| value <= *top).cloned();
    values.iter().map(|value| value.and_then(range).into_iter().collect()).collect()
}

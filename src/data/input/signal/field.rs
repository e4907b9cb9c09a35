use std::borrow::Cow;

use itertools::Itertools;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::excerpt::start_of;
use super::{Signal, Wording};
use crate::data::input::InputSettings;
use crate::document::{Document, Node, NodeId};

/// The label of a node that has no other.
const OTHER: &str = "other";

/// Labels of your own, from a key of each node's `meta` or from patterns. Any other node is labelled
/// "other", for which `text` writes nothing.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    /// The key of `meta` whose value is read, in place of the node's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<String>,
    /// The values of `meta` that are labels. With neither these nor `patterns`, the signal works
    /// only in `text`, which then writes any value.
    #[schemars(extend("uniqueItems" = true))]
    labels: Vec<String>,
    /// A node that has none of `labels` gets the label of the first pattern that matches.
    patterns: Vec<Pattern>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Pattern {
    /// The label of the nodes that match.
    label: String,
    /// A regular expression, which may match anywhere in the text or value.
    regex: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Settings", into = "Settings")]
pub(super) struct Field {
    settings: Settings,
    regexes: Vec<Regex>,
    /// Ends with [`OTHER`], unless it is empty.
    labels: Vec<String>,
}

impl TryFrom<Settings> for Field {
    type Error = String;

    fn try_from(settings: Settings) -> Result<Self, String> {
        let Settings { meta, labels, patterns } = &settings;
        if meta.is_none() && (patterns.is_empty() || !labels.is_empty()) {
            return Err("name a key of the nodes' `meta`, or give only `patterns`".to_owned());
        }
        let compile = |Pattern { label, regex }: &Pattern| {
            Regex::new(regex).map_err(|error| format!("the pattern for `{label}`: {error}"))
        };
        let regexes = patterns.iter().map(compile).try_collect()?;
        let written = labels.iter().chain(patterns.iter().map(|pattern| &pattern.label));
        if written.clone().any(|label| label.trim().is_empty()) {
            return Err("a label is empty".to_owned());
        }
        let mut labels = written.clone().filter(|it| *it != OTHER).unique().cloned().collect_vec();
        labels.extend(written.take(1).map(|_| OTHER.to_owned()));
        Ok(Self { settings, regexes, labels })
    }
}

impl From<Field> for Settings {
    fn from(field: Field) -> Self {
        field.settings
    }
}

impl Field {
    fn value<'a>(&self, node: &'a Node) -> Option<Cow<'a, str>> {
        let Some(key) = &self.settings.meta else { return Some(node.text().into()) };
        match node.meta(key)? {
            Value::Null => None,
            Value::String(text) => Some(text.trim().into()),
            other => Some(other.to_string().into()),
        }
    }

    /// `None` for [`OTHER`].
    fn label(&self, node: &Node) -> Option<&str> {
        let (value, Settings { labels, patterns, .. }) = (self.value(node)?, &self.settings);
        let matched = || {
            let index = self.regexes.iter().position(|regex| regex.is_match(&value))?;
            Some(&patterns[index].label)
        };
        let label = labels.iter().find(|label| **label == value).or_else(matched)?;
        Some(label.as_str()).filter(|label| *label != OTHER)
    }
}

impl Signal for Field {
    fn labels(&self, _: &InputSettings) -> Vec<String> {
        self.labels.clone()
    }

    fn label_of(&self, _: &InputSettings, document: &Document, node: NodeId) -> usize {
        let label = self.label(document.node(node)).unwrap_or(OTHER);
        self.labels.iter().position(|known| known == label).expect("the signal has labels")
    }

    fn wording<'a>(&'a self, document: &'a Document) -> Option<Wording<'a>> {
        Some(Box::new(|node, _| {
            let node = document.node(node);
            let words = if self.labels.is_empty() {
                self.value(node).map(|value| start_of(&value)).filter(|it| !it.is_empty())
            } else {
                self.label(node).map(str::to_owned)
            };
            words.map(|words| words + ":").unwrap_or_default()
        }))
    }

    fn meta_key(&self) -> Option<&str> {
        self.settings.meta.as_deref()
    }
}

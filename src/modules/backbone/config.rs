//! What the `config.json` of all families have in common.

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Result;
use crate::data::input::{Anchor, AnswerFrame, Frame};

/// Keys that would change what a model of any family computes, each with why it is refused.
const UNSUPPORTED: [(&str, &str); 3] = [
    ("quantization_config", "quantised weights are not read; use the checkpoint they came from"),
    ("auto_map", "it asks for the checkpoint's own code, which is never run"),
    ("per_layer_config", "all layers must have the same settings"),
];

/// The settings as transformers reads them: a null leaves the default, and an alias, given as
/// `(alias, key)`, overrides its key.
pub(super) fn normalized(config: &Value, aliases: &[(&str, &str)]) -> Result<Map<String, Value>> {
    let mut table = config.as_object().cloned().unwrap_or_default();
    table.retain(|_, value| !value.is_null());
    for (key, reason) in UNSUPPORTED {
        let is_unset = |value: &Value| value.as_object().is_some_and(Map::is_empty);
        ensure!(table.get(key).is_none_or(is_unset), "`{key}` is not supported: {reason}");
    }
    for &(alias, key) in aliases {
        if let Some(value) = table.remove(alias) {
            table.insert(key.to_owned(), value);
        }
    }
    Ok(table)
}

/// Fails unless each of `sizes` is positive and each of `rates` can be a dropout rate.
pub(super) fn check_ranges(sizes: &[(&str, i64)], rates: &[(&str, f64)]) -> Result<()> {
    for (key, size) in sizes {
        ensure!(*size > 0, "`{key}` must be at least 1");
    }
    for (key, rate) in rates {
        ensure!((0.0..1.0).contains(rate), "`{key}` must be at least 0 and below 1");
    }
    Ok(())
}

/// `stored` settings with `changes`, for a model that docstruct saves.
pub(super) fn saved(stored: &Value, changes: Value) -> Value {
    let mut table = stored.as_object().cloned().unwrap_or_default();
    table.retain(|key, _| !["_name_or_path", "torch_dtype"].contains(&key.as_str()));
    table.insert("dtype".to_owned(), "float32".into());
    table.extend(changes.as_object().cloned().unwrap_or_default());
    table.into()
}

/// An entry of `layer_types`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LayerType {
    FullAttention,
    SlidingAttention,
}

/// `eos_token_id`: the tokens that end a generated sequence.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a token id or a list of them")]
pub(super) enum EndTokens {
    One(u32),
    Several(Vec<u32>),
}

impl EndTokens {
    pub fn ids(&self) -> &[u32] {
        match self {
            Self::One(id) => std::slice::from_ref(id),
            Self::Several(ids) => ids,
        }
    }

    /// The frame `start question end document end` of an encoder-decoder model. Of several end
    /// tokens, `end` is the family's `usual` one if that is listed, and else the first.
    pub fn frame(&self, start: Option<u32>, usual: u32, decoder_start: u32) -> Frame {
        let ids = self.ids();
        let end = *ids.first().filter(|_| !ids.contains(&usual)).unwrap_or(&usual);
        let other_ends = ids.iter().copied().filter(|&id| id != end).collect();
        Frame {
            prefix: start.into_iter().collect(),
            separator: vec![end],
            suffix: vec![end],
            token_types: None,
            anchor: Anchor::First,
            answer: Some(AnswerFrame {
                decoder_start,
                start,
                end,
                other_ends,
                continues_input: false,
            }),
        }
    }
}

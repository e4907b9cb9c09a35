//! How a generator searches: a recipe's keys, and a checkpoint's own values for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::generation::Search;
use super::{CONFIG_FILE, Checkpoint};
use crate::Result;
use crate::data::input::AnswerFrame;
use crate::support::error::{Blame, require};
use crate::support::progress::note;
use crate::support::wording::quoted;

pub(crate) const GENERATION_FILE: &str = "generation_config.json";
/// The most tokens of a summary, if the checkpoint does not say. transformers' 20 cut most.
const SUMMARY_TOKENS: usize = 256;
/// Each key that transformers calls otherwise, with its name there.
const NAMES: [(&str, &str); 7] = [
    ("beams", "num_beams"),
    ("max_tokens", "max_length"),
    ("length_penalty", "length_penalty"),
    ("min_tokens", "min_length"),
    ("no_repeat_ngram", "no_repeat_ngram_size"),
    ("early_stopping", "early_stopping"),
    ("first_token", "forced_bos_token_id"),
];
/// Settings that change what transformers writes unless they are empty, false or this number.
const UNSUPPORTED: [(&str, f64); 8] = [
    ("do_sample", 0.0),
    ("repetition_penalty", 1.0),
    ("encoder_repetition_penalty", 1.0),
    ("encoder_no_repeat_ngram_size", 0.0),
    ("num_beam_groups", 1.0),
    ("bad_words_ids", 0.0),
    ("suppress_tokens", 0.0),
    ("begin_suppress_tokens", 0.0),
];

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SearchSettings {
    /// The number of beams; 1 is greedy search. The default is 4. For a summary, this key and the
    /// next seven default to the checkpoint's own generation settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    beams: Option<usize>,
    /// The most tokens to write, counting the decoder's start token; by default 100.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 2))]
    max_tokens: Option<usize>,
    /// A finished sequence's log-probability is divided by its length to this power; by default 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    length_penalty: Option<f64>,
    /// No end token comes before so many tokens, counting the decoder's start token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    min_tokens: Option<usize>,
    /// No run of so many tokens is written twice; 0 allows all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    no_repeat_ngram: Option<usize>,
    /// Stops once `beams` sequences have ended, even if a running one might still beat them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    early_stopping: Option<bool>,
    /// The id of a token that every sequence starts with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first_token: Option<u32>,
    /// Makes the last of `max_tokens` the end token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    force_end: Option<bool>,
}

impl SearchSettings {
    /// Unset keys take their values from `defaults`, and the first three else the usual ones.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            beams: self.beams.or(defaults.beams).or(Some(4)),
            max_tokens: self.max_tokens.or(defaults.max_tokens).or(Some(100)),
            length_penalty: self.length_penalty.or(defaults.length_penalty).or(Some(1.0)),
            min_tokens: self.min_tokens.or(defaults.min_tokens),
            no_repeat_ngram: self.no_repeat_ngram.or(defaults.no_repeat_ngram),
            early_stopping: self.early_stopping.or(defaults.early_stopping),
            first_token: self.first_token.or(defaults.first_token),
            force_end: self.force_end.or(defaults.force_end),
        }
    }

    pub fn search(self) -> Search {
        let all = self.or(Self::default());
        Search {
            beams: all.beams.unwrap_or_default(),
            max_tokens: all.max_tokens.unwrap_or_default(),
            length_penalty: all.length_penalty.unwrap_or_default(),
            min_tokens: all.min_tokens.unwrap_or_default(),
            no_repeat_ngram: all.no_repeat_ngram.unwrap_or_default(),
            early_stopping: all.early_stopping.unwrap_or_default(),
            first_token: all.first_token,
            force_end: all.force_end.unwrap_or_default(),
            banned: None,
        }
    }

    /// What the checkpoint asks for in its generation settings, which older ones keep in their
    /// configuration. A causal model's `max_length` counts the prompt, and so says nothing.
    pub fn of_checkpoint(checkpoint: &Checkpoint, is_causal: bool) -> Result<Self> {
        let own: Option<Value> = checkpoint.optional_json(GENERATION_FILE)?;
        let file = if own.is_some() { GENERATION_FILE } else { CONFIG_FILE };
        let (theirs, name) =
            (own.as_ref().unwrap_or(checkpoint.stored_config()), checkpoint.name());
        let mut ours: Value = NAMES.iter().map(|&(key, its)| (key, theirs[its].clone())).collect();
        for (key, its) in [("max_tokens", "max_new_tokens"), ("min_tokens", "min_new_tokens")] {
            if is_causal || theirs[its].is_u64() {
                ours[key] = theirs[its].as_u64().map(|new| new.saturating_add(1)).into();
            }
        }
        ours["force_end"] = (!theirs["forced_eos_token_id"].is_null()).then_some(true).into();
        let is_set = |&&(key, neutral): &&(&str, f64)| match &theirs[key] {
            Value::Number(number) => number.as_f64() != Some(neutral),
            other => ![Value::Null, json!(false), json!([])].contains(other),
        };
        let mut ignored: Vec<_> = UNSUPPORTED.iter().filter(is_set).map(|it| it.0).collect();
        if ours["early_stopping"] == "never" {
            ours["early_stopping"] = false.into();
            ignored.push("early_stopping");
        }
        if !ignored.is_empty() {
            let keys = quoted(ignored);
            note(format!(
                "warning: {name}: {keys} in `{file}` cannot be followed, so summaries may differ from those of transformers"
            ));
        }
        let settings: Self =
            serde_path_to_error::deserialize(ours).blame(format!("{name}: {file}"))?;
        require!(
            settings.beams.is_none_or(|beams| (1..=100).contains(&beams))
                && settings.max_tokens.is_none_or(|most| most > 1),
            "{name}: {file} needs 1 to 100 beams, and a length of at least 2"
        );
        let (beams, max_tokens) = (Some(1), Some(SUMMARY_TOKENS));
        Ok(settings.or(Self { beams, max_tokens, ..Self::default() }))
    }

    /// The entries of a `generation_config.json` that make transformers search in the same way.
    pub fn for_transformers(self, frame: &AnswerFrame) -> Map<String, Value> {
        let ours = json!(self.or(Self::default()));
        let named =
            NAMES.iter().filter_map(|&(key, its)| Some((its.into(), ours.get(key)?.clone())));
        let mut theirs: Map<_, _> = named.collect();
        if self.force_end == Some(true) {
            theirs.insert("forced_eos_token_id".into(), frame.end.into());
        }
        // There, a causal model's lengths count the prompt.
        for (whole, new) in [("max_length", "max_new_tokens"), ("min_length", "min_new_tokens")] {
            if frame.continues_input
                && let Some(length) = theirs.shift_remove(whole).and_then(|it| it.as_u64())
            {
                theirs.insert(new.into(), length.saturating_sub(1).into());
            }
        }
        theirs
    }
}

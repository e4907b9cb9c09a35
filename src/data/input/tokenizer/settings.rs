//! What transformers saves beside a tokenizer's vocabulary.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexSet;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokenizers::AddedToken;

use crate::Result;
use crate::support::error::Blame;
use crate::support::files;

pub(crate) const SETTINGS_FILES: [&str; 3] =
    ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"];
/// transformers' default for T5's `extra_ids`.
const SENTINELS: u16 = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    tokenizer_class: Option<String>,
    auto_map: Option<Value>,
    add_prefix_space: Option<bool>,
    extra_ids: Option<u16>,
    model_input_names: Option<Vec<String>>,
    added_tokens_decoder: Option<BTreeMap<u32, Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    content: String,
    special: bool,
    single_word: bool,
    lstrip: bool,
    rstrip: bool,
    normalized: Option<bool>,
}

pub(crate) struct TokenizerSettings {
    config: Config,
    /// The added tokens, in order of id.
    added: Vec<Entry>,
    special: IndexSet<String>,
    /// The keys of `tokenizer_config.json`, and those of `special_tokens_map.json` if that counts.
    table: Map<String, Value>,
    reads_pairs: bool,
}

impl TokenizerSettings {
    /// Any of the [`SETTINGS_FILES`] may be absent. `pair_class` is the default class for a model
    /// that reads pairs, as BERT does.
    pub fn read(folder: &Path, pair_class: Option<&str>) -> Result<Self> {
        let [config_file, map_file, added_file] = SETTINGS_FILES.map(|name| folder.join(name));
        let mut table: Map<String, Value> = read_or_default(&config_file)?;
        let mut special: IndexSet<_> = special_tokens(&table).collect();
        let mut config: Config = serde_path_to_error::deserialize(Value::Object(table.clone()))
            .blame(config_file.display())?;
        config.tokenizer_class = config.tokenizer_class.or(pair_class.map(String::from));
        // The other two files are older, and count only without `added_tokens_decoder`.
        let added = match config.added_tokens_decoder.take() {
            Some(entries) => entries.into_values().collect(),
            None => {
                let named = read_or_default(&map_file)?;
                special.extend(special_tokens(&named));
                table.extend(named);
                let ids: BTreeMap<String, u32> = read_or_default(&added_file)?;
                let by_id = ids.into_iter().sorted_by_key(|&(_, id)| id);
                by_id.map(|(content, _)| Entry { content, ..Entry::default() }).collect()
            }
        };
        Ok(Self { config, added, special, table, reads_pairs: pair_class.is_some() })
    }

    pub(super) fn reads_pairs(&self) -> bool {
        self.reads_pairs
    }

    /// A setting, unless it is absent or null.
    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        self.table.get(key).filter(|value| !value.is_null())
    }

    /// The special token under a key such as `cls_token`.
    pub(super) fn token(&self, key: &str) -> Option<String> {
        content(self.get(key)?)
    }

    /// Whether the model gets the tokenizer's token types. The generic class of transformers 5
    /// leaves them out by default, and that of transformers 4 does not.
    pub(super) fn passes_token_types(&self) -> bool {
        match &self.config.model_input_names {
            Some(names) => names.iter().any(|name| name == "token_type_ids"),
            None => self.class() != Some("TokenizersBackend"),
        }
    }

    pub(super) fn class(&self) -> Option<&str> {
        self.config.tokenizer_class.as_deref()
    }

    pub(super) fn has_own_code(&self) -> bool {
        self.config.auto_map.is_some()
    }

    pub(super) fn sentinels(&self) -> u16 {
        self.config.extra_ids.unwrap_or(SENTINELS)
    }

    /// Whether the class is one of transformers' generic ones, which take `tokenizer.json` as it is.
    pub(super) fn is_generic(&self) -> bool {
        matches!(self.class(), Some("PreTrainedTokenizerFast" | "TokenizersBackend"))
    }

    pub(super) fn add_prefix_space(&self) -> Option<bool> {
        self.config.add_prefix_space.filter(|_| !self.is_generic())
    }

    /// The added tokens, in the order in which transformers numbers those that the vocabulary
    /// lacks.
    pub(super) fn added_tokens(&self) -> Vec<AddedToken> {
        let listed = self.added.iter().map(|entry| {
            let special = entry.special || self.special.contains(&entry.content);
            AddedToken::from(entry.content.as_str(), special)
                .single_word(entry.single_word)
                .lstrip(entry.lstrip)
                .rstrip(entry.rstrip)
                .normalized(entry.normalized.unwrap_or(!special))
        });
        let named = self.special.iter().map(|content| AddedToken::from(content.as_str(), true));
        listed.chain(named).unique_by(|token| token.content.clone()).collect()
    }
}

fn read_or_default<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    if path.exists() { files::read_json(path) } else { Ok(T::default()) }
}

/// The tokens under keys such as `eos_token`, and then those in lists such as
/// `additional_special_tokens`. Each is stored as a string, or as an object with its `content`.
fn special_tokens(table: &Map<String, Value>) -> impl Iterator<Item = String> {
    let under = |ending: &'static str| {
        table.iter().filter(move |(key, _)| key.ends_with(ending)).map(|(_, value)| value)
    };
    let listed = under("_special_tokens").flat_map(|list| match list {
        Value::Array(tokens) => tokens.iter().collect(),
        Value::Object(tokens) => tokens.values().collect(),
        _ => Vec::new(),
    });
    under("_token").chain(listed).filter_map(content)
}

fn content(token: &Value) -> Option<String> {
    token.as_str().or(token["content"].as_str()).map(String::from)
}

//! Reads a tokenizer, in any of the forms that transformers saves, as one `tokenizer.json`.

mod pairs;
mod sentencepiece;
mod settings;
mod wordpiece;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, anyhow};
use serde_json::Value;
use tokenizers::models::bpe::BPE;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{AddedToken, Tokenizer};

pub(super) use pairs::frame_of;
pub(crate) use settings::{SETTINGS_FILES, TokenizerSettings};

use crate::Result;
use crate::support::error::{Blame, bad_input, require};
use crate::support::files;

pub(crate) const TOKENIZER_FILE: &str = "tokenizer.json";
const BYTE_LEVEL_SPECIALS: [&str; 5] = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"];

/// The files that hold a tokenizer's vocabulary.
#[derive(Clone, Copy)]
pub(crate) enum TokenizerFormat {
    Json,
    ByteLevel,
    SentencePiece,
    WordPiece,
    /// XLM-R's SentencePiece model, whose ids are shifted as fairseq shifts them.
    Fairseq,
}

impl TokenizerFormat {
    /// In transformers' order of preference.
    pub const ALL: [Self; 5] =
        [Self::Json, Self::ByteLevel, Self::SentencePiece, Self::WordPiece, Self::Fairseq];

    pub fn files(self) -> &'static [&'static str] {
        match self {
            Self::Json => &[TOKENIZER_FILE],
            Self::ByteLevel => &["vocab.json", "merges.txt"],
            Self::SentencePiece => &["spiece.model"],
            Self::WordPiece => &["vocab.txt"],
            Self::Fairseq => &["sentencepiece.bpe.model"],
        }
    }

    pub fn in_folder(folder: &Path) -> Option<Self> {
        let is_whole = |format: &Self| format.files().iter().all(|file| folder.join(file).exists());
        Self::ALL.into_iter().find(is_whole)
    }

    /// The format of the tokenizer in `folder`, unless it needs code that we lack.
    pub fn supported(folder: &Path, settings: &TokenizerSettings) -> Result<Self> {
        let (format, class) = (Self::in_folder(folder), settings.class());
        let folder = folder.display();
        require!(
            !settings.has_own_code(),
            "{folder}: `auto_map` in `tokenizer_config.json` asks for the checkpoint's own code, which is never run"
        );
        let format = format.ok_or_else(|| {
            let class = class.map(|class| format!(" (its `tokenizer_class` is `{class}`)"));
            bad_input!(
                "{folder}: no tokenizer that docstruct reads{}; expected `{TOKENIZER_FILE}`, `vocab.json` with `merges.txt`, `spiece.model`, `vocab.txt` or `sentencepiece.bpe.model`, as `tokenizer.save_pretrained` writes them",
                class.unwrap_or_default()
            )
        })?;
        // Only `tokenizer.json` says how text is split. For the other formats, the class does.
        let families: &[&str] = match format {
            Self::Json => return Ok(format),
            Self::ByteLevel => &["Bart", "LED", "Longformer", "Roberta", "GPT2"],
            Self::SentencePiece => &["T5", "MT5"],
            Self::WordPiece => &["Bert", "Electra"],
            Self::Fairseq => &["XLMRoberta"],
        };
        require!(
            settings.reads_pairs() || !matches!(format, Self::WordPiece | Self::Fairseq),
            "{folder}: `{}` is read only for the encoder `bert`; save a `{TOKENIZER_FILE}` with transformers",
            format.files()[0]
        );
        if let Some(class) = class {
            let family = class.trim_end_matches("Fast").trim_end_matches("Tokenizer");
            require!(
                families.contains(&family),
                "{folder}: the `tokenizer_class` `{class}` is read only from a `{TOKENIZER_FILE}`; save one with transformers"
            );
        }
        Ok(format)
    }
}

/// A `tokenizer.json` as text and as parsed. A run's identity includes the hash of `source`, so a
/// file that needs no change keeps its bytes.
pub(crate) struct TokenizerJson {
    pub(super) source: String,
    pub(super) json: Value,
    /// Whether the model was trained on pairs of texts as this tokenizer lays them out.
    pub(super) reads_pairs: bool,
}

impl TokenizerJson {
    /// `rows` is the size of the model's token embeddings.
    pub fn read(
        folder: &Path,
        format: TokenizerFormat,
        settings: &TokenizerSettings,
        rows: usize,
    ) -> Result<Self> {
        let path = folder.join(format.files()[0]);
        let source = match format {
            TokenizerFormat::Json => files::read_text(&path)?,
            TokenizerFormat::ByteLevel => {
                byte_level(&path, &folder.join(format.files()[1])).blame(path.display())?
            }
            TokenizerFormat::SentencePiece => {
                sentencepiece::convert(&path, settings.sentinels()).blame(path.display())?
            }
            TokenizerFormat::WordPiece => {
                wordpiece::convert(&path, settings).blame(path.display())?
            }
            TokenizerFormat::Fairseq => {
                require!(
                    settings.add_prefix_space() != Some(false),
                    "{}: `add_prefix_space` = false is read only with a `{TOKENIZER_FILE}`; save one with transformers",
                    folder.display()
                );
                sentencepiece::convert_fairseq(&path).blame(path.display())?
            }
        };
        let complete = || -> Result<Self> {
            let mut tokenizer = Self::parse(source)?.with_tokens(settings.added_tokens())?;
            tokenizer.set_prefix_space(settings.add_prefix_space());
            tokenizer.drop_special_tokens_from(rows as u64);
            if settings.reads_pairs() {
                tokenizer.configure_for_pairs(settings)?;
            }
            Ok(tokenizer)
        };
        complete().blame(path.display())
    }

    pub(super) fn parse(source: String) -> Result<Self> {
        let json: Value = serde_json::from_str(&source)?;
        json["added_tokens"].as_array().context("no `added_tokens`")?;
        Ok(Self { source, json, reads_pairs: false })
    }

    pub(super) fn added_tokens(&self) -> impl Iterator<Item = &Value> {
        self.json["added_tokens"].as_array().into_iter().flatten()
    }

    /// Adds each of `tokens` that the tokenizer lacks, or has but not as a special token.
    fn with_tokens(self, mut tokens: Vec<AddedToken>) -> Result<Self> {
        let is_special: HashMap<_, _> = self
            .added_tokens()
            .map(|token| (token["content"].as_str(), token["special"] == true))
            .collect();
        tokens.retain(|token| {
            is_special.get(&Some(token.content.as_str())).is_none_or(|&was| token.special && !was)
        });
        if tokens.is_empty() {
            return Ok(self);
        }
        let extend = || {
            let mut tokenizer: Tokenizer = self.source.parse()?;
            tokenizer.add_tokens(tokens)?;
            tokenizer.to_string(false)
        };
        Self::parse(extend().map_err(|error| anyhow!("{error}"))?)
    }

    fn set_prefix_space(&mut self, wanted: Option<bool>) {
        let splitter = &self.json["pre_tokenizer"];
        if let Some(wanted) = wanted
            && splitter["type"] == "ByteLevel"
            && splitter["add_prefix_space"] != wanted
        {
            self.json["pre_tokenizer"]["add_prefix_space"] = wanted.into();
            self.source = self.json.to_string();
        }
    }

    /// Drops the special tokens that have no embedding row, such as `<mask>` in `bart-large-cnn`.
    /// No text tokenises to them, so the model works without them.
    fn drop_special_tokens_from(&mut self, rows: u64) {
        let id = |token: &Value| token["id"].as_u64().unwrap_or_default();
        let beyond = self.added_tokens().filter(|token| id(token) >= rows);
        let is_special: HashMap<_, _> =
            beyond.map(|token| (id(token), token["special"] == true)).collect();
        let follow_the_rows =
            (rows..).take(is_special.len()).all(|id| is_special.get(&id) == Some(&true));
        if is_special.is_empty() || !follow_the_rows {
            return;
        }
        if let Some(tokens) = self.json["added_tokens"].as_array_mut() {
            tokens.retain(|token| id(token) < rows);
        }
        match self.json.pointer_mut("/model/vocab") {
            Some(Value::Object(pieces)) => {
                pieces.retain(|_, id| id.as_u64().is_none_or(|id| !is_special.contains_key(&id)))
            }
            Some(Value::Array(pieces)) => {
                while is_special.contains_key(&(pieces.len() as u64).wrapping_sub(1)) {
                    pieces.pop();
                }
            }
            _ => {}
        }
        self.source = self.json.to_string();
    }
}

/// The `tokenizer.json` of a BART, LED or RoBERTa repository that has none.
fn byte_level(pieces: &Path, merges: &Path) -> tokenizers::Result<String> {
    let mut tokenizer = Tokenizer::new(
        BPE::from_file(&pieces.to_string_lossy(), &merges.to_string_lossy()).build()?,
    );
    tokenizer.with_pre_tokenizer(Some(ByteLevel::default().add_prefix_space(false)));
    tokenizer.with_decoder(Some(ByteLevel::default()));
    let known =
        BYTE_LEVEL_SPECIALS.into_iter().filter(|name| tokenizer.token_to_id(name).is_some());
    let specials: Vec<_> = known.map(|name| AddedToken::from(name, true)).collect();
    tokenizer.add_special_tokens(specials)?;
    tokenizer.to_string(false)
}

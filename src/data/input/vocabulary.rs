//! A checkpoint's tokenizer, and the tokens that we add after its last id.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Context, anyhow, ensure};
use itertools::Itertools;
use serde_json::{Value, json};
use tokenizers::{Decoder, Model, Tokenizer};

use super::frame::Frame;
use super::tokenizer::{TokenizerJson, frame_of};
use super::unknown::UnknownText;
use crate::Result;
use crate::support::error::bad_input;

/// SentencePiece's mark for a space.
const SPACE: char = '▁';

/// Turns text into ids and back. No text ever becomes a special token or one that we added.
#[derive(Clone)]
pub struct Vocabulary {
    /// The checkpoint's tokenizer without its special tokens.
    plain: Tokenizer,
    /// A variant of `plain` that keeps the spaces around the checkpoint's ordinary added tokens.
    /// `None` if there are no such tokens.
    reversible: Option<Tokenizer>,
    /// The checkpoint's `tokenizer.json`, which a saved model carries.
    source: String,
    /// The special tokens.
    controls: HashMap<u32, String>,
    /// The ordinary tokens that the checkpoint added after its tokenizer's own pieces.
    words: HashMap<u32, String>,
    /// Maps the id that `plain` gives each of `words` to its true id. They differ because `plain`
    /// lacks the special tokens, and numbers added tokens without gaps.
    word_ids: HashMap<u32, u32>,
    unknown: Option<u32>,
    frame: Frame,
    /// The tokenizer's size, and so the id of `added[0]`.
    first_added: u32,
    added: Vec<String>,
    /// Byte-level BPE marks the start of a word by the space before it.
    needs_leading_space: bool,
    reads_pairs: bool,
}

impl Vocabulary {
    /// A vocabulary that has no frame yet. Without `reads_added_tokens`, all tokens that the
    /// checkpoint added count as special.
    pub(crate) fn new(tokenizer: TokenizerJson, reads_added_tokens: bool) -> Result<Self> {
        Self::with_controls(tokenizer, |_| !reads_added_tokens)
    }

    /// Sets the frame. Its added tokens become special, whatever the tokenizer calls them.
    pub(crate) fn framed(mut self, frame: Frame) -> Result<Self> {
        ensure!(!frame.suffix.is_empty(), "the encoder's frame has no suffix");
        ensure!(
            frame.ids().all(|id| id < self.first_added),
            "the special ids of `config.json` are not in the tokenizer"
        );
        if frame.ids().any(|id| self.is_added_word(id)) {
            let reads_pairs = self.reads_pairs;
            let tokenizer = TokenizerJson { reads_pairs, ..TokenizerJson::parse(self.source)? };
            self = Self::with_controls(tokenizer, |id| frame.ids().contains(&id))?;
        }
        Ok(Self { frame, ..self })
    }

    /// `is_control` picks added tokens to treat as special although the tokenizer does not.
    fn with_controls(tokenizer: TokenizerJson, is_control: impl Fn(u32) -> bool) -> Result<Self> {
        let (mut controls, mut words, mut ordinary) = (HashMap::new(), HashMap::new(), Vec::new());
        for token in tokenizer.added_tokens() {
            let entry = token["id"].as_u64().zip(token["content"].as_str());
            let (id, content) = entry.context("an added token lacks its `id` or `content`")?;
            let (id, content) = (u32::try_from(id)?, content.to_owned());
            if token["special"] != true && !is_control(id) {
                words.insert(id, content);
                ordinary.push(token.clone());
            } else {
                controls.insert(id, content);
            }
        }
        let TokenizerJson { source, mut json, reads_pairs } = tokenizer;
        json["added_tokens"] = ordinary.into();
        // A unigram model has the special tokens among its pieces. Putting a space in such a piece
        // makes it unreachable, because the text's spaces have become `▁` before it is matched.
        if let Some(pieces) = json.pointer_mut("/model/vocab").and_then(Value::as_array_mut) {
            for (&id, name) in &controls {
                if let Some(text) = pieces.get_mut(id as usize).and_then(|piece| piece.get_mut(0)) {
                    *text = format!(" {name}").into();
                }
            }
        }
        // These settings are left over from training, and would truncate, pad or randomise the ids.
        for key in ["/truncation", "/padding", "/model/dropout"] {
            json.pointer_mut(key).map(Value::take);
        }
        let needs_leading_space = adds_no_prefix_space(&json["pre_tokenizer"]);
        let plain = build(&json)?;
        let unknown = match json["model"]["unk_token"].as_str() {
            Some(token) => plain.token_to_id(token),
            None => json["model"]["unk_id"].as_u64().map(|id| id as u32),
        };
        let reversible = (!words.is_empty()).then(|| reversible(json)).transpose()?;
        let pieces = plain.get_vocab(false);
        words.retain(|_, word| !pieces.contains_key(word));
        let word_ids = words.iter().filter_map(|(&id, word)| Some((plain.token_to_id(word)?, id)));
        let last = pieces.values().chain(controls.keys()).chain(words.keys()).max();
        let first_added = last.context("the tokenizer is empty")?.saturating_add(1);
        Ok(Self {
            word_ids: word_ids.collect(),
            plain,
            reversible,
            source,
            controls,
            words,
            unknown,
            frame: Frame::default(),
            first_added,
            added: Vec::new(),
            needs_leading_space,
            reads_pairs,
        })
    }

    /// Whether a question and a text are tokenised and truncated as transformers does a pair.
    pub(crate) fn reads_pairs(&self) -> bool {
        self.reads_pairs
    }

    /// The frame that the checkpoint's tokenizer gives a pair of texts.
    pub(crate) fn pair_frame(&self) -> Result<Frame> {
        frame_of(&self.plain).map_err(|error| bad_input!("{error:#}"))
    }

    /// Whether text can become a token that the checkpoint added to its tokenizer.
    pub(crate) fn reads_added_tokens(&self) -> bool {
        self.reversible.is_some()
    }

    pub(crate) fn source(&self) -> &str {
        &self.source
    }

    /// [`Self::source`] with our added tokens, for other programs.
    pub(crate) fn with_added_tokens(&self) -> Result<Value> {
        let mut json: Value = serde_json::from_str(&self.source)?;
        let entries = (self.first_added..).zip(&self.added).map(|(id, name)| {
            json!({ "id": id, "content": name, "special": true, "normalized": false, "single_word": false, "lstrip": false, "rstrip": false })
        });
        json["added_tokens"].as_array_mut().context("no `added_tokens`")?.extend(entries);
        Ok(json)
    }

    /// Appends a token that only its id can produce.
    pub(crate) fn add(&mut self, name: String) -> u32 {
        self.added.push(name);
        self.size() as u32 - 1
    }

    /// The tokens that [`Self::add`] appended, in order of id.
    pub(crate) fn added(&self) -> &[String] {
        &self.added
    }

    pub(crate) fn without_added(&self) -> Self {
        Self { added: Vec::new(), ..self.clone() }
    }

    pub(crate) fn added_id(&self, name: &str) -> Option<u32> {
        Some(self.first_added + self.added.iter().position(|added| added == name)? as u32)
    }

    /// The number of ids, added ones included.
    pub fn size(&self) -> usize {
        self.first_added as usize + self.added.len()
    }

    pub(super) fn frame(&self) -> &Frame {
        &self.frame
    }

    /// The id of a special token such as `[CLS]`. It is an error if the tokenizer lacks the token.
    pub fn token_id(&self, token: &str) -> Result<u32> {
        let added = self.controls.iter().chain(&self.words).find(|(_, name)| *name == token);
        let id = added.map(|(&id, _)| id).or_else(|| self.plain.get_model().token_to_id(token));
        id.ok_or_else(|| bad_input!("the checkpoint's tokenizer has no token `{token}`"))
    }

    /// Whether `id` is one of the ordinary tokens that the checkpoint added.
    fn is_added_word(&self, id: u32) -> bool {
        let added = self.plain.get_added_vocabulary().get_vocab();
        self.token(id).is_some_and(|token| added.contains_key(&token))
    }

    /// The ids of a text that opens a sequence, without special tokens.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.encode_with(&self.plain, text)
    }

    /// The checkpoint's tokenizer with its special tokens, for text that the checkpoint wrote.
    pub(crate) fn with_special_tokens(&self) -> Result<Tokenizer> {
        let mut whole: Tokenizer = self.source.parse().map_err(cannot_tokenize)?;
        whole.with_padding(None).with_truncation(None).map_err(cannot_tokenize)?;
        Ok(whole)
    }

    pub(crate) fn is_special(&self, id: u32) -> bool {
        self.controls.contains_key(&id)
    }

    /// The ids from which [`Self::decode`] gives `text` again. They are those of [`Self::encode`],
    /// except beside an added token, where T5's tokenizer drops one space and invents another.
    pub(crate) fn encode_target(&self, text: &str) -> Result<Vec<u32>> {
        let ids = self.encode(text)?;
        match &self.reversible {
            Some(reversible) if ids.iter().any(|&id| self.is_added_word(id)) => {
                self.encode_with(reversible, text)
            }
            _ => Ok(ids),
        }
    }

    /// `text` as the tokenizer needs it when it follows other text.
    pub(crate) fn continued<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.needs_leading_space && !text.is_empty() {
            format!(" {text}").into()
        } else {
            text.into()
        }
    }

    /// `text` as the tokenizer needs it where the document starts. The second text of a pair is
    /// tokenised as if it stood alone.
    pub(super) fn after_separator<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.reads_pairs { text.into() } else { self.continued(text) }
    }

    fn encode_with(&self, tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
        if text.is_empty() {
            return Ok(Vec::new());
        }
        let encoding = tokenizer.encode_fast(text, false).map_err(cannot_tokenize)?;
        Ok(encoding.get_ids().iter().map(|id| *self.word_ids.get(id).unwrap_or(id)).collect())
    }

    /// How much of `text`, whose ids are `ids`, became `<unk>`.
    pub(crate) fn unknown_in(&self, text: &str, ids: &[u32]) -> Result<UnknownText> {
        let visible = |character: &char| !character.is_whitespace();
        let characters = text.chars().filter(visible).count();
        let mut counts = UnknownText { characters, ..UnknownText::default() };
        let Some(unknown) = self.unknown.filter(|id| ids.contains(id)) else { return Ok(counts) };
        // One `<unk>` stands for a whole run of characters, and only the slower call has offsets.
        let encoding = self.plain.encode(text, false).map_err(cannot_tokenize)?;
        let tokens = encoding.get_ids().iter().zip(encoding.get_offsets());
        let mut counted = 0;
        for (_, &(start, end)) in tokens.filter(|&(&id, _)| id == unknown) {
            let run = text.get(start.max(counted)..end).unwrap_or_default();
            counts.unknown_characters += run.chars().filter(visible).count();
            counts.first = counts.first.or(run.chars().find(visible));
            counted = counted.max(end);
        }
        Ok(counts)
    }

    /// The text of generated ids, without special tokens and those that we added.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let is_text = |id: &u32| *id < self.first_added && !self.controls.contains_key(id);
        let ids = ids.iter().copied().filter(is_text).collect_vec();
        let mut text = String::new();
        // An added token is plain text, which the tokenizer's decoder would take for bytes.
        for run in ids.split_inclusive(|id| self.words.contains_key(id)) {
            let word = run.last().and_then(|id| self.words.get(id));
            let pieces = &run[..run.len() - word.iter().len()];
            let piece = |&id: &u32| self.plain.get_model().id_to_token(id);
            // The decoder drops the space that opens a text.
            if pieces.first().and_then(piece).is_some_and(|first| first.starts_with(SPACE)) {
                text.push(' ');
            }
            let pieces = pieces.iter().filter_map(piece).collect_vec();
            text += &match self.plain.get_decoder() {
                Some(decoder) => {
                    decoder.decode(pieces).map_err(|error| anyhow!("cannot decode: {error}"))?
                }
                None => pieces.join(" "),
            };
            text.extend(word.map(String::as_str));
        }
        Ok(text.trim().to_owned())
    }

    /// The token with this id, as the tokenizer spells it.
    pub fn token(&self, id: u32) -> Option<String> {
        match id.checked_sub(self.first_added) {
            Some(index) => self.added.get(index as usize).cloned(),
            None => {
                let added = self.controls.get(&id).or(self.words.get(&id));
                added.cloned().or_else(|| self.plain.get_model().id_to_token(id))
            }
        }
    }
}

/// Whether a pre-tokenizer, or any step of a `Sequence` of them, leaves it to the caller to put a
/// space before the first word.
fn adds_no_prefix_space(pre_tokenizer: &Value) -> bool {
    let mut steps = pre_tokenizer["pretokenizers"].as_array().into_iter().flatten();
    pre_tokenizer["add_prefix_space"] == false || steps.any(adds_no_prefix_space)
}

fn build(json: &Value) -> Result<Tokenizer> {
    json.to_string().parse().map_err(|error| anyhow!("{error}"))
}

/// The tokenizer of `json`, changed so that it keeps every space beside an added token and adds none.
fn reversible(mut json: Value) -> Result<Tokenizer> {
    for token in json["added_tokens"].as_array_mut().into_iter().flatten() {
        (token["lstrip"], token["rstrip"]) = (false.into(), false.into());
    }
    if json["pre_tokenizer"].to_string().contains("Metaspace") {
        json["pre_tokenizer"] = json!({ "type": "Metaspace", "replacement": SPACE, "prepend_scheme": "first", "split": true });
    }
    build(&json)
}

fn cannot_tokenize(error: tokenizers::Error) -> anyhow::Error {
    anyhow!("cannot tokenise: {error}")
}

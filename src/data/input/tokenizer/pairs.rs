//! Tokenizers that lay out a pair of texts for an encoder such as BERT.

use anyhow::{anyhow, bail, ensure};
use itertools::{Itertools, izip};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use super::{TokenizerJson, TokenizerSettings};
use crate::Result;
use crate::data::input::frame::{Anchor, Frame};

impl TokenizerJson {
    /// Writes what `tokenizer_config.json` says into the tokenizer, which is all that a saved model
    /// keeps.
    pub(super) fn configure_for_pairs(&mut self, settings: &TokenizerSettings) -> Result<()> {
        ensure!(
            settings.get("truncation_side").is_none_or(|side| side == "right"),
            "`truncation_side` in `tokenizer_config.json` must be \"right\""
        );
        if self.json["normalizer"]["type"] == "BertNormalizer" && !settings.is_generic() {
            for (key, field) in [
                ("do_lower_case", "lowercase"),
                ("strip_accents", "strip_accents"),
                ("tokenize_chinese_chars", "handle_chinese_chars"),
            ] {
                if let Some(value) = settings.get(key) {
                    ensure!(value.is_boolean(), "`{key}` in `tokenizer_config.json` is {value}");
                    self.json["normalizer"][field] = value.clone();
                }
            }
        }
        let layout = self.json["post_processor"]["type"].as_str();
        if layout.is_none_or(|layout| layout == "ByteLevel") {
            self.json["post_processor"] = self.default_layout()?;
        }
        if !settings.passes_token_types()
            && self.json["post_processor"]["type"] != "RobertaProcessing"
        {
            let tokenizer: Tokenizer =
                self.json.to_string().parse().map_err(|error| anyhow!("{error}"))?;
            self.json["post_processor"] = untyped_layout(&frame_of(&tokenizer)?, &tokenizer);
        }
        self.source = self.json.to_string();
        self.reads_pairs = true;
        Ok(())
    }

    /// The layout that BERT's or RoBERTa's class gives a tokenizer that has none of its own.
    fn default_layout(&self) -> Result<Value> {
        let entry = |name: &str| {
            let token = self.added_tokens().find(|token| token["content"] == name)?;
            Some(json!([name, token["id"]]))
        };
        if let Some((class, separator)) = entry("[CLS]").zip(entry("[SEP]")) {
            return Ok(json!({ "type": "BertProcessing", "cls": class, "sep": separator }));
        }
        let Some((class, separator)) = entry("<s>").zip(entry("</s>")) else {
            bail!(
                "it has no `post_processor`, and neither `[CLS]` and `[SEP]` nor `<s>` and `</s>`"
            )
        };
        Ok(json!({
            "type": "RobertaProcessing", "cls": class, "sep": separator,
            "trim_offsets": true, "add_prefix_space": false,
        }))
    }
}

/// The special tokens and token types that `tokenizer` puts around a pair of texts.
pub(in crate::data::input) fn frame_of(tokenizer: &Tokenizer) -> Result<Frame> {
    let pair = tokenizer.encode_fast(("a", "a"), true).map_err(|error| anyhow!("{error}"))?;
    let tokens = izip!(pair.get_special_tokens_mask(), pair.get_ids()).collect_vec();
    let runs = tokens.chunk_by(|one, next| one.0 == next.0).collect_vec();
    let ([prefix, first, separator, _, suffix], Some((1, _))) = (&runs[..], tokens.first()) else {
        bail!(
            "the tokenizer's `post_processor` must put special tokens before, between and after two texts"
        )
    };
    let (question, text) =
        pair.get_type_ids().split_at(prefix.len() + first.len() + separator.len());
    ensure!(
        question.iter().all_equal() && text.iter().all_equal(),
        "the tokenizer's `post_processor` may change the token type only where the second text starts"
    );
    let ids = |run: &[(&u32, &u32)]| run.iter().map(|&(_, &id)| id).collect();
    Ok(Frame {
        prefix: ids(prefix),
        separator: ids(separator),
        suffix: ids(suffix),
        token_types: Some([question[0], text[0]]).filter(|types| *types != [0, 0]),
        anchor: Anchor::Class,
        answer: None,
    })
}

/// The `post_processor` that gives the tokens of `frame`, all with the token type 0.
fn untyped_layout(frame: &Frame, tokenizer: &Tokenizer) -> Value {
    let parts =
        [("prefix", &frame.prefix), ("separator", &frame.separator), ("suffix", &frame.suffix)];
    let special_tokens = parts.into_iter().map(|(name, ids)| {
        let tokens = ids.iter().map(|&id| tokenizer.id_to_token(id).unwrap_or_default());
        (name, json!({ "id": name, "ids": ids, "tokens": tokens.collect_vec() }))
    });
    let special = |id| json!({ "SpecialToken": { "id": id, "type_id": 0 } });
    let text = |id| json!({ "Sequence": { "id": id, "type_id": 0 } });
    json!({
        "type": "TemplateProcessing",
        "single": [special("prefix"), text("A"), special("suffix")],
        "pair": [special("prefix"), text("A"), special("separator"), text("B"), special("suffix")],
        "special_tokens": special_tokens.collect::<Value>(),
    })
}

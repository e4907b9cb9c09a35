//! Converts a `vocab.txt` as transformers' `BertTokenizer` does.

use std::path::Path;

use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::{AddedToken, Tokenizer, decoders};

use super::TokenizerSettings;

/// The text of a `tokenizer.json`, with the default normaliser.
pub(super) fn convert(path: &Path, settings: &TokenizerSettings) -> tokenizers::Result<String> {
    let names = ["unk", "sep", "cls", "pad", "mask"].map(|role| {
        let named = settings.token(&format!("{role}_token"));
        named.unwrap_or_else(|| format!("[{}]", role.to_uppercase()))
    });
    let [unknown, separator, class, ..] = &names;
    let model = WordPiece::from_file(&path.to_string_lossy()).unk_token(unknown.clone());
    let mut tokenizer = Tokenizer::new(model.build()?);
    let with_id = |name: &String| {
        let id = tokenizer.token_to_id(name).ok_or(format!("it has no token `{name}`"));
        id.map(|id| (name.clone(), id))
    };
    with_id(unknown)?;
    let layout = BertProcessing::new(with_id(separator)?, with_id(class)?);
    tokenizer.with_post_processor(Some(layout));
    tokenizer.with_normalizer(Some(BertNormalizer::default()))?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    tokenizer.with_decoder(Some(decoders::wordpiece::WordPiece::default()));
    tokenizer.add_special_tokens(names.iter().map(|name| AddedToken::from(name, true)))?;
    tokenizer.to_string(false)
}

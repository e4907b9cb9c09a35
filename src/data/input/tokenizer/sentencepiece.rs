//! Converts a SentencePiece model as transformers' `T5Tokenizer` or `XLMRobertaTokenizer` does.

use std::fs;
use std::path::Path;

use prost::Message;
use tokenizers::models::unigram::Unigram;
use tokenizers::normalizers::Precompiled;
use tokenizers::pre_tokenizers::metaspace::Metaspace;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::whitespace::WhitespaceSplit;
use tokenizers::{AddedToken, Tokenizer};

// The fields that we need of `sentencepiece_model.proto`, and the values of its enums.
const UNIGRAM_MODEL: i32 = 1;
const UNKNOWN_PIECE: i32 = 2;
const CONTROL_PIECE: i32 = 3;

#[derive(Message)]
struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer_spec: Option<TrainerSpec>,
    #[prost(message, optional, tag = "3")]
    normalizer_spec: Option<NormalizerSpec>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    piece: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, tag = "3")]
    kind: i32,
}

#[derive(Message)]
struct TrainerSpec {
    #[prost(int32, optional, tag = "3")]
    model_type: Option<i32>,
}

#[derive(Message)]
struct NormalizerSpec {
    #[prost(bytes = "vec", tag = "2")]
    precompiled_charsmap: Vec<u8>,
}

/// The text of a `tokenizer.json`, whose last ids are `sentinels` tokens `<extra_id_N>`.
pub(super) fn convert(path: &Path, sentinels: u16) -> tokenizers::Result<String> {
    let sentinels = (0..sentinels).rev().map(|number| control(&format!("<extra_id_{number}>")));
    convert_with(path, |pieces| pieces.into_iter().chain(sentinels).collect())
}

/// As [`convert`], for XLM-R. Its four special tokens replace SentencePiece's three, and `<mask>`
/// comes last.
pub(super) fn convert_fairseq(path: &Path) -> tokenizers::Result<String> {
    let unknown = Piece { kind: UNKNOWN_PIECE, ..control("<unk>") };
    let first = [control("<s>"), control("<pad>"), control("</s>"), unknown];
    convert_with(path, |pieces| {
        itertools::chain!(first, pieces.into_iter().skip(3), [control("<mask>")]).collect()
    })
}

fn control(name: &str) -> Piece {
    Piece { piece: name.to_owned(), score: 0.0, kind: CONTROL_PIECE }
}

/// `arrange` turns the file's pieces into the vocabulary, in order of id.
fn convert_with(
    path: &Path,
    arrange: impl FnOnce(Vec<Piece>) -> Vec<Piece>,
) -> tokenizers::Result<String> {
    let ModelProto { pieces, trainer_spec, normalizer_spec } =
        ModelProto::decode(&fs::read(path)?[..])?;
    // Both specs are stored after the pieces, so a file truncated between two pieces lacks them.
    let (trainer, normalizer) = trainer_spec.zip(normalizer_spec).ok_or("it is cut off")?;
    if trainer.model_type.is_some_and(|kind| kind != UNIGRAM_MODEL) {
        return Err("its `model_type` is not `unigram`, the only one that is read".into());
    }
    let pieces = arrange(pieces);
    let unknown = pieces.iter().position(|piece| piece.kind == UNKNOWN_PIECE);
    let scored = pieces.iter().map(|piece| (piece.piece.clone(), f64::from(piece.score)));

    let mut tokenizer = Tokenizer::new(Unigram::from(scored.collect(), unknown, false)?);
    if !normalizer.precompiled_charsmap.is_empty() {
        tokenizer.with_normalizer(Some(Precompiled::from(&normalizer.precompiled_charsmap)?))?;
    }
    let splitters = vec![WhitespaceSplit.into(), Metaspace::default().into()];
    tokenizer.with_pre_tokenizer(Some(Sequence::new(splitters)));
    tokenizer.with_decoder(Some(Metaspace::default()));
    let specials =
        pieces.iter().filter(|piece| matches!(piece.kind, UNKNOWN_PIECE | CONTROL_PIECE));
    tokenizer.add_special_tokens(specials.map(|piece| AddedToken::from(&piece.piece, true)))?;
    tokenizer.to_string(false)
}

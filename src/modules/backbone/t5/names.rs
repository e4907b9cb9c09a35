//! The names of T5's tensors that code outside its layers needs.

use crate::modules::backbone::embedding::TiedTables;
use crate::modules::backbone::names::{Prefix, TensorNames};

pub(super) const TABLES: TiedTables = TiedTables {
    shared: "shared.weight",
    encoder: "encoder.embed_tokens.weight",
    decoder: "decoder.embed_tokens.weight",
    head: "lm_head.weight",
};

pub(super) const TENSORS: TensorNames = TensorNames {
    token_embeddings: &[TABLES.shared, "embed_tokens.weight"],
    never_redrawn: &["norm"],
    decoder: &["decoder."],
    output_layer: &[TABLES.head],
    // transformers also ignores `shared` if each stack has a table, and never reads this bias,
    // which the first T5 checkpoints have.
    ignored: &[TABLES.shared, "EncDecAttention.relative_attention_bias"],
};

pub(super) const PREFIX: Prefix = Prefix {
    wanted: "",
    layers: "encoder.block.",
    modules: &["shared.", "encoder.", "decoder."],
    outside: TENSORS.output_layer,
};

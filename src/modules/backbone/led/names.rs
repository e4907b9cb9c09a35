//! The names of LED's tensors that code outside its layers needs.

use crate::modules::backbone::embedding::TiedTables;
use crate::modules::backbone::names::{Prefix, TensorNames};

pub(super) const LOGITS_BIAS: &str = "final_logits_bias";

pub(super) const TABLES: TiedTables = TiedTables {
    shared: "led.shared.weight",
    encoder: "led.encoder.embed_tokens.weight",
    decoder: "led.decoder.embed_tokens.weight",
    head: "lm_head.weight",
};

pub(super) const TENSORS: TensorNames = TensorNames {
    token_embeddings: &["shared.weight", "embed_tokens.weight"],
    never_redrawn: &["norm", "embed_positions"],
    decoder: &["decoder."],
    output_layer: &[TABLES.head, LOGITS_BIAS],
    // transformers also ignores `shared` if each stack has a table. fairseq left the versions.
    ignored: &["shared.weight", "coder.version"],
};

pub(super) const PREFIX: Prefix = Prefix {
    wanted: "led.",
    layers: "encoder.layers.",
    modules: &["shared.", "encoder.", "decoder."],
    outside: TENSORS.output_layer,
};

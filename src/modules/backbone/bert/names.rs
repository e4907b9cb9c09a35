//! The names of the family's tensors that code outside its layers needs.

use super::config::Family;
use crate::Result;
use crate::modules::backbone::names::{Prefix, TensorNames};
use crate::nn::Weights;

pub(super) const TENSORS: TensorNames = TensorNames {
    token_embeddings: &["word_embeddings."],
    never_redrawn: &["LayerNorm.", "position_embeddings.", "token_type_embeddings."],
    decoder: &[],
    // These get no gradient unless something reads the state `score`.
    output_layer: &["pooler.", "classifier."],
    // The heads of pre-training, and the buffers that older versions of transformers saved.
    ignored: &["cls.", "lm_head.", "embeddings.position_ids", "embeddings.token_type_ids"],
};

/// The classification head's tensors, which lie outside the encoder's prefix.
const HEAD: &[&str] = &[
    "classifier.weight",
    "classifier.bias",
    "classifier.dense.weight",
    "classifier.dense.bias",
    "classifier.out_proj.weight",
    "classifier.out_proj.bias",
];

/// The prefix of the encoder's tensors in transformers' classes with a head.
pub(super) fn prefix(family: Family) -> &'static str {
    if family == Family::Bert { "bert." } else { "roberta." }
}

pub(super) fn normalize(weights: &mut Weights, family: Family) -> Result<()> {
    // Checkpoints that were converted from TensorFlow keep its names for a norm's tensors.
    weights.rename(|name| {
        name.replace("LayerNorm.gamma", "LayerNorm.weight")
            .replace("LayerNorm.beta", "LayerNorm.bias")
    });
    let modules = &["embeddings.", "encoder.", "pooler."];
    Prefix { wanted: prefix(family), layers: "encoder.layer.", modules, outside: HEAD }
        .normalize(weights)
}

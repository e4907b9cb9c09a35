//! Finds a backbone's tensors under whatever names its wrappers gave them: a class with another
//! head, `torch.compile`, `DistributedDataParallel` or a Lightning module.

use itertools::Itertools;

use crate::Result;
use crate::nn::Weights;
use crate::support::error::require;
use crate::support::wording::quoted;

const BACKBONE: [&str; 3] = ["shared.", "encoder.", "decoder."];
/// These lie beside the backbone, or in a module around it.
const OUTPUT_LAYER: [&str; 2] = ["lm_head.weight", "final_logits_bias"];

/// Gives the backbone's tensors the prefix `wanted`. `anchor` starts the names of the encoder's
/// layers in a checkpoint without any prefix.
pub(super) fn normalize(weights: &mut Weights, anchor: &str, wanted: &str) -> Result<()> {
    // `torch.compile` may wrap any module, not only the outermost.
    weights.rename(|name| name.replace("_orig_mod.", ""));
    let names = weights.names();
    let found = names.iter().filter_map(|name| Some(name.split_once(anchor)?.0));
    let found = found.filter(|prefix| prefix.is_empty() || prefix.ends_with('.'));
    let found = found.unique().collect_vec();
    if found.is_empty() || found.contains(&wanted) {
        return Ok(());
    }
    require!(
        found.len() == 1,
        "{} holds several models, under the prefixes {}; save one of them alone",
        weights.file(),
        quoted(&found)
    );
    let prefix = found[0];
    weights.rename(|name| {
        let inner = name.strip_prefix(prefix);
        let inner = inner.filter(|inner| BACKBONE.iter().any(|part| inner.starts_with(part)));
        let is_named = |own: &&str| name.strip_suffix(own).is_some_and(|it| prefix.starts_with(it));
        match inner {
            Some(inner) => format!("{wanted}{inner}"),
            None => OUTPUT_LAYER.into_iter().find(is_named).unwrap_or(name).to_owned(),
        }
    });
    Ok(())
}

/// Whether only the decoder needs the tensor that a checkpoint stores under `name`.
pub(crate) fn is_decoder_tensor(name: &str) -> bool {
    name.split('.').any(|part| part == "decoder")
        || OUTPUT_LAYER.iter().any(|own| name.ends_with(own))
}

//! What a family says about its tensors' names, and how they are found in a checkpoint.

use itertools::Itertools;

use crate::Result;
use crate::nn::Weights;
use crate::support::error::require;
use crate::support::wording::quoted;

/// Which of a family's tensors play which part. A tensor belongs to a list if its name contains one
/// of the list's strings.
#[derive(Debug, Clone, Copy, Default)]
pub struct TensorNames {
    /// The token embeddings, which `encoder.randomize` redraws only if asked to.
    pub token_embeddings: &'static [&'static str],
    /// What `encoder.randomize` never redraws: norms and position embeddings. It redraws every
    /// other `.weight` and `.bias` of the checkpoint.
    pub never_redrawn: &'static [&'static str],
    /// The decoder's layers, which are not loaded unless a head needs them.
    pub decoder: &'static [&'static str],
    /// The layer that gives token logits. It gets no gradient unless a head generates.
    pub output_layer: &'static [&'static str],
    /// Tensors of a checkpoint that the model never reads. A run names any other unused tensor.
    pub ignored: &'static [&'static str],
}

pub(super) fn is_among(parts: &[&str], name: &str) -> bool {
    parts.iter().any(|part| name.contains(part))
}

impl TensorNames {
    pub(crate) fn is_output_layer(&self, name: &str) -> bool {
        is_among(self.output_layer, name)
    }

    /// Whether it is normal that the stored tensor `name` is not loaded.
    pub(crate) fn may_be_unused(&self, name: &str, with_decoder: bool) -> bool {
        let generates = is_among(self.decoder, name) || self.is_output_layer(name);
        is_among(self.ignored, name) || (generates && !with_decoder)
    }
}

/// Finds a backbone's tensors under whatever prefix a wrapper gave them: a class with another head,
/// `torch.compile`, `DistributedDataParallel` or a Lightning module.
pub(super) struct Prefix {
    /// The prefix that the family loads its tensors under.
    pub wanted: &'static str,
    /// How the names of the encoder's layers start after any prefix.
    pub layers: &'static str,
    /// How the names of all tensors that take the prefix start after it.
    pub modules: &'static [&'static str],
    /// The whole names of the tensors that take no prefix, such as the output layer's.
    pub outside: &'static [&'static str],
}

impl Prefix {
    /// Replaces the checkpoint's prefix by the wanted one.
    pub fn normalize(&self, weights: &mut Weights) -> Result<()> {
        // `torch.compile` may wrap any module, not only the outermost.
        weights.rename(|name| name.replace("_orig_mod.", ""));
        let names = weights.names();
        let found = names.iter().filter_map(|name| Some(name.split_once(self.layers)?.0));
        let found = found.filter(|prefix| prefix.is_empty() || prefix.ends_with('.'));
        let found = found.unique().collect_vec();
        if found.is_empty() || found.contains(&self.wanted) {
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
            let inner = inner.filter(|inner| self.modules.iter().any(|it| inner.starts_with(it)));
            let is_named =
                |own: &&str| name.strip_suffix(own).is_some_and(|it| prefix.starts_with(it));
            match inner {
                Some(inner) => format!("{}{inner}", self.wanted),
                None => self.outside.iter().copied().find(is_named).unwrap_or(name).to_owned(),
            }
        });
        Ok(())
    }
}

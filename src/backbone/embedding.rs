//! The token embeddings and the output head, which checkpoints tie and store in several ways.

use tch::Tensor;

use crate::Result;
use crate::nn::{Init, Scope, Weights};

const HEAD: &str = "lm_head.weight";

/// Names the embeddings `{prefix}shared.weight`, whichever of their copies was stored. A stored
/// head stays unless it is one more copy and the configuration says that it is tied.
pub(super) fn adapt(weights: &mut Weights, prefix: &str, is_tied: bool) -> Result<()> {
    let shared = format!("{prefix}shared.weight");
    for stack in ["encoder", "decoder"] {
        if !weights.contains(&shared) {
            weights.derive(&shared, &format!("{prefix}{stack}.embed_tokens.weight"), Ok);
        }
    }
    if is_tied && weights.contains(HEAD) && weights.get(HEAD)?.equal(&weights.get(&shared)?) {
        weights.remove(HEAD);
    }
    Ok(())
}

/// The shape of the stored embeddings, and how they grow.
pub(super) struct TokenTable {
    pub stored_rows: i64,
    pub hidden: i64,
    pub tokens: usize,
    pub new_rows: Init,
}

impl TokenTable {
    /// `[vocabulary, hidden]`
    pub fn load(&self, scope: &Scope, name: &str) -> Result<Tensor> {
        scope.load_grown(
            name,
            &[self.stored_rows, self.hidden],
            0,
            self.tokens as i64,
            self.new_rows,
        )
    }

    /// The output head: the checkpoint's own if it has or must have one, else `shared`.
    pub fn load_head(&self, root: &Scope, shared: &Tensor, is_tied: bool) -> Result<Tensor> {
        if is_tied && !root.has(HEAD) { Ok(shared.shallow_clone()) } else { self.load(root, HEAD) }
    }
}

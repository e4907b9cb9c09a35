//! The token embeddings and the output head, which checkpoints tie and store in several ways.

use tch::Tensor;

use crate::Result;
use crate::nn::{Init, Scope, Weights};

pub(super) const HEAD: &str = "lm_head.weight";

/// The encoder's input, the decoder's input and the output head each have a table, and a place
/// without a stored one takes the first that there is, as in transformers. Names the encoder's
/// `{prefix}shared.weight`, and keeps the other two only where they are not that table.
///
/// Unless `is_tied`, a stored head stays even if it is equal, and is then trained on its own.
pub(super) fn adapt(weights: &mut Weights, prefix: &str, is_tied: bool) -> Result<()> {
    let [shared, encoder, decoder] = ["shared", "encoder.embed_tokens", "decoder.embed_tokens"]
        .map(|name| format!("{prefix}{name}.weight"));
    let stored = [shared.as_str(), &encoder, &decoder].into_iter().chain(is_tied.then_some(HEAD));
    let Some(first) = stored.clone().find(|name| weights.contains(name)) else { return Ok(()) };
    let input = if weights.contains(&encoder) { &encoder } else { first };

    let mut copies = Vec::new();
    for place in [decoder.as_str(), HEAD] {
        let is_stored = weights.contains(place);
        let source = if is_stored { place } else { first };
        let may_tie = place != HEAD || is_tied || !is_stored;
        if may_tie && (source == input || weights.get(source)?.equal(&weights.get(input)?)) {
            copies.push(place);
        } else if place != HEAD || is_tied {
            weights.derive(place, source, Ok);
        }
    }
    // Beside the tables of both stacks, `shared` is a copy or a leftover, which transformers ignores too.
    weights.expect_unused(|name| name.ends_with("shared.weight"));
    weights.derive(&shared, input, Ok);
    copies.into_iter().for_each(|name| weights.remove(name));
    Ok(())
}

/// Whether the token tables of the encoder and the decoder, and `shared`, are not all equal.
pub(super) fn has_untied_inputs(weights: &Weights) -> Result<bool> {
    let is_table =
        |name: &String| name.ends_with("shared.weight") || name.ends_with("embed_tokens.weight");
    let names: Vec<_> = weights.names().into_iter().filter(is_table).collect();
    if let [first, others @ ..] = &names[..]
        && !others.is_empty()
    {
        let first = weights.get(first)?;
        for name in others {
            if !weights.get(name)?.equal(&first) {
                return Ok(true);
            }
        }
    }
    Ok(false)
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

    /// The table `name` if the checkpoint has one apart from `shared`.
    pub fn load_or_share(&self, scope: &Scope, name: &str, shared: &Tensor) -> Result<Tensor> {
        if scope.has(name) { self.load(scope, name) } else { Ok(shared.shallow_clone()) }
    }

    /// The output head: the checkpoint's own if it has or must have one, else `shared`.
    pub fn load_head(&self, root: &Scope, shared: &Tensor, is_optional: bool) -> Result<Tensor> {
        if is_optional { self.load_or_share(root, HEAD, shared) } else { self.load(root, HEAD) }
    }
}

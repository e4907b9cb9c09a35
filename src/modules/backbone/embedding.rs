//! The token embeddings and the output head, which checkpoints tie and store in several ways.

use tch::Tensor;

use crate::Result;
use crate::nn::{Init, Scope, Weights};

/// A family's names for its four tensors that have a row per token.
pub(super) struct TiedTables {
    pub shared: &'static str,
    pub encoder: &'static str,
    pub decoder: &'static str,
    pub head: &'static str,
}

impl TiedTables {
    /// As in transformers, a table that the checkpoint lacks is the first one that it has. The
    /// encoder's table is then renamed to `shared`, and the decoder's table and the head stay only
    /// if they differ from it.
    ///
    /// Unless `is_tied`, a stored head stays even if it is equal, and is then trained on its own.
    pub fn adapt(&self, weights: &mut Weights, is_tied: bool) -> Result<()> {
        let Self { shared, encoder, decoder, head } = *self;
        let mut stored = [shared, encoder, decoder].into_iter().chain(is_tied.then_some(head));
        let Some(first) = stored.find(|name| weights.contains(name)) else { return Ok(()) };
        let input = if weights.contains(encoder) { encoder } else { first };

        let mut copies = Vec::new();
        for table in [decoder, head] {
            let is_stored = weights.contains(table);
            let source = if is_stored { table } else { first };
            let may_tie = table != head || is_tied || !is_stored;
            if may_tie && (source == input || weights.get(source)?.equal(&weights.get(input)?)) {
                copies.push(table);
            } else if table != head || is_tied {
                weights.derive(table, source, Ok);
            }
        }
        weights.derive(shared, input, Ok);
        copies.into_iter().for_each(|name| weights.remove(name));
        Ok(())
    }
}

/// Leaves only `table` of a model whose output `head` is tied to it. As in transformers, a stored
/// head that differs from the table stays.
pub(super) fn tie(weights: &mut Weights, table: &str, head: &str) -> Result<()> {
    if !weights.contains(table) {
        weights.derive(table, head, Ok);
    }
    if weights.contains(head) && weights.get(head)?.equal(&weights.get(table)?) {
        weights.remove(head);
    }
    Ok(())
}

/// The shape of a checkpoint's token embeddings, and how they grow for added tokens.
pub(super) struct TokenTable {
    pub stored_rows: i64,
    pub hidden: i64,
    pub tokens: usize,
    pub new_rows: Init,
}

impl TokenTable {
    /// `[vocabulary, hidden]`
    pub fn load(&self, root: &Scope, name: &str) -> Result<Tensor> {
        root.load_table(name, [self.stored_rows, self.hidden], self.tokens as i64, self.new_rows)
    }

    /// The output layer's matrix `name`, which only a model that `is_tied` may lack.
    pub fn load_head(
        &self,
        root: &Scope,
        name: &str,
        table: &Tensor,
        is_tied: bool,
    ) -> Result<Tensor> {
        if is_tied { self.load_or_share(root, name, table) } else { self.load(root, name) }
    }

    /// The table `name` if the checkpoint has one apart from `shared`.
    pub fn load_or_share(&self, root: &Scope, name: &str, shared: &Tensor) -> Result<Tensor> {
        if root.has(name) { self.load(root, name) } else { Ok(shared.shallow_clone()) }
    }
}

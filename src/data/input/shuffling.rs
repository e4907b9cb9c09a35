//! The control `shuffled`: whose structure each node is given in place of its own.

use std::collections::HashMap;

use itertools::Itertools;
use rand::seq::SliceRandom;

use crate::Seed;
use crate::document::{Document, NodeId};

/// A random permutation of the nodes that are `read`. It depends on their texts alone, so a document
/// is shuffled alike under any name, in every epoch and in `predict`.
pub(super) fn stand_ins(
    document: &Document,
    is_read: impl Fn(NodeId) -> bool,
) -> HashMap<NodeId, NodeId> {
    let nodes = document.reading_order().iter().copied().filter(|&id| is_read(id)).collect_vec();
    // The root's text may be the file's name.
    let content = nodes.iter().filter(|&&id| id != document.root());
    let checksum =
        content.fold(0, |sum, &id| crc32c::crc32c_append(sum, document.node(id).text().as_bytes()));
    let mut shuffled = nodes.clone();
    shuffled.shuffle(&mut Seed(checksum.into()).derive("shuffled").rng());
    nodes.into_iter().zip(shuffled).collect()
}

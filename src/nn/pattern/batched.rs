//! Blocks of a similar size padded into one batch, for a GPU: a layer takes a few fused attention
//! calls, however long its segments are and however many.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::{Itertools, izip};
use tch::{Device, Tensor};

use super::{Block, Rows, length};
use crate::nn::attention::{Attention, hiding};
use crate::nn::{Pass, embed, indices};

/// The fused kernel copies a bias whose rows are no multiple of this.
const KEY_ALIGNMENT: u64 = 16;
/// Blocks with at most this many queries or keys share the smallest size class.
const SMALLEST_CLASS: u64 = 32;

pub(crate) struct Batched {
    /// For each batch, `[blocks, heads or 1, queries, keys]`.
    pub(super) biases: Vec<Tensor>,
    /// The row indices of all batches, concatenated.
    queries: Tensor,
    keys: Tensor,
    /// The places in `queries` of the blocks' own queries, in the blocks' order.
    order: Tensor,
}

impl Batched {
    pub fn new(
        blocks: &[Block],
        bias: impl Fn(&Rows) -> Tensor,
        device: Device,
        pass: &Pass,
    ) -> Self {
        let class = |rows: i64| (rows as u64).next_power_of_two().max(SMALLEST_CLASS);
        let mut batches: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, Block { queries, near, shared }) in blocks.iter().enumerate() {
            let size = (class(length(queries)), class(length(near) + length(shared)));
            batches.entry(size).or_default().push(index);
        }
        let (mut biases, mut queries, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        let (mut places, mut taken) = (vec![0..0; blocks.len()], 0);
        for members in batches.values() {
            let batch = members.iter().map(|&index| &blocks[index]).collect_vec();
            let (rows, is_padding) = pad(&batch, device);
            for (&index, block) in members.iter().zip(batch) {
                places[index] = taken..taken + length(&block.queries);
                taken += rows.queries.size()[1];
            }
            let whole = bias(&rows) + hiding(&is_padding).unsqueeze(1);
            biases.push(pass.share(pass.cast(&whole).contiguous()));
            queries.push(rows.queries.flatten(0, -1));
            keys.push(Tensor::cat(&[rows.near, rows.shared], 2).flatten(0, -1));
        }
        Self {
            biases,
            queries: Tensor::cat(&queries, 0),
            keys: Tensor::cat(&keys, 0),
            order: indices(places.into_iter().flatten(), device),
        }
    }

    pub fn attend(&self, attention: Attention, tables: [&Tensor; 3], pass: &Pass) -> Tensor {
        // As embeddings, since their gradient sums a repeated row in fp32, and in a fixed order.
        let gather = |table: &Tensor, rows: &Tensor, axis: usize| {
            let shapes = self.biases.iter().map(|bias| [bias.size()[0], bias.size()[axis]]);
            let sizes = shapes.clone().map(|[blocks, rows]| blocks * rows).collect_vec();
            izip!(embed(table, rows).split_with_sizes(sizes, 0), shapes)
                .map(|(batch, shape)| attention.split_heads(&batch.unflatten(0, shape)))
                .collect_vec()
        };
        let mixed = izip!(
            gather(tables[0], &self.queries, 2),
            gather(tables[1], &self.keys, 3),
            gather(tables[2], &self.keys, 3),
            &self.biases
        )
        .map(|(queries, keys, values, bias)| {
            attention.attend(&queries, &keys, &values, Some(bias), pass).flatten(0, 1)
        });
        Tensor::cat(&mixed.collect_vec(), 0).index_select(0, &self.order)
    }
}

/// The rows of `batch`, where short runs repeat their last, and which keys are such repeats:
/// `[blocks, 1, near + shared]`.
fn pad(batch: &[&Block], device: Device) -> (Rows, Tensor) {
    type Part = fn(&Block) -> &Range<i64>;
    let parts: [Part; 3] = [|block| &block.queries, |block| &block.near, |block| &block.shared];
    let mut widths =
        parts.map(|part| batch.iter().map(|block| length(part(block))).max().unwrap_or(0));
    widths[1] = ((widths[1] + widths[2]) as u64).next_multiple_of(KEY_ALIGNMENT) as i64 - widths[2];
    let [(queries, _), (near, near_padding), (shared, shared_padding)] = [0, 1, 2].map(|index| {
        let column = |bound: fn(&Range<i64>) -> i64| {
            indices(batch.iter().map(|block| bound(parts[index](block))), device).view([-1, 1, 1])
        };
        let rows = column(|rows| rows.start) + indices(0..widths[index], device);
        let last = column(|rows| rows.end - 1);
        (rows.minimum(&last).clamp_min(0), rows.gt_tensor(&last))
    });
    let is_padding = Tensor::cat(&[near_padding, shared_padding], 2);
    (Rows { queries: queries.transpose(1, 2), near, shared }, is_padding)
}

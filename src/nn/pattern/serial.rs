//! The portable path of a CPU, a block at a time: nothing is padded, and a block's scores stay in the
//! cache. The backward pass computes them again, so only queries, keys and values are kept for it.

use std::ops::Range;

use itertools::{Itertools, izip};
use tch::{Device, Kind, Tensor};

use super::{Block, Rows, length};
use crate::nn::Pass;
use crate::nn::attention::Attention;
use crate::nn::dropout::Dropout;
use crate::nn::shim::with_backward;

pub(crate) struct Serial {
    blocks: Vec<Block>,
    /// For each block, `[1, heads or 1, queries, near + shared]`.
    biases: Vec<Tensor>,
}

impl Serial {
    pub fn new(blocks: Vec<Block>, bias: impl Fn(&Rows) -> Tensor, pass: &Pass) -> Self {
        let list = |rows: &Range<i64>| {
            Tensor::arange_start(rows.start, rows.end, (Kind::Int64, Device::Cpu)).unsqueeze(0)
        };
        let of_block = |block: &Block| {
            pass.share(pass.cast(&bias(&Rows {
                queries: list(&block.queries).unsqueeze(2),
                near: list(&block.near).unsqueeze(1),
                shared: list(&block.shared).unsqueeze(1),
            })))
        };
        Self { biases: blocks.iter().map(of_block).collect(), blocks }
    }

    pub fn attend(&self, attention: Attention, tables: [&Tensor; 3], pass: &Pass) -> Tensor {
        let dropouts = self.blocks.iter().map(|_| pass.draw_dropout(attention.dropout));
        let call = Call {
            attention,
            tables: tables.map(Tensor::detach),
            learns_bias: self.biases.iter().any(Tensor::requires_grad),
            parts: izip!(self.blocks.clone(), self.biases.iter().map(Tensor::detach), dropouts)
                .collect(),
        };
        let learned = self.biases.iter().filter(|_| call.learns_bias);
        let (inputs, mixed) = (tables.into_iter().chain(learned).collect_vec(), call.forward());
        with_backward(&inputs, || mixed, move |grad_output| call.backward(grad_output))
    }
}

/// The operands of one layer's attention, detached from autograd.
struct Call {
    attention: Attention,
    tables: [Tensor; 3],
    learns_bias: bool,
    /// Each block with its bias.
    parts: Vec<(Block, Tensor, Option<Dropout>)>,
}

fn slice(table: &Tensor, rows: &Range<i64>) -> Tensor {
    table.narrow(0, rows.start, length(rows))
}

/// The rows of a table that one block after another sees. The shared ones, which outnumber the near
/// ones in LongT5, are copied once for all blocks that have them.
struct Seen<'a> {
    table: &'a Tensor,
    shared: Range<i64>,
    /// Ends with the rows `shared`.
    buffer: Tensor,
}

impl Seen<'_> {
    /// `[near + shared, inner]`
    fn by(&mut self, block: &Block) -> Tensor {
        let (near, rows) =
            (slice(self.table, &block.near), length(&block.near) + length(&block.shared));
        if block.shared.is_empty() {
            return near;
        }
        if block.shared != self.shared || self.buffer.size()[0] < rows {
            self.shared = block.shared.clone();
            self.buffer = Tensor::cat(&[near, slice(self.table, &block.shared)], 0);
            return self.buffer.shallow_clone();
        }
        let seen = self.buffer.narrow(0, -rows, rows);
        seen.narrow(0, 0, length(&block.near)).copy_(&near);
        seen
    }
}

impl Call {
    /// `[rows, inner]` as `[1, heads, rows, head_size]`, in the same memory.
    fn by_head(&self, rows: &Tensor) -> Tensor {
        self.attention.split_heads(&rows.unsqueeze(0))
    }

    /// Each block's queries, keys and values. They share a buffer, so the next item overwrites
    /// them.
    fn operands(&self) -> impl Iterator<Item = [Tensor; 3]> {
        let [queries, keys, values] = &self.tables;
        let mut seen =
            [keys, values].map(|table| Seen { table, shared: 0..0, buffer: Tensor::new() });
        self.parts.iter().map(move |(block, ..)| {
            let [keys, values] = seen.each_mut().map(|seen| seen.by(block));
            [slice(queries, &block.queries), keys, values].map(|rows| self.by_head(&rows))
        })
    }

    fn queries_per_block(&self) -> Vec<i64> {
        self.parts.iter().map(|(block, ..)| length(&block.queries)).collect()
    }

    fn forward(&self) -> Tensor {
        let (sizes, values) = (self.queries_per_block(), &self.tables[2]);
        let output =
            values.new_empty([sizes.iter().sum(), values.size()[1]], (values.kind(), Device::Cpu));
        for ((_, bias, dropout), [queries, keys, values], rows) in
            izip!(&self.parts, self.operands(), output.split_with_sizes(sizes, 0))
        {
            let mixed = self.attention.mix([&queries, &keys, &values], Some(bias), *dropout);
            self.by_head(&rows).copy_(&mixed);
        }
        output
    }

    /// The gradients of the three tables, then those of the biases if they learn.
    fn backward(&self, grad_output: &Tensor) -> Vec<Tensor> {
        let (kind, scale) = (self.tables[0].kind(), self.attention.scale);
        let zeros = |table: &Tensor| Tensor::zeros(table.size(), (Kind::Float, Device::Cpu));
        let [of_queries, of_keys, of_values] = self.tables.each_ref().map(zeros);
        let mut of_biases = Vec::new();
        let upstreams = grad_output.split_with_sizes(self.queries_per_block(), 0);
        for ((block, bias, dropout), [queries, keys, values], grad_output) in
            izip!(&self.parts, self.operands(), upstreams)
        {
            let grad_output = self.by_head(&grad_output);
            let shares = self.attention.shares(&queries, &keys, Some(bias)); // [1, heads, queries, keys]
            let dropped = |all: &Tensor| dropout.map_or(all.shallow_clone(), |it| it.forward(all));
            let of_shares =
                dropped(&grad_output.matmul(&values.transpose(2, 3)).to_kind(Kind::Float));
            let of_scores =
                Tensor::internal_softmax_backward_data(&of_shares, &shares, -1, Kind::Float)
                    .to_kind(kind);

            let add = |table: &Tensor, rows: &Range<i64>, gradient: Tensor| {
                let _ = self.by_head(&slice(table, rows)).g_add_(&gradient);
            };
            let spread = |table: &Tensor, gradient: Tensor| {
                let near = length(&block.near);
                add(table, &block.near, gradient.narrow(2, 0, near));
                add(table, &block.shared, gradient.narrow(2, near, length(&block.shared)));
            };
            add(&of_queries, &block.queries, of_scores.matmul(&keys) * scale);
            spread(&of_keys, of_scores.transpose(2, 3).matmul(&(queries * scale)));
            spread(&of_values, dropped(&shares).to_kind(kind).transpose(2, 3).matmul(&grad_output));
            if self.learns_bias {
                of_biases.push(of_scores);
            }
        }
        [of_queries, of_keys, of_values].into_iter().chain(of_biases).collect()
    }
}

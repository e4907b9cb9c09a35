//! Calls of the CPU's attention kernel, which stores no scores and no mask.

use std::sync::Arc;

use itertools::Itertools;
use tch::{Device, Kind, Tensor};

use super::windows::{OffsetBias, WindowedSegment, Windows};
use crate::nn::attention::Attention;
use crate::nn::cpu::abi::{
    self, AttentionCall, AttentionGradientCall, Kernels, Part, Table, floats,
};
use crate::nn::dropout::Dropout;
use crate::nn::shim::with_backward;
use crate::nn::{Pass, cpu};

/// A thread packs the keys for this many queries at a time.
const QUERIES_PER_PART: i64 = 1024;
/// The backward pass divides the segments among this many tasks per head, at most.
const GROUPS: usize = 8;
/// Tiles read a bias this far past the last key that a query sees.
const OVERHANG: i64 = 128;

pub(crate) struct Tiled {
    layout: Arc<Layout>,
    /// For near and for shared keys: fp32 `[heads or 1, 2 * reach + 1]`, by falling offset.
    biases: [Option<Tensor>; 2],
}

struct Layout {
    kernels: &'static Kernels,
    parts: Vec<Part>,
    groups: Vec<abi::Range>,
    outputs: i64,
    /// The rows that the table of queries needs, and those of keys and of values.
    rows: [i64; 2],
    before: i64,
    after: i64,
    queries_per_shared: i64,
}

impl Tiled {
    pub(super) fn new(kernels: &'static Kernels, windows: &Windows, pass: &Pass) -> Self {
        let segments = windows.segments;
        let most = |of: fn(&WindowedSegment) -> i64| segments.iter().map(of).max().unwrap_or(0);
        let before = windows.radius.clamp(0, most(|it| it.tokens.end - it.tokens.start));
        let after = if windows.is_causal { 0 } else { before };
        let (mut parts, mut groups, mut outputs) = (Vec::new(), Vec::new(), 0);
        let keys = segments.iter().flat_map(|it| [&it.tokens, &it.shared]);
        let keys = keys.filter(|rows| !rows.is_empty()).sorted_by_key(|rows| rows.start);
        let are_apart = keys.tuple_windows().all(|(one, next)| one.end <= next.start);
        for group in segments.chunks(segments.len().div_ceil(if are_apart { GROUPS } else { 1 })) {
            let first = parts.len() as i64;
            for WindowedSegment { tokens, shared } in group {
                for start in tokens.clone().step_by(QUERIES_PER_PART as usize) {
                    let end = tokens.end.min(start + QUERIES_PER_PART);
                    parts.push(Part {
                        queries: (start..end).into(),
                        near: (tokens.start.max(start - before)..tokens.end.min(end + after))
                            .into(),
                        shared: shared.clone().into(),
                        segment_start: tokens.start,
                        output_row: outputs,
                    });
                    outputs += end - start;
                }
            }
            groups.push((first..parts.len() as i64).into());
        }

        let table = |bias: OffsetBias, farthest: i64| {
            let reach = farthest + OVERHANG;
            let offsets = reach - Tensor::arange(2 * reach + 1, (Kind::Int64, Device::Cpu));
            // Beyond `farthest` the values are never used, and `bias` need not be defined.
            let values = bias(&offsets.clamp(-farthest, farthest).view([1, 1, -1]));
            pass.share(values.to_kind(Kind::Float).reshape([-1, 2 * reach + 1]))
        };
        let shared = most(|it| it.shared.end - it.shared.start);
        let queries = most(|it| it.tokens.end);
        let keys = queries.max(most(|it| if it.shared.is_empty() { 0 } else { it.shared.end }));
        let shared_bias = windows.shared_bias.filter(|_| shared > 0);
        Self {
            biases: [
                windows.near_bias.map(|bias| table(bias, before)),
                shared_bias.map(|(_, bias)| table(bias, shared)),
            ],
            layout: Arc::new(Layout {
                kernels,
                parts,
                groups,
                outputs,
                rows: [queries, keys],
                before,
                after,
                queries_per_shared: shared_bias.map_or(1, |(queries, _)| queries),
            }),
        }
    }

    pub(super) fn attend(&self, attention: Attention, tables: [&Tensor; 3], pass: &Pass) -> Tensor {
        let (layout, heads, inner) = (&self.layout, attention.heads, tables[0].size()[1]);
        assert!(heads > 0 && inner % heads == 0, "{inner} values do not make {heads} heads");
        for (table, rows) in tables.iter().zip([0, 1, 1].map(|side| layout.rows[side])) {
            let shape = table.size();
            let fits = matches!(shape[..], [has, width] if has >= rows && width == inner);
            assert!(fits, "attention needs tables of shape [{rows}, {inner}], not {shape:?}");
        }
        let biases = self
            .biases
            .each_ref()
            .map(|bias| bias.as_ref().map(|bias| bias.expand([heads, -1], false).contiguous()));
        let operands = Operands {
            layout: layout.clone(),
            attention,
            dropout: pass.draw_dropout(attention.dropout),
            tables: tables.map(|table| table.detach().contiguous()),
            learns_bias: biases.iter().flatten().any(Tensor::requires_grad),
            biases: biases.each_ref().map(|bias| bias.as_ref().map(Tensor::detach)),
            output: Tensor::empty([layout.outputs, inner], (tables[2].kind(), Device::Cpu)),
            log_sums: Tensor::empty([heads, layout.outputs], (Kind::Float, Device::Cpu)),
        };
        // SAFETY: the tables have the rows that the parts name, and the biases reach all of them.
        unsafe { cpu::run(layout.kernels.attend, &operands.call()) };
        let learned = biases.iter().flatten().filter(|_| operands.learns_bias);
        let (inputs, output) =
            (tables.into_iter().chain(learned).collect_vec(), operands.output.detach());
        with_backward(&inputs, || output, move |grad_output| operands.gradients(grad_output))
    }
}

/// One layer's tensors, detached from autograd.
struct Operands {
    layout: Arc<Layout>,
    attention: Attention,
    dropout: Option<Dropout>,
    tables: [Tensor; 3],
    biases: [Option<Tensor>; 2],
    learns_bias: bool,
    output: Tensor,
    log_sums: Tensor,
}

impl Operands {
    fn call(&self) -> AttentionCall {
        let (layout, inner) = (&self.layout, self.output.size()[1]);
        let [queries, keys, values] = self.tables.each_ref().map(|table| Table::of(table, inner));
        let [near_bias, shared_bias] = self.biases.each_ref().map(|bias| abi::Bias {
            data: floats(bias.as_ref()),
            reach: bias.as_ref().map_or(0, |bias| bias.size()[1] / 2),
        });
        AttentionCall {
            queries,
            keys,
            values,
            output: Table::of(&self.output, inner),
            log_sums: floats(Some(&self.log_sums)),
            parts: layout.parts.as_ptr(),
            part_count: layout.parts.len() as i64,
            outputs: layout.outputs,
            heads: self.attention.heads,
            head_size: inner / self.attention.heads,
            before: layout.before,
            after: layout.after,
            near_bias,
            shared_bias,
            queries_per_shared: layout.queries_per_shared,
            dropout: self.dropout.map(Into::into).unwrap_or_default(),
            scale: self.attention.scale as f32,
            format: cpu::format_for(self.output.kind()),
        }
    }

    /// The gradients of the three tables, then those of the biases if they learn.
    fn gradients(&self, grad_output: &Tensor) -> Vec<Tensor> {
        let (groups, inner) = (&self.layout.groups, self.output.size()[1]);
        let zeros = |shape: Vec<i64>| Tensor::zeros(shape, (Kind::Float, Device::Cpu));
        let [queries, keys, values] = &self.tables;
        let of_tables = [queries.zeros_like(), zeros(keys.size()), zeros(values.size())];
        let of_biases = self.biases.each_ref().map(|bias| {
            let learned = bias.as_ref().filter(|_| self.learns_bias);
            learned.map(|bias| zeros([vec![groups.len() as i64], bias.size()].concat()))
        });
        let grad_output = grad_output.contiguous();
        let call = AttentionGradientCall {
            forward: self.call(),
            of_output: Table::of(&grad_output, inner),
            of_queries: Table::of(&of_tables[0], inner),
            of_keys: Table::of(&of_tables[1], inner),
            of_values: Table::of(&of_tables[2], inner),
            of_near_bias: floats(of_biases[0].as_ref()),
            of_shared_bias: floats(of_biases[1].as_ref()),
            groups: groups.as_ptr(),
            group_count: groups.len() as i64,
        };
        // SAFETY: each gradient has the shape of its operand, and autograd checks `grad_output`'s.
        unsafe { cpu::run(self.layout.kernels.attention_gradients, &call) };
        let summed = of_biases.iter().flatten().map(|all| all.sum_dim_intlist(0, false, None));
        of_tables.into_iter().chain(summed).collect()
    }
}

//! Windows without a bias on CUDA's flash attention, which needs neither padding nor a mask.
//!
//! One call attends within the windows of all segments, and a second to their shared keys. The two
//! softmaxes are merged by their log-sum-exp.

use itertools::Itertools;
use tch::{Device, Kind, Tensor};

use super::{WindowedSegment, length};
use crate::nn::attention::Attention;
use crate::nn::dropout::Dropout;
use crate::nn::fused::{LARGEST_BATCH, aligned, unpadded};
use crate::nn::{Pass, embed, indices, shim};

/// The backward kernel divides its work by keys, and shared keys are few. So each run of this many
/// queries gets a copy of them.
const QUERIES_PER_COPY: i64 = 512;

pub(crate) struct Flash {
    tokens: TokenRows,
    windows: Sequences,
    /// With the rows of all copies of the shared keys.
    shared: Option<(Sequences, Tensor)>,
}

/// Where the segments' tokens lie among the rows of the queries, keys and values.
enum TokenRows {
    Range { start: i64, length: i64 },
    Listed(Tensor),
}

/// Packed sequences of queries and of keys, as one call takes them.
struct Sequences {
    bounds: [Tensor; 2],
    longest: [i64; 2],
    /// -1 for no window.
    radius: i64,
}

impl Sequences {
    /// `lengths` has the queries and the keys of each sequence.
    fn new(lengths: &[[i64; 2]], radius: i64, device: Device) -> Self {
        let of = |side: usize| lengths.iter().map(move |pair| pair[side]);
        let bounds = |side| {
            let ends = of(side).scan(0, |end, length| {
                *end += length;
                Some(*end)
            });
            indices([0].into_iter().chain(ends), device).to_kind(Kind::Int)
        };
        let longest = [0, 1].map(|side| of(side).max().unwrap_or(0));
        Self { bounds: [0, 1].map(bounds), longest, radius }
    }
}

impl Flash {
    /// `None` if the kernel cannot take the segments: they are too many, or only some share keys.
    pub fn new(segments: &[WindowedSegment], radius: i64, device: Device) -> Option<Self> {
        let (mut runs, mut shared_rows) = (Vec::new(), Vec::new());
        for WindowedSegment { tokens, shared } in segments {
            for start in tokens.clone().step_by(QUERIES_PER_COPY as usize) {
                runs.push([QUERIES_PER_COPY.min(tokens.end - start), length(shared)]);
                shared_rows.extend(shared.clone());
            }
        }
        let shares_keys = runs.iter().map(|[_, keys]| *keys > 0).all_equal_value().ok()?;
        let lengths = segments.iter().map(|segment| [length(&segment.tokens); 2]).collect_vec();
        (runs.len() as i64 <= LARGEST_BATCH).then(|| Self {
            tokens: match segments {
                [only] => TokenRows::Range { start: only.tokens.start, length: lengths[0][0] },
                _ => TokenRows::Listed(indices(
                    segments.iter().flat_map(|segment| segment.tokens.clone()),
                    device,
                )),
            },
            windows: Sequences::new(&lengths, radius, device),
            shared: shares_keys
                .then(|| (Sequences::new(&runs, -1, device), indices(shared_rows, device))),
        })
    }

    pub fn attend(&self, attention: Attention, tables: [&Tensor; 3], pass: &Pass) -> Tensor {
        let by_head = |rows: Tensor| aligned(&rows.unflatten(1, [attention.heads, -1])); // [rows, heads, head_size]
        let [queries, keys, values] = tables.map(|table| match &self.tokens {
            TokenRows::Range { start, length } => by_head(table.narrow(0, *start, *length)),
            TokenRows::Listed(rows) => by_head(table.index_select(0, rows)),
        });
        let mut parts = vec![(&self.windows, [keys, values])];
        if let Some((sequences, rows)) = &self.shared {
            // As embeddings, since their gradient sums the copies in fp32.
            parts.push((sequences, [1, 2].map(|table| by_head(embed(tables[table], rows)))));
        }
        let draw = pass.draw_dropout(attention.dropout);
        let dropout = draw.map_or(0.0, |draw| draw.rate);
        let calls = parts.iter().map(|(sequences, [keys, values])| {
            let Sequences { bounds, longest: [most_queries, most_keys], radius } = sequences;
            let settings = shim::Flash {
                most_queries: *most_queries,
                most_keys: *most_keys,
                radius: *radius,
                dropout,
                scale: attention.scale,
            };
            Call::forward([&queries, keys, values], bounds, settings)
        });
        let (calls, softmaxes): (Vec<_>, Vec<_>) =
            Dropout::on_gpu(draw, queries.device(), || calls.unzip());
        let merged = softmaxes.into_iter().reduce(Softmax::merge).expect("the windows are a part");

        let output = merged.output.detach();
        let backward = move |grad_output: &Tensor| {
            let (of_queries, of_others): (Vec<_>, Vec<_>) =
                calls.iter().map(|call| call.backward(grad_output, &merged)).unzip();
            let of_queries = of_queries.into_iter().reduce(|sum, part| sum + part);
            of_queries.into_iter().chain(of_others.into_iter().flatten()).collect()
        };
        let inputs = [&queries].into_iter().chain(parts.iter().flat_map(|(_, pair)| pair));
        let output = shim::with_backward(&inputs.collect_vec(), || output, backward);
        unpadded(output, tables[0].size()[1] / attention.heads).flatten(1, 2)
    }
}

/// Attention over some of the keys.
struct Softmax {
    /// `[queries, heads, head_size]`
    output: Tensor,
    /// fp32 `[heads, queries]`
    log_sum_exp: Tensor,
}

impl Softmax {
    fn merge(self, other: Self) -> Self {
        let others_share = (&other.log_sum_exp - &self.log_sum_exp).sigmoid();
        let others_share = others_share.tr().unsqueeze(2).to_kind(self.output.kind());
        Self {
            output: self.output.lerp_tensor(&other.output, &others_share),
            log_sum_exp: self.log_sum_exp.logaddexp(&other.log_sum_exp),
        }
    }
}

/// What the backward pass needs of one call of the kernel.
struct Call {
    operands: [Tensor; 3],
    bounds: [Tensor; 2],
    random_state: [Tensor; 2],
    settings: shim::Flash,
}

impl Call {
    fn forward(
        operands: [&Tensor; 3],
        bounds: &[Tensor; 2],
        settings: shim::Flash,
    ) -> (Self, Softmax) {
        let operands = operands.map(Tensor::detach);
        let [output, log_sum_exp, seed, offset] =
            shim::flash_attention(operands.each_ref(), Some(bounds), settings);
        let bounds = bounds.each_ref().map(Tensor::shallow_clone);
        (
            Self { operands, bounds, random_state: [seed, offset], settings },
            Softmax { output, log_sum_exp },
        )
    }

    /// The gradient of the queries, and those of the keys and values. Given the `merged` softmax in
    /// place of its own, the kernel computes this call's part of the merged gradients.
    fn backward(&self, grad_output: &Tensor, merged: &Softmax) -> (Tensor, [Tensor; 2]) {
        let Self { operands: [queries, keys, values], bounds, random_state, settings } = self;
        let radius = Some(settings.radius).filter(|&radius| radius >= 0);
        let (of_queries, of_keys, of_values) = Tensor::internal_flash_attention_backward(
            grad_output,
            queries,
            keys,
            values,
            &merged.output,
            &merged.log_sum_exp,
            &bounds[0],
            &bounds[1],
            settings.most_queries,
            settings.most_keys,
            settings.dropout,
            false,
            &random_state[0],
            &random_state[1],
            settings.scale,
            radius,
            radius,
        );
        (of_queries, [of_keys, of_values])
    }
}

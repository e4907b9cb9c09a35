//! Sliding windows with shared keys and relative biases.

use std::ops::Range;

use tch::{Device, Tensor};

use super::{Block, Pattern, Rows, length};
use crate::nn::attention::hiding;
use crate::nn::{Pass, indices};

/// Rows that each see a window of their own kind, and all of the rows `shared`.
pub(crate) struct WindowedSegment {
    pub tokens: Range<i64>,
    pub shared: Range<i64>,
}

/// Maps key positions minus query positions, `[blocks, queries, keys]`, to fp32
/// `[blocks, heads or 1, queries, keys]`.
pub(crate) type OffsetBias<'a> = &'a dyn Fn(&Tensor) -> Tensor;

/// There must be a segment, and none is without tokens.
pub(crate) struct Windows<'a> {
    pub segments: &'a [WindowedSegment],
    /// How many tokens a token sees to either side.
    pub radius: i64,
    /// Hides the later tokens of a window.
    pub is_causal: bool,
    pub near_bias: Option<OffsetBias<'a>>,
    /// With the number of tokens that have the position of each shared key. The tokens that are
    /// left over have the last one's.
    pub shared_bias: Option<(i64, OffsetBias<'a>)>,
}

impl<'a> Windows<'a> {
    pub fn new(segments: &'a [WindowedSegment], radius: i64) -> Self {
        Self { segments, radius, is_causal: false, near_bias: None, shared_bias: None }
    }

    /// The portable path: blocks with a mask, which every device can compute.
    pub(super) fn masked(&self, device: Device, pass: &Pass) -> Pattern {
        let blocks = self.segments.iter().flat_map(|segment| {
            Block::window(segment.tokens.clone(), self.radius, segment.shared.clone())
        });
        let shared_bias = self.shared_bias.map(|(each, bias)| (self.own_keys(each, device), bias));
        let bias = |rows: &Rows| {
            let offsets = &rows.near - &rows.queries;
            let after = if self.is_causal { 0 } else { self.radius };
            let mask =
                hiding(&offsets.lt(-self.radius).logical_or(&offsets.gt(after))).unsqueeze(1);
            let near = match self.near_bias {
                Some(bias) => bias(&offsets) + mask,
                None => mask,
            };
            match (&shared_bias, rows.shared.size()[2]) {
                (_, 0) => near,
                (None, shared) => near.constant_pad_nd([0, shared]),
                (Some((own_keys, bias)), _) => {
                    Tensor::cat(&[near, bias(&(&rows.shared - own_keys.take(&rows.queries)))], 3)
                }
            }
        };
        Pattern::new(blocks.collect(), bias, device, pass)
    }

    /// For each row of the queries, the row of the shared key that has its position.
    fn own_keys(&self, tokens_per_key: i64, device: Device) -> Tensor {
        let mut keys = Vec::new();
        for WindowedSegment { tokens, shared } in self.segments {
            keys.resize(tokens.start as usize, 0);
            let of = |token: i64| (shared.start + token / tokens_per_key).min(shared.end - 1);
            keys.extend((0..length(tokens)).map(of));
        }
        indices(keys, device)
    }
}

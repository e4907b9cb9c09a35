//! Attention among the tokens of many segments, in time and memory linear in their number.
//!
//! Queries go in blocks. A block sees the run of keys that any of its queries can reach, plus a few
//! that its whole segment shares, and a bias hides the rest.

mod batched;
#[cfg(test)]
mod device_tests;
mod flash;
mod self_check;
mod serial;
#[cfg(test)]
mod tests;
mod tiled;
mod whole;
mod windows;

use std::ops::Range;

use tch::{Device, Tensor};

pub(crate) use self_check::flash_is_sound;
pub(crate) use windows::{OffsetBias, WindowedSegment, Windows};

use super::attention::Attention;
use super::device::wants_batches;
use super::{Pass, cpu, fused};

/// Rows of the tables of queries and of keys.
#[derive(Debug, Clone)]
pub(crate) struct Block {
    pub queries: Range<i64>,
    pub near: Range<i64>,
    pub shared: Range<i64>,
}

impl Block {
    /// Blocks in which each of `tokens` sees `radius` of the others to either side, and `shared`.
    pub fn window(
        tokens: Range<i64>,
        radius: i64,
        shared: Range<i64>,
    ) -> impl Iterator<Item = Self> {
        // Larger blocks compute more hidden scores; smaller ones read each key more often.
        let size = ((radius as u64 + 1).next_power_of_two() as i64).clamp(16, 256);
        // An empty range may start past the end of the table.
        let shared = if shared.is_empty() { 0..0 } else { shared };
        tokens.clone().step_by(size as usize).map(move |start| Self {
            queries: start..tokens.end.min(start + size),
            near: tokens.start.max(start - radius)..tokens.end.min(start + size + radius),
            shared: shared.clone(),
        })
    }
}

fn length(rows: &Range<i64>) -> i64 {
    rows.end - rows.start
}

/// The rows of some blocks, from which their bias is made.
pub(crate) struct Rows {
    /// `[blocks, queries, 1]`
    pub queries: Tensor,
    /// `[blocks, 1, near]`
    pub near: Tensor,
    /// `[blocks, 1, shared]`
    pub shared: Tensor,
}

/// Blocks with their biases. It is built once and serves every layer.
pub(crate) enum Pattern {
    Serial(serial::Serial),
    Batched(batched::Batched),
    Flash(flash::Flash),
    Tiled(tiled::Tiled),
    Whole(whole::Whole),
}

impl Pattern {
    /// There must be a block. `bias` gives `[blocks, heads or 1, queries, near + shared]`, with
    /// `-inf` to hide a key.
    pub fn new(
        blocks: Vec<Block>,
        bias: impl Fn(&Rows) -> Tensor,
        device: Device,
        pass: &Pass,
    ) -> Self {
        if wants_batches(device) {
            Self::Batched(batched::Batched::new(&blocks, bias, device, pass))
        } else {
            Self::Serial(serial::Serial::new(blocks, bias, pass))
        }
    }

    /// The fastest kernel that `device` has for `windows`.
    pub fn of_windows(windows: &Windows, head_size: i64, device: Device, pass: &Pass) -> Self {
        if let Some(kernels) = cpu::kernels(device) {
            return Self::Tiled(tiled::Tiled::new(kernels, windows, pass));
        }
        let has_bias = windows.near_bias.is_some() || windows.shared_bias.is_some();
        if !(has_bias || windows.is_causal)
            && fused::has_flash(device, pass.kind(), head_size)
            && self_check::flash_is_sound(device)
            && let Some(flash) = flash::Flash::new(windows.segments, windows.radius, device)
        {
            return Self::Flash(flash);
        }
        let whole = whole::Whole::new(windows).filter(|_| !has_bias);
        whole.map_or_else(|| windows.masked(device, pass), Self::Whole)
    }

    /// Windows to both sides, without a bias.
    pub fn windows(
        segments: &[WindowedSegment],
        radius: i64,
        head_size: i64,
        device: Device,
        pass: &Pass,
    ) -> Self {
        Self::of_windows(&Windows::new(segments, radius), head_size, device, pass)
    }

    /// From `tables` of queries, keys and values, each `[rows, inner]`, to `[queries, inner]`: a row
    /// for each query of each block, in order.
    pub fn attend(&self, attention: Attention, tables: [&Tensor; 3], pass: &Pass) -> Tensor {
        match self {
            Self::Serial(serial) => serial.attend(attention, tables, pass),
            Self::Batched(batched) => batched.attend(attention, tables, pass),
            Self::Flash(flash) => flash.attend(attention, tables, pass),
            Self::Tiled(tiled) => tiled.attend(attention, tables, pass),
            Self::Whole(whole) => whole.attend(attention, tables, pass),
        }
    }
}

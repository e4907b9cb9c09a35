//! Exact graph attention within large bicliques, by a sort and prefix sums in place of edges.
//!
//! An edge's score is `LeakyReLU(t + s)`, with `t` from its target and `s` from its source. Once
//! the sources are sorted by `s`, those before some place have `t + s < 0` and the weight
//! `exp(0.2 t) exp(0.2 s)`, and the rest have `exp(t) exp(s)`. Both sums factor.

use itertools::{Itertools, izip};
use tch::{Kind, Tensor};

use super::adjacency::Biclique;
use crate::nn::{Pass, indices};

const LEAKY_SLOPE: f64 = 0.2;

pub(super) fn leaky_relu(scores: &Tensor) -> Tensor {
    scores.maximum(&(scores * LEAKY_SLOPE))
}

/// For each target of each biclique in turn, one source that has the effect of all of its sources.
pub(super) struct Summaries {
    /// `[summaries]`: the log-sum-exp of the edges' scores.
    pub scores: Tensor,
    /// `[summaries, hidden]`: the mean of the sources' messages, weighted by attention.
    pub messages: Tensor,
}

impl Summaries {
    /// The scores are each vertex's `t` and `s`, `[vertices]`, and `messages` is
    /// `[vertices, hidden]`. Dropout takes a source from all targets of a biclique at once, since a
    /// draw for each edge would be quadratic.
    pub fn of(
        bicliques: &[Biclique],
        [target_scores, source_scores]: [&Tensor; 2],
        messages: &Tensor,
        dropout: f64,
        pass: &Pass,
    ) -> Self {
        // One selection for all bicliques, because each has a gradient as large as `values`.
        let select = |values: &Tensor, side: fn(&Biclique) -> &[usize]| {
            let rows = indices(bicliques.iter().flat_map(side).copied(), values.device());
            let sizes = bicliques.iter().map(|it| side(it).len() as i64).collect_vec();
            values.index_select(0, &rows).split_with_sizes(sizes, 0)
        };
        let summarise = |(targets, sources, messages): (Tensor, Tensor, Tensor)| {
            let kept = pass.dropout(&sources.ones_like(), dropout);
            attend(&targets, &sources, &(messages * kept.unsqueeze(1)))
        };
        let (scores, messages): (Vec<_>, Vec<_>) = izip!(
            select(target_scores, |it| &it.targets),
            select(source_scores, |it| &it.sources),
            select(messages, |it| &it.sources),
        )
        .map(summarise)
        .unzip();
        Self { scores: Tensor::cat(&scores, 0), messages: Tensor::cat(&messages, 0) }
    }
}

/// From `t` `[targets]`, `s` `[sources]` and `messages` `[sources, hidden]` to the scores
/// `[targets]` and messages `[targets, hidden]` of [`Summaries`].
fn attend(t: &Tensor, s: &Tensor, messages: &Tensor) -> (Tensor, Tensor) {
    let hidden = messages.size()[1];
    let (s, order) = s.sort_stable(true, 0, false);
    // The sum of the last column is the softmax's denominator.
    let values = Tensor::cat(&[messages.index_select(0, &order), s.ones_like().unsqueeze(1)], 1);
    // How many sources have `t + s < 0`.
    let negative = (-t.detach()).bucketize(&s.detach(), false, false);
    // Subtracting each target's highest score keeps every exponent below from being positive.
    let highest = s.detach().max();
    let (t, s) = (t + &highest, s - &highest);
    let peaks = leaky_relu(&t.detach());
    // The weighted sums of the first `counts` of `values`, `[targets, hidden + 1]`.
    let sums = |slope: f64, s: &Tensor, values: &Tensor, counts: &Tensor| {
        let terms = (s * slope).exp().unsqueeze(1) * values;
        let prefixes = terms.cumsum(0, Kind::Float).constant_pad_nd([0, 0, 1, 0]);
        (&t * slope - &peaks).exp().unsqueeze(1) * prefixes.index_select(0, counts)
    };
    // Suffixes are summed from their own end: a difference of two prefixes would lose precision.
    let total = sums(LEAKY_SLOPE, &s, &values, &negative)
        + sums(1.0, &s.flip(0), &values.flip(0), &(-&negative + s.size()[0]));
    let denominators = total.narrow(1, hidden, 1);
    (denominators.squeeze_dim(1).log() + &peaks, total.narrow(1, 0, hidden) / denominators)
}

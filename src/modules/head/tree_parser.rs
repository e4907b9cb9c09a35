use std::ops::Range;

use anyhow::{bail, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::{Head, HeadContext, HeadNetwork};
use crate::Result;
use crate::data::input::Anchor;
use crate::document::discourse::{DiscourseTree, Join, Nuclearity, Relation, TREE};
use crate::modules::backbone::BackboneInfo;
use crate::modules::encoded::TOKENS;
use crate::nn::{Init, Linear, Pass, Scope, embed, indices};
use crate::support::error::require;
use crate::task::prediction::{Output, OutputKind, Target};

/// A span's length is bucketed by powers of two, into this many buckets.
const LENGTH_BUCKETS: usize = 8;
/// A split is described by the mean, first and last leaf of both its halves.
const PARTS: i64 = 6;

/// Builds a discourse tree over the document's nodes from the top: it splits each span where its
/// score is highest, and labels the split with a nuclearity and a relation.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct TreeParser {
    /// The size of a split's vector.
    #[schemars(range(min = 1, max = 16384))]
    width: i64,
    /// Dropout on the vectors of leaves and splits.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
}

impl Default for TreeParser {
    fn default() -> Self {
        Self { width: 256, dropout: 0.2 }
    }
}

impl Head for TreeParser {
    fn gives(&self, kind: &OutputKind) -> bool {
        *kind == OutputKind::Custom(TREE.to_owned())
    }

    fn build(
        &self,
        scope: &Scope,
        backbone: &BackboneInfo,
        _: &OutputKind,
    ) -> Result<Box<dyn HeadNetwork>> {
        let classifier =
            |name, classes: usize| Linear::new(&scope.at(name), self.width, classes as i64);
        let lengths = [2 * LENGTH_BUCKETS as i64, self.width];
        Ok(Box::new(Network {
            parts: Linear::new(&scope.at("parts"), 2 * backbone.hidden, PARTS * self.width)?,
            lengths: scope.load_or_init("lengths.weight", &lengths, Init::Normal(0.5))?,
            split: classifier("split", 1)?,
            nuclearity: classifier("nuclearity", Nuclearity::ALL.len())?,
            relation: classifier("relation", Relation::ALL.len())?,
            dropout: self.dropout,
            leaf_token: if backbone.frame.anchor == Anchor::Last { -1 } else { 0 },
        }))
    }
}

struct Network {
    parts: Linear,
    /// A row per bucket for the first half's length, then for the second's.
    lengths: Tensor,
    split: Linear,
    nuclearity: Linear,
    relation: Linear,
    dropout: f64,
    /// The index, among a leaf's tokens, of the one that represents it.
    leaf_token: i64,
}

/// A span's start, a place to split it, and its end.
type Split = [usize; 3];

fn splits_of(span: &Range<usize>) -> impl Iterator<Item = Split> + use<> {
    let Range { start, end } = *span;
    (start + 1..end).map(move |split| [start, split, end])
}

impl Network {
    /// What each leaf contributes to a split in each of its parts, `[leaves, PARTS, width]`. The
    /// leaves are the nodes after the root, each represented by one token and the mean of all.
    fn leaves(&self, context: &HeadContext) -> Result<Tensor> {
        let (document, input) = (context.document, context.input);
        require!(
            input.cut.nodes == 0,
            "`{}` is too long to parse; `input.scope = \"section\"` reads any length",
            document.id()
        );
        let tokens = context.encoded.get(TOKENS)?;
        let pieces = input.nodes.iter().into_group_map_by(|span| span.node);
        let leaf = |node| match pieces.get(node) {
            Some(pieces) => {
                let part = |tokens_of: &Range<usize>| {
                    tokens.narrow(0, tokens_of.start as i64, tokens_of.len() as i64)
                };
                let own =
                    Tensor::cat(&pieces.iter().map(|span| part(&span.tokens)).collect_vec(), 0);
                Tensor::stack(&[own.get(self.leaf_token), own.mean_dim(0, false, Kind::Float)], 0)
            }
            None => tokens.new_zeros([2, tokens.size()[1]], (Kind::Float, tokens.device())),
        };
        let leaves =
            Tensor::stack(&document.reading_order()[1..].iter().map(leaf).collect_vec(), 0);
        // Normalised, because the states of different backbones differ tenfold in scale.
        let leaves =
            leaves.layer_norm::<Tensor>([tokens.size()[1]], None, None, 1e-5, false).flatten(1, 2);
        let parts = self.parts.forward(&context.pass.dropout(&leaves, self.dropout), context.pass);
        Ok(parts.to_kind(Kind::Float).unflatten(1, [PARTS, -1]))
    }

    /// `[splits, width]`
    fn describe(&self, leaves: &Tensor, splits: &[Split], pass: &Pass) -> Tensor {
        let column =
            |value: &dyn Fn(&Split) -> usize| indices(splits.iter().map(value), leaves.device());
        let half = |side: usize| {
            let part = |role: i64| leaves.select(1, 3 * side as i64 + role);
            let (start, end) = (column(&|split| split[side]), column(&|split| split[side + 1]));
            let sums = part(0).cumsum(0, Kind::Float).constant_pad_nd([0, 0, 1, 0]);
            let mean = (sums.index_select(0, &end) - sums.index_select(0, &start))
                / (&end - &start).unsqueeze(1);
            let bucket = |split: &Split| {
                let power = (split[side + 1] - split[side]).next_power_of_two().ilog2() as usize;
                side * LENGTH_BUCKETS + power.min(LENGTH_BUCKETS - 1)
            };
            mean + part(1).index_select(0, &start)
                + part(2).index_select(0, &(end - 1))
                + embed(&self.lengths, &column(&bucket))
        };
        pass.dropout(&(half(0) + half(1)).gelu("none"), self.dropout)
    }

    /// For each of `spans`, the scores of its splits in order.
    fn scores(&self, leaves: &Tensor, spans: &[Range<usize>], pass: &Pass) -> Vec<Tensor> {
        let vectors = self.describe(leaves, &spans.iter().flat_map(splits_of).collect_vec(), pass);
        let sizes = spans.iter().map(|span| span.len() as i64 - 1).collect_vec();
        self.split
            .forward(&vectors, pass)
            .to_kind(Kind::Float)
            .squeeze_dim(1)
            .split_with_sizes(sizes, 0)
    }

    /// The logits of nuclearity and of relation, each `[splits, classes]`.
    fn labels(&self, leaves: &Tensor, splits: &[Split], pass: &Pass) -> [Tensor; 2] {
        let vectors = self.describe(leaves, splits, pass);
        [&self.nuclearity, &self.relation]
            .map(|map| map.forward(&vectors, pass).to_kind(Kind::Float))
    }

    /// The splits of the best tree over `leaves`, found a level at a time.
    fn search(&self, leaves: &Tensor, pass: &Pass) -> Result<Vec<Split>> {
        let whole = 0..leaves.size()[0] as usize;
        let (mut spans, mut splits) = (vec![whole], Vec::new());
        while !spans.is_empty() {
            let best = self
                .scores(leaves, &spans, pass)
                .iter()
                .map(|scores| scores.argmax(0, false))
                .collect_vec();
            for (span, best) in std::mem::take(&mut spans)
                .into_iter()
                .zip(Vec::<i64>::try_from(Tensor::stack(&best, 0))?)
            {
                let split = span.start + 1 + best as usize;
                splits.push([span.start, split, span.end]);
                spans.extend(
                    [span.start..split, split..span.end].into_iter().filter(|half| half.len() > 1),
                );
            }
        }
        Ok(splits)
    }
}

impl HeadNetwork for Network {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let Target::Custom(tree) = target else { bail!("a tree parser cannot learn {target:?}") };
        let (tree, pass) = (DiscourseTree::deserialize(tree)?, context.pass);
        let joins = tree.joins();
        if joins.is_empty() {
            return Ok(None);
        }
        let leaves = self.leaves(context)?;
        ensure!(
            leaves.size()[0] == tree.leaves() as i64,
            "the tree's leaves are not the document's nodes"
        );
        let spans = joins.iter().map(|join| join.start..join.end).collect_vec();
        let chosen =
            self.scores(&leaves, &spans, pass).into_iter().zip(joins).map(|(scores, join)| {
                scores.log_softmax(0, Kind::Float).get((join.split - join.start - 1) as i64)
            });
        let splits = joins.iter().map(|join| [join.start, join.split, join.end]).collect_vec();
        let [nuclearity, relation] = self.labels(&leaves, &splits, pass);
        let gold = |label: fn(&Join) -> usize| indices(joins.iter().map(label), leaves.device());
        Ok(Some(
            nuclearity.cross_entropy_for_logits(&gold(|join| join.nuclearity as usize))
                + relation.cross_entropy_for_logits(&gold(|join| join.relation as usize))
                - Tensor::stack(&chosen.collect_vec(), 0).mean(Kind::Float),
        ))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        let mut joins = Vec::new();
        if context.document.reading_order().len() > 2 {
            let leaves = self.leaves(context)?;
            let splits = self.search(&leaves, context.pass)?;
            let [nuclearities, relations] = self
                .labels(&leaves, &splits, context.pass)
                .map(|logits| Vec::<i64>::try_from(logits.argmax(1, false)));
            for ([start, split, end], nuclearity, relation) in
                itertools::izip!(splits, nuclearities?, relations?)
            {
                let (nuclearity, relation) =
                    (Nuclearity::ALL[nuclearity as usize], Relation::ALL[relation as usize]);
                joins.push(Join { start, split, end, nuclearity, relation });
            }
        }
        Ok(Output::Custom(serde_json::to_value(DiscourseTree::new(joins)?)?))
    }
}

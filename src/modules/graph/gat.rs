//! Graph attention over edge lists: equations 1 to 3 of the SDHG paper.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use super::adjacency::Adjacency;
use super::biclique::{Summaries, leaky_relu};
use crate::Result;
use crate::nn::{Init, Linear, Pass, Scope, indices};

/// libtorch's numbers for how `embedding_bag` reduces.
const BAG_SUM: i64 = 0;
const BAG_MAX: i64 = 2;

/// The recipe keys of a [`Gat`]. A graph module takes them as its own with `#[serde(flatten)]`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GatSettings {
    /// The number of graph attention layers.
    #[schemars(range(min = 1, max = 100))]
    layers: usize,
    /// Dropout on each layer's input and attention weights.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
    /// Adds each layer's input to its output.
    residual: bool,
}

impl Default for GatSettings {
    fn default() -> Self {
        Self { layers: 2, dropout: 0.1, residual: false }
    }
}

/// A single-head graph attention network (Veličković et al., 2018). Its cost is linear in the
/// vertices of a large clique, and else in the edges.
pub struct Gat {
    settings: GatSettings,
    layers: Vec<Layer>,
}

struct Layer {
    /// `[1, 2 * hidden]`, which maps the concatenated states of target and source to an edge's
    /// score.
    score: Tensor,
    score_bias: Tensor,
    /// The paper's `W`.
    message: Linear,
}

/// The listed edges, and one from each of the [`Summaries`] to its target, sorted by target. The
/// summaries are numbered after the vertices.
struct Edges {
    sources: Tensor,
    targets: Tensor,
    /// `[vertices]`: where each target's edges start.
    offsets: Tensor,
}

impl Edges {
    fn of(graph: &Adjacency, device: Device) -> Self {
        let vertices = 0..graph.vertices;
        let summarised = graph.bicliques.iter().flat_map(|biclique| &biclique.targets).copied();
        let pairs =
            graph.listed_edges().into_iter().merge(summarised.zip(graph.vertices..).sorted());
        let (targets, sources): (Vec<_>, Vec<_>) = pairs.unzip();
        let offsets = vertices.map(|vertex| targets.partition_point(|&target| target < vertex));
        Self {
            offsets: indices(offsets, device),
            sources: indices(sources, device),
            targets: indices(targets, device),
        }
    }

    /// Normalises `scores` `[edges]` over the edges of each target.
    fn softmax(&self, scores: &Tensor) -> Tensor {
        let zeros = scores.new_zeros(self.offsets.size(), (Kind::Float, scores.device()));
        let edges = Tensor::arange(scores.size()[0], (Kind::Int64, scores.device()));
        let column = scores.detach().unsqueeze(1);
        let peaks = Tensor::embedding_bag(
            &column,
            &edges,
            &self.offsets,
            false,
            BAG_MAX,
            false,
            None::<Tensor>,
            false,
        )
        .0
        .squeeze_dim(1);
        let weights = (scores - peaks.index_select(0, &self.targets)).exp();
        &weights / zeros.index_add(0, &self.targets, &weights).index_select(0, &self.targets)
    }

    /// Each target's weighted sum of `messages` `[vertices, hidden]`. `embedding_bag` computes that
    /// sum without storing a vector per edge.
    fn gather(&self, messages: &Tensor, weights: &Tensor) -> Tensor {
        Tensor::embedding_bag(
            messages,
            &self.sources,
            &self.offsets,
            false,
            BAG_SUM,
            false,
            Some(weights),
            false,
        )
        .0
    }
}

impl Gat {
    /// Creates layers of width `hidden`, with their parameters under `scope`.
    pub fn new(scope: &Scope, hidden: i64, settings: GatSettings) -> Result<Self> {
        let layer = |index| {
            let scope = scope.at("layers").at(index);
            // Glorot's bound, as in the original GAT.
            let init = Init::Uniform((3.0 / hidden as f64).sqrt());
            let message = Linear::without_bias(&scope.at("message"), hidden, hidden, init)?;
            let init = Init::linear(2 * hidden);
            Ok(Layer {
                score: scope.load_or_init("score.weight", &[1, 2 * hidden], init)?,
                score_bias: scope.load_or_init("score.bias", &[1], init)?,
                message,
            })
        };
        Ok(Self { settings, layers: (0..settings.layers).map(layer).collect::<Result<_>>()? })
    }

    /// From fp32 `[vertices, hidden]`, in the order of the graph's vertices, to the same shape.
    pub fn forward(&self, mut states: Tensor, graph: &Adjacency, pass: &Pass) -> Tensor {
        if graph.vertices == 0 {
            return states;
        }
        let (edges, dropout) = (Edges::of(graph, states.device()), self.settings.dropout);
        for Layer { score, score_bias, message } in &self.layers {
            let input = pass.dropout(&states, dropout);
            // A linear map of a pair is the sum of a map of each, so no pair is ever built.
            let halves = score.view([2, -1]).matmul(&input.tr()); // [2, vertices]
            let (as_target, as_source) = (halves.get(0) + score_bias, halves.get(1));
            let scores = |as_source: &Tensor| {
                leaky_relu(&(as_target.index_select(0, &edges.targets) + as_source))
            };
            let messages = message.forward(&input, pass).to_kind(Kind::Float);
            let output = if graph.bicliques.is_empty() {
                let weights = edges.softmax(&scores(&as_source.index_select(0, &edges.sources)));
                edges.gather(&messages, &pass.dropout(&weights, dropout))
            } else {
                let halves = [&as_target, &as_source];
                let summaries = Summaries::of(&graph.bicliques, halves, &messages, dropout, pass);
                // A summary's score is final, and it has had its dropout.
                let is_summary = edges.sources.ge(graph.vertices as i64);
                let by_edge = Tensor::cat(&[&as_source, &summaries.scores], 0)
                    .index_select(0, &edges.sources);
                let weights = edges.softmax(&by_edge.where_self(&is_summary, &scores(&by_edge)));
                let weights = weights.where_self(&is_summary, &pass.dropout(&weights, dropout));
                edges.gather(&Tensor::cat(&[messages, summaries.messages], 0), &weights)
            };
            states = if self.settings.residual { states + output.elu() } else { output.elu() };
        }
        states
    }
}

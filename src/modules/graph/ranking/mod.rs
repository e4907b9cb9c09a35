//! The modules `tree` and `order`, which correct each node's score by what surrounds the node.
//!
//! Both are one network on different [`Neighbourhoods`]. All of its parameters start at zero, where
//! it returns the scores that it reads, so weight decay pulls it back towards those scores.

mod neighbourhoods;
mod overlap;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use super::{GraphModule, GraphNetwork, Supplies};
use crate::Result;
use crate::data::input::ModelInput;
use crate::document::Document;
use crate::modules::backbone::SCORE;
use crate::modules::encoded::{Reads, TOKENS};
use crate::modules::head::HeadContext;
use crate::modules::level::Level;
use crate::nn::{Init, Scope, embed, indices, upload};
use crate::support::error::require;
use neighbourhoods::{GROUPS, LABEL_ROWS, Neighbourhoods, SINGLES};

/// libtorch's numbers for how `embedding_bag` reduces.
const BAG_SUM: i64 = 0;
const BAG_MEAN: i64 = 1;
const BAG_MAX: i64 = 2;

/// What a node sends: its score, and its overlap with the question.
const CHANNELS: i64 = 2;
/// A node's position, the square of that, and its length.
const FEATURES: usize = 3;

// Under one weight decay, a larger input is regularised less. Most inputs have a variance near 1.
/// The root mean square length of a wide state, whose hundreds of values would otherwise overfit.
const STATE_LENGTH: f64 = 3.0;
/// A label is rare, and so has little variance.
const LABEL_SCALE: f64 = 2.5;
/// A checkpoint's logits are overconfident, and the gain should mend that before other weights do.
const GAIN_SCALE: f64 = 2.0;

/// A score per node, corrected by messages from its parent, siblings, section and neighbours.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Tree {
    /// The states to read; by default "score" and "tokens". The module starts as the sum of those
    /// of width 1.
    #[serde(default = "score_and_tokens")]
    reads: Reads,
}

/// The control for `tree`: the same network on runs of consecutive nodes, blind to the tree.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Order {
    /// The states to read; by default "score" and "tokens". The module starts as the sum of those
    /// of width 1.
    #[serde(default = "score_and_tokens")]
    reads: Reads,
}

fn score_and_tokens() -> Reads {
    Reads::of(&[SCORE, TOKENS])
}

impl GraphModule for Tree {
    fn reads(&self) -> Vec<String> {
        self.reads.names().to_vec()
    }

    fn reads_every_token(&self) -> bool {
        false
    }

    fn level(&self) -> Level {
        Level::Node
    }

    fn width(&self) -> Option<i64> {
        Some(1)
    }

    fn build(&self, scope: &Scope, supplies: Supplies) -> Result<Box<dyn GraphNetwork>> {
        let width = |name: &str| supplies.backbone.width(name);
        Ok(Box::new(Network::new(scope, &self.reads, width, Neighbourhoods::in_tree)?))
    }
}

impl GraphModule for Order {
    fn reads(&self) -> Vec<String> {
        self.reads.names().to_vec()
    }

    fn reads_every_token(&self) -> bool {
        false
    }

    fn level(&self) -> Level {
        Level::Node
    }

    fn width(&self) -> Option<i64> {
        Some(1)
    }

    fn build(&self, scope: &Scope, supplies: Supplies) -> Result<Box<dyn GraphNetwork>> {
        let width = |name: &str| supplies.backbone.width(name);
        Ok(Box::new(Network::new(scope, &self.reads, width, Neighbourhoods::in_order)?))
    }
}

struct Network {
    neighbourhoods: fn(&Document, &ModelInput) -> Neighbourhoods,
    /// For each state, its weights `[width, 1]`. For a score, that is the logarithm of a gain.
    states: Vec<(String, Tensor)>,
    /// `[(SINGLES + 2 * GROUPS) * CHANNELS, 1]`: for single nodes, groups' means and groups' maxima.
    messages: Tensor,
    /// `[FEATURES, 1]`
    features: Tensor,
    /// `[LABEL_ROWS, 1]`
    labels: Tensor,
}

impl Network {
    fn new(
        scope: &Scope,
        reads: &Reads,
        width: impl Fn(&str) -> i64,
        neighbourhoods: fn(&Document, &ModelInput) -> Neighbourhoods,
    ) -> Result<Self> {
        require!(
            reads.names().iter().all(|name| name != SCORE || width(name) == 1),
            "`tree` and `order` start from one logit, but the checkpoint's head has {}; take \"{SCORE}\" out of `reads` to start from zero",
            width(SCORE)
        );
        let zeros = |name: &str, rows| {
            scope.at(name).load_or_init("weight", &[rows, 1], Init::Constant(0.0))
        };
        let state = |name: &String| -> Result<_> {
            Ok((name.clone(), zeros(&format!("states.{name}"), width(name))?))
        };
        Ok(Self {
            neighbourhoods,
            states: reads.names().iter().map(state).try_collect()?,
            messages: zeros("messages", (SINGLES + 2 * GROUPS) as i64 * CHANNELS)?,
            features: zeros("features", FEATURES as i64)?,
            labels: zeros("labels", LABEL_ROWS as i64)?,
        })
    }

    /// From each state that the module reads, `[nodes, width]`, to logits `[nodes, 1]`.
    fn logits(&self, states: &[Tensor], document: &Document, input: &ModelInput) -> Tensor {
        let (nodes, device) = (input.nodes.len() as i64, self.messages.device());
        let mut own = Tensor::zeros([nodes, 1], (Kind::Float, device));
        if nodes == 0 {
            return own;
        }
        for (state, (_, weight)) in states.iter().zip(&self.states) {
            own += score_of(state, weight);
        }

        let around = (self.neighbourhoods)(document, input);
        let overlap = floats(&overlap::with_question(input), device).unsqueeze(1);
        let sent = z_scores(&Tensor::cat(&[&own, &overlap], 1), input);
        let sources = indices(around.sources.concat(), device).view([nodes, -1]);
        let groups = sources.narrow(1, SINGLES as i64, GROUPS as i64);
        let bags = Bags::new(&around.bags, device);
        let means = embed(&bags.reduce(&sent, BAG_MEAN, None), &sources);
        let maxima = embed(&bags.reduce(&sent, BAG_MAX, None), &groups);
        let received = Tensor::cat(&[means, maxima], 1).flatten(1, 2);

        let rows = around.labels.iter().map(|own| own.iter().map(|it| it.0).collect());
        let shares = around.labels.iter().flatten().map(|it| it.1).collect_vec();
        let labels = Bags::new(&rows.collect_vec(), device).reduce(
            &self.labels,
            BAG_SUM,
            Some(&floats(&shares, device)),
        );
        let features = floats(&features(input).concat(), device).view([nodes, -1]);
        own + received.mm(&self.messages) + features.mm(&self.features) + labels * LABEL_SCALE
    }
}

impl GraphNetwork for Network {
    fn forward(&self, context: &HeadContext) -> Result<Tensor> {
        let HeadContext { document, input, encoded, .. } = *context;
        let states: Vec<_> =
            self.states.iter().map(|(name, _)| encoded.per_node(name, input)).try_collect()?;
        Ok(self.logits(&states, document, input))
    }
}

/// What a state `[nodes, width]` adds to each node's own score, `[nodes, 1]`.
fn score_of(state: &Tensor, weight: &Tensor) -> Tensor {
    if weight.numel() == 1 {
        return state * (weight * GAIN_SCALE).exp();
    }
    // All dimensions share one scale, so that those that vary most in the document learn first.
    let centred = state - state.mean_dim(0, true, None);
    let variance = centred.square().sum(None) / state.size()[0];
    centred.mm(weight) * (variance + 1e-6).rsqrt() * STATE_LENGTH
}

/// Standardises each column of `values` `[nodes, columns]` by the candidates' mean and variance.
/// The variance is raised by 1, so that small differences stay small.
fn z_scores(values: &Tensor, input: &ModelInput) -> Tensor {
    let share = 1.0 / input.candidates().count().max(1) as f32;
    let shares = input.nodes.iter().map(|span| if span.is_candidate { share } else { 0.0 });
    let shares = floats(&shares.collect_vec(), values.device()).unsqueeze(0);
    let centred = values - shares.mm(values);
    &centred * (shares.mm(&centred.square()) + 1.0).rsqrt()
}

/// Each node's position among the candidates, its square, and its logarithmic length. The constants
/// give them a mean near 0 and a variance near 1 in running text.
fn features(input: &ModelInput) -> Vec<[f32; FEATURES]> {
    let (candidates, mut before) = (input.candidates().count().max(1) as f32, 0.0);
    let mut features = Vec::new();
    for span in &input.nodes {
        let position = 3f32.sqrt() * ((2.0 * before + 1.0) / candidates - 1.0);
        features.push([position, position * position - 1.0, (span.tokens.len() as f32).ln() - 4.0]);
        before += f32::from(span.is_candidate);
    }
    features
}

fn floats(values: &[f32], device: Device) -> Tensor {
    upload(&Tensor::from_slice(values), device)
}

/// Sets of rows, as `embedding_bag` takes them.
struct Bags {
    rows: Tensor,
    offsets: Tensor,
}

impl Bags {
    fn new(bags: &[Vec<usize>], device: Device) -> Self {
        let offsets =
            bags.iter().scan(0, |end, bag| Some(std::mem::replace(end, *end + bag.len())));
        Self { rows: indices(bags.concat(), device), offsets: indices(offsets, device) }
    }

    /// From `[rows, columns]` to `[bags, columns]`. An empty bag gives zeros.
    fn reduce(&self, table: &Tensor, mode: i64, weights: Option<&Tensor>) -> Tensor {
        Tensor::embedding_bag(table, &self.rows, &self.offsets, false, mode, false, weights, false)
            .0
    }
}

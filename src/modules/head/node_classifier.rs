use anyhow::bail;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Reduction, Tensor};

use super::node_labeller::NodeLabeller;
use super::scorer::Scorer;
use super::selection::Selection;
use super::{Head, HeadContext, HeadNetwork};
use crate::Result;
use crate::component::is_default;
use crate::modules::backbone::BackboneInfo;
use crate::modules::encoded::Reads;
use crate::nn::{Scope, indices, upload};
use crate::support::error::require;
use crate::task::prediction::{Output, OutputKind, Target};

/// Decides from the state of each node's anchor token whether it is evidence, or which label it has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct NodeClassifier {
    /// The loss weights of other nodes and of evidence, or "balanced". Unset, both count the same.
    class_weights: Option<ClassWeights>,
    #[serde(flatten)]
    selection: Selection,
    /// The states to read, side by side; by default "tokens". For a state of sections, a node gets
    /// its section's row.
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Reads,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum ClassWeights {
    Fixed([Weight; 2]),
    Rule(Rule),
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
struct Weight(#[schemars(extend("exclusiveMinimum" = 0))] f64);

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Rule {
    /// In each example, a class's weight is the other class's number of nodes, plus one. For
    /// labels, it is the inverse of the label's share in the training split.
    Balanced,
}

impl Head for NodeClassifier {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Nodes | OutputKind::NodeLabels(_))
    }

    fn reads(&self) -> Vec<String> {
        self.reads.names().to_vec()
    }

    fn reads_every_token(&self, _: &BackboneInfo) -> bool {
        false
    }

    fn build(
        &self,
        scope: &Scope,
        backbone: &BackboneInfo,
        kind: &OutputKind,
    ) -> Result<Box<dyn HeadNetwork>> {
        let scorer =
            |classes| Scorer::new(scope, self.reads.width(backbone), backbone.hidden, classes);
        if let OutputKind::NodeLabels(labels) = kind {
            require!(
                self.selection == Selection::default()
                    && !matches!(self.class_weights, Some(ClassWeights::Fixed(_))),
                "the head `node-classifier` labels every node here, so it takes no keys for selecting evidence, and `class_weights` only as \"balanced\""
            );
            let weights = self.class_weights.map(|_| vec![1.0; labels.len()].into());
            let (scorer, reads) = (scorer(labels.len() as i64)?, self.reads.clone());
            return Ok(Box::new(NodeLabeller { scorer, reads, weights }));
        }
        Ok(Box::new(Network {
            scorer: scorer(2)?,
            reads: self.reads.clone(),
            class_weights: self.class_weights,
            selection: self.selection.checked()?,
        }))
    }
}

struct Network {
    scorer: Scorer,
    selection: Selection,
    reads: Reads,
    class_weights: Option<ClassWeights>,
}

impl Network {
    /// `[candidates, 2]`: not evidence, evidence.
    fn logits(&self, context: &HeadContext) -> Result<Tensor> {
        let states = self.reads.per_node(context.encoded, context.input)?;
        let candidates = context.input.nodes.iter().positions(|span| span.is_candidate);
        Ok(self
            .scorer
            .forward(&states.index_select(0, &indices(candidates, states.device())), context.pass))
    }
}

impl HeadNetwork for Network {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let Target::Nodes(evidence) = target else {
            bail!("a node classifier cannot learn {target:?}")
        };
        let labels: Vec<bool> =
            context.input.candidates().map(|span| evidence.contains(&span.node)).collect();
        if labels.is_empty() {
            return Ok(None);
        }
        let logits = self.logits(context)?;
        let weights = self.class_weights.map(|weights| match weights {
            ClassWeights::Fixed(weights) => weights.map(|Weight(weight)| weight as f32),
            ClassWeights::Rule(Rule::Balanced) => [true, false]
                .map(|other| labels.iter().filter(|&&label| label == other).count() as f32 + 1.0),
        });
        let weights = weights.map(|weights| upload(&Tensor::from_slice(&weights), logits.device()));
        Ok(Some(logits.cross_entropy_loss(
            &indices(labels, logits.device()),
            weights,
            Reduction::Mean,
            -100,
            0.0,
        )))
    }

    fn threshold(&self) -> Option<f64> {
        self.selection.threshold()
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        let logits = self.logits(context)?;
        let log_odds = logits.select(1, 1) - logits.select(1, 0);
        self.selection.select(context, &log_odds, &logits.softmax(1, Kind::Float).select(1, 1))
    }
}

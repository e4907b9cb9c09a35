//! A node classifier's network for a label on every node.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::bail;
use itertools::Itertools;
use tch::{Kind, Reduction, Tensor};

use super::scorer::Scorer;
use super::{HeadContext, HeadNetwork};
use crate::Result;
use crate::modules::encoded::Reads;
use crate::nn::{indices, upload};
use crate::task::prediction::{Output, Target};

pub(super) struct NodeLabeller {
    pub scorer: Scorer,
    pub reads: Reads,
    /// Each label's weight in the loss, if rare labels are to count as much as common ones.
    pub weights: Option<RefCell<Vec<f32>>>,
}

impl NodeLabeller {
    /// `[nodes, labels]`
    fn logits(&self, context: &HeadContext) -> Result<Tensor> {
        let states = self.reads.per_node(context.encoded, context.input)?;
        Ok(self.scorer.forward(&states, context.pass))
    }
}

impl HeadNetwork for NodeLabeller {
    fn observe(&self, targets: &[&Target]) {
        let Some(mut weights) = self.weights.as_ref().map(RefCell::borrow_mut) else { return };
        let labelled = targets.iter().flat_map(|target| target.node_labels());
        let counts = labelled.counts_by(|&(_, label)| label);
        let even = counts.values().sum::<usize>() as f32 / counts.len() as f32;
        counts.into_iter().for_each(|(label, count)| weights[label] = even / count as f32);
    }

    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let Target::NodeLabels(gold) = target else {
            bail!("a node classifier cannot learn {target:?}")
        };
        let gold: HashMap<_, _> = gold.iter().copied().collect();
        let spans = context.input.nodes.iter().enumerate();
        let (rows, labels): (Vec<usize>, Vec<usize>) =
            spans.filter_map(|(row, span)| Some((row, *gold.get(&span.node)?))).unzip();
        if rows.is_empty() {
            return Ok(None);
        }
        let logits = self.logits(context)?;
        let [rows, labels] = [rows, labels].map(|all| indices(all, logits.device()));
        let weights = self.weights.as_ref().map(|it| Tensor::from_slice(&it.borrow()));
        let weights = weights.map(|weights| upload(&weights, logits.device()));
        let labelled = logits.index_select(0, &rows);
        // PyTorch's own mean divides by the weights, which would undo them within a document.
        let losses = labelled.cross_entropy_loss(&labels, weights, Reduction::None, -100, 0.0);
        Ok(Some(losses.mean(None)))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        let shares = Vec::<Vec<f64>>::try_from(self.logits(context)?.softmax(1, Kind::Double))?;
        let nodes = context.input.nodes.iter().map(|span| span.node);
        Ok(Output::NodeLabels(nodes.zip(shares).unique_by(|(node, _)| *node).collect()))
    }
}

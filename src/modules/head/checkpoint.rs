//! The head without weights, which reads the logits of the checkpoint's own head.

use anyhow::bail;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Reduction, Tensor};

use super::selection::Selection;
use super::{Head, HeadContext, HeadNetwork};
use crate::Result;
use crate::modules::backbone::{BackboneInfo, SCORE};
use crate::nn::{Scope, indices};
use crate::support::error::{bad_input, require};
use crate::support::wording::{quoted, suggest};
use crate::task::prediction::{Output, OutputKind, Target};

/// Selects the nodes whose odds are within a factor of e of the best node's.
const MARGIN: f64 = 1.0;

/// The checkpoint's own classification head, which needs no training. It ranks nodes as a
/// cross-encoder, or picks a label if the checkpoint has the task's labels.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct CheckpointHead {
    /// Which of the checkpoint's labels means that a node is evidence, if it has several. Of two
    /// unnamed labels, the default is "LABEL_1".
    label: Option<String>,
    #[serde(flatten)]
    selection: Selection,
}

impl Head for CheckpointHead {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Nodes | OutputKind::Class(_))
    }

    fn reads(&self) -> Vec<String> {
        vec![SCORE.to_owned()]
    }

    fn build(
        &self,
        _: &Scope,
        backbone: &BackboneInfo,
        kind: &OutputKind,
    ) -> Result<Box<dyn HeadNetwork>> {
        let (own, width) = (&backbone.labels, backbone.width(SCORE));
        require!(
            width == 1 || !own.is_empty(),
            "the head `checkpoint` needs one logit, or labels that exclude each other, but the checkpoint's `problem_type` has {width} independent outputs"
        );
        let OutputKind::Class(labels) = kind else {
            let selection = self.selection.or_margin(MARGIN).checked()?;
            return Ok(Box::new(Ranker { column: self.evidence_column(own)?, selection }));
        };
        require!(
            self.label.is_none() && self.selection == Selection::default(),
            "the head `checkpoint` gives a label here, so it takes no keys for selecting evidence"
        );
        let columns: Option<Vec<_>> = labels.iter().map(|label| column_of(label, own)).collect();
        let columns = columns.filter(|it| it.len() == own.len() && it.iter().all_unique());
        let columns = columns.ok_or_else(|| {
            bad_input!(
                "the task's labels are {}, but the checkpoint's `id2label` has {}; train a head of type `classifier` instead",
                quoted(labels),
                quoted(own)
            )
        })?;
        Ok(Box::new(Labeller { columns }))
    }
}

impl CheckpointHead {
    /// The column of `score` that stands for evidence, given the checkpoint's `labels`.
    fn evidence_column(&self, labels: &[String]) -> Result<i64> {
        match &self.label {
            Some(label) => column_of(label, labels).ok_or_else(|| {
                bad_input!("the checkpoint has no label `{label}`; {}", suggest(label, labels))
            }),
            None if labels.len() <= 1 => Ok(0),
            None if labels == ["LABEL_0", "LABEL_1"] => Ok(1),
            None => Err(bad_input!(
                "the checkpoint has the labels {}; give the head `checkpoint` the one that means evidence as its `label`",
                quoted(labels)
            )),
        }
    }
}

/// Checkpoints spell the same label in different cases, as `ENTAILMENT` and `entailment`.
fn column_of(label: &str, labels: &[String]) -> Option<i64> {
    let exact = labels.iter().position(|own| own == label);
    let column = exact.or(labels.iter().position(|own| own.to_lowercase() == label.to_lowercase()));
    column.map(|column| column as i64)
}

struct Ranker {
    column: i64,
    selection: Selection,
}

impl Ranker {
    /// The log-odds that each candidate is evidence, `[candidates]`.
    fn logits(&self, context: &HeadContext) -> Result<Tensor> {
        let scores = context.encoded.per_node(SCORE, context.input)?;
        let (width, device) = (scores.size()[1], scores.device());
        let candidates = context.input.nodes.iter().positions(|span| span.is_candidate);
        let scores = scores.index_select(0, &indices(candidates, device));
        let own = scores.select(1, self.column);
        if width == 1 {
            return Ok(own);
        }
        let others = indices((0..width).filter(|&column| column != self.column), device);
        Ok(own - scores.index_select(1, &others).logsumexp(1, false))
    }
}

impl HeadNetwork for Ranker {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let Target::Nodes(evidence) = target else { bail!("a ranker cannot learn {target:?}") };
        let logits = self.logits(context)?;
        let labels = context.input.candidates().map(|span| evidence.contains(&span.node));
        let labels = indices(labels, logits.device()).to_kind(Kind::Float);
        Ok((labels.numel() > 0).then(|| {
            logits.binary_cross_entropy_with_logits::<Tensor>(&labels, None, None, Reduction::Mean)
        }))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        let logits = self.logits(context)?.to_kind(Kind::Double);
        self.selection.select(context, &logits, &logits.sigmoid())
    }

    fn threshold(&self) -> Option<f64> {
        self.selection.threshold()
    }
}

struct Labeller {
    /// For each of the task's labels, its column in `score`.
    columns: Vec<i64>,
}

impl Labeller {
    /// The mean over the segments, `[1, labels]`.
    fn logits(&self, context: &HeadContext) -> Result<Tensor> {
        let mean = context.encoded.get(SCORE)?.mean_dim(0, true, None);
        Ok(mean.index_select(1, &indices(self.columns.iter().copied(), mean.device())))
    }
}

impl HeadNetwork for Labeller {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let &Target::Class(label) = target else { bail!("a classifier cannot learn {target:?}") };
        let logits = self.logits(context)?;
        Ok(Some(logits.cross_entropy_for_logits(&indices([label], logits.device()))))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        Ok(Output::Class(self.logits(context)?.softmax(1, Kind::Float).squeeze_dim(0).try_into()?))
    }
}

//! The head without weights, which reads the logits of the checkpoint's own head.

use anyhow::bail;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Reduction, Tensor};

use super::labeller::{Labeller, Logits};
use super::regressor::Regressor;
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
/// cross-encoder, gives a number, or picks labels if the checkpoint has the task's.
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
        matches!(
            kind,
            OutputKind::Nodes | OutputKind::Class(_) | OutputKind::Labels(_) | OutputKind::Value
        )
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
        let is_multi_label = matches!(kind, OutputKind::Labels(_));
        let own = if is_multi_label { &backbone.independent_labels } else { &backbone.labels };
        let width = backbone.width(SCORE);
        require!(
            !is_multi_label || !own.is_empty(),
            "the head `checkpoint` gives several labels only if the checkpoint's `problem_type` is `multi_label_classification`; train a head of type `classifier` instead"
        );
        require!(
            width == 1 || !own.is_empty(),
            "the head `checkpoint` needs one logit, or labels that exclude each other, but the checkpoint's `problem_type` has {width} independent outputs"
        );
        if *kind == OutputKind::Nodes {
            let selection = self.selection.or_margin(MARGIN).checked()?;
            return Ok(Box::new(Ranker { column: self.evidence_column(own)?, selection }));
        }
        require!(
            self.label.is_none() && self.selection == Selection::default(),
            "the head `checkpoint` gives {} here, so it takes no keys for selecting evidence",
            kind.describe()
        );
        let Some(labels) = kind.labels() else {
            require!(
                width == 1,
                "the head `checkpoint` needs one logit for a number, but the checkpoint has {width}"
            );
            let moments = Tensor::from_slice(&[0.0, 1.0]);
            return Ok(Box::new(Regressor { logits: mean_of(vec![0]), moments }));
        };
        let columns: Option<Vec<_>> = labels.iter().map(|label| column_of(label, own)).collect();
        let columns = columns.filter(|it| it.len() == own.len() && it.iter().all_unique());
        let columns = columns.ok_or_else(|| {
            bad_input!(
                "the task's labels are {}, but the checkpoint's `id2label` has {}; train a head of type `classifier` instead",
                quoted(labels),
                quoted(own)
            )
        })?;
        Ok(Box::new(Labeller { logits: mean_of(columns), is_multi_label }))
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

/// These `columns` of `score`, as their mean over the segments.
fn mean_of(columns: Vec<i64>) -> Logits {
    Box::new(move |context| {
        let mean = context.encoded.get(SCORE)?.mean_dim(0, true, None);
        Ok(mean.index_select(1, &indices(columns.iter().copied(), mean.device())))
    })
}

//! Fitting, on dev, the probability above which a node is evidence.

use itertools::Itertools;

use super::context::TaskContext;
use crate::Result;
use crate::data::dataset::{EVIDENCE, Example, Split};
use crate::data::input::Inputs;
use crate::model::Model;
use crate::modules::head::Selection;
use crate::support::progress::{Progress, note};
use crate::support::{interrupt, ranks};
use crate::task::prediction::Output;

const METRIC: &str = "evidence_f1";
const USUAL: f64 = 0.5;
/// The most nodes of an example that count in the fit.
const NODES: usize = 100;
/// Each threshold that is tried selects this many times as many nodes as the one before.
const GROWTH: f64 = 1.1;

/// The threshold with the best evidence F1 on dev, or `None` if dev has no gold evidence.
pub(super) fn fit(
    context: &TaskContext,
    model: &Model,
    selection: Selection,
    inputs: &Inputs,
) -> Result<Option<f64>> {
    let examples = context.examples(Split::Dev);
    let total = examples.len();
    let (progress, mut done) = (Progress::counting("fit threshold", 0, total), 0);
    let rank = |index: usize| {
        interrupt::check()?;
        let document = &examples[index].document;
        let nodes = model.likeliest_nodes(document, &inputs.get(index), NODES)?;
        done = total.min(done + ranks::count());
        progress.update(done as u64, "");
        Ok(nodes.into_iter().map(|(node, score)| (document.position(node), score)).collect_vec())
    };
    // For each example, the position in reading order and the score of its likeliest nodes.
    let ranked = ranks::map(0..total, |index| inputs.tokens(index), rank)?;
    let score = |threshold: f64| -> Result<_> {
        let record = |(example, nodes): (&Example, &Vec<(usize, f64)>)| {
            let count = selection.count_at(threshold, nodes.iter().map(|it| it.1));
            let node = |&(position, score): &(usize, f64)| {
                (example.document.reading_order()[position], score)
            };
            let selected = Output::Nodes(nodes.iter().take(count).map(node).collect());
            context.task.record(example, &[(EVIDENCE.to_owned(), selected)].into())
        };
        let records = examples.iter().zip(&ranked).map(record).collect_vec();
        Ok(context.task.score(examples, &records)?.get(METRIC).copied())
    };
    let Some(usual) = score(USUAL)? else { return Ok(None) };
    let mut best = (USUAL, usual);
    for threshold in candidates(ranked.iter().flatten().map(|it| it.1)) {
        best = score(threshold)?.filter(|&f1| f1 > best.1).map_or(best, |f1| (threshold, f1));
    }
    let (threshold, f1) = best;
    note(format!(
        "train: the evidence threshold is {threshold:.4}, for a dev {METRIC} of {f1:.4}; {USUAL} gives {usual:.4}"
    ));
    Ok(Some(threshold))
}

/// Thresholds midway between neighbouring `scores`, the nearest to the usual one first.
fn candidates(scores: impl Iterator<Item = f64>) -> Vec<f64> {
    let falling = scores.chain([0.0]).sorted_by(|a, b| b.total_cmp(a)).dedup().collect_vec();
    let ranks = std::iter::successors(Some(1_usize), |&rank| {
        Some(((rank as f64 * GROWTH) as usize).max(rank + 1))
    });
    let between = ranks.map_while(|rank| Some((falling.get(rank)? + falling[rank - 1]) / 2.0));
    between.sorted_by(|a, b| (a - USUAL).abs().total_cmp(&(b - USUAL).abs())).collect()
}

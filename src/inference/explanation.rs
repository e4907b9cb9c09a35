//! Explaining a prediction by what it becomes without each of the likeliest nodes.

use std::sync::Arc;

use itertools::Itertools;

use super::Predictor;
use crate::Result;
use crate::data::dataset::Example;
use crate::document::NodeId;
use crate::support::bm25::{B, Bm25Index, K1};
use crate::support::wording::count;
use crate::task::metrics::text::Words;
use crate::task::{Evidence, Influence, Record};

/// How many nodes are tried for a model that ranks them.
const RANKED_NODES: usize = 5;
/// The same for one that does not, whose likeliest nodes are a guess.
const GUESSED_NODES: usize = 20;

impl Predictor {
    /// The influence on `record`, the prediction for `example`, of each of `nodes` nodes, greatest
    /// first. Each costs one more prediction.
    pub(crate) fn explain(
        &self,
        example: &Example,
        record: &Record,
        nodes: Option<usize>,
    ) -> Result<Vec<Influence>> {
        let (document, mut influences) = (&example.document, Vec::new());
        for id in self.likeliest(example, record, nodes)? {
            let variant = Arc::new(document.without_text_of(id));
            let (changed, _) =
                self.predict_example(&Example { document: variant, ..example.clone() })?;
            let Evidence { node, heading_path, text, .. } = Evidence::new(document, id, 0.0);
            let (shift, without) = shift(record, &changed, &node);
            influences.push(Influence { node, heading_path, text, shift, without });
        }
        influences.sort_by(|one, other| other.shift.total_cmp(&one.shift));
        Ok(influences)
    }

    /// The model's best evidence. Without such a head, the nodes that share most words with the
    /// question and the prediction, and then the first ones.
    fn likeliest(
        &self,
        example: &Example,
        record: &Record,
        nodes: Option<usize>,
    ) -> Result<Vec<NodeId>> {
        let document = &example.document;
        if record.evidence.is_some() {
            let ranking = self.clone().with_top_evidence(nodes.unwrap_or(RANKED_NODES));
            let (ranked, by_id) = (ranking.predict_example(example)?.0, document.nodes_by_id());
            let evidence = ranked.evidence.iter().flatten();
            return Ok(evidence.filter_map(|it| by_id.get(it.node.as_str()).copied()).collect());
        }
        let (all, most) = (self.readable_nodes(document), nodes.unwrap_or(GUESSED_NODES));
        let texts = all.iter().map(|&id| document.node(id).text()).collect_vec();
        let query = example.question.iter().cloned().chain(record.in_words()).join(" ");
        let hits = Bm25Index::new(&texts, K1, B).search(&query, most);
        Ok(hits
            .iter()
            .map(|hit| hit.text)
            .chain(0..all.len())
            .unique()
            .take(most)
            .map(|it| all[it])
            .collect())
    }
}

/// How far `changed`, which lacks the text of `node`, lies from `whole`, and what it says.
fn shift(whole: &Record, changed: &Record, node: &str) -> (f64, String) {
    let says = changed.in_words().unwrap_or_default();
    if let (Some(before), Some(after)) = (&whole.probabilities, &changed.probabilities) {
        let gaps = before.values().zip(after.values()).map(|(one, other)| (one - other).abs());
        return (gaps.fold(0.0, f64::max), says);
    }
    if let (Some(before), Some(after)) = (whole.value, changed.value) {
        return ((before - after).abs(), says);
    }
    if let (Some(before), Some(after)) = (&whole.node_labels, &changed.node_labels) {
        let others = before.iter().filter(|(id, _)| *id != node);
        let moved = others.filter(|(id, label)| after.get(*id) != Some(label)).count();
        let share = moved as f64 / before.len().saturating_sub(1).max(1) as f64;
        return (share, format!("another label for {}", count(moved, "other node")));
    }
    if whole.answers.is_some() || whole.summary.is_some() {
        let before = whole.in_words().unwrap_or_default();
        let score = |it: &Record| it.answers.iter().flatten().find_map(|answer| answer.score);
        let doubt =
            score(whole).zip(score(changed)).map_or(0.0, |(one, other)| (one - other).abs());
        return (
            if before == says { doubt } else { 1.0 - Words::of(&says).f1(&Words::of(&before)) },
            says,
        );
    }
    let best = |it: &Record| it.evidence.iter().flatten().next().map_or(0.0, |best| best.score);
    ((best(whole) - best(changed)).abs(), says)
}

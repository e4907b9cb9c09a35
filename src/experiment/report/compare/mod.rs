//! Two configurations on the same examples: their scores by slice, and where only one is right.

mod side;
mod text;

use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

use super::slices::{self, By, Score};
use super::statistics::{self, FEWEST_DOCUMENTS};
use crate::data::dataset::{Example, Split};
use crate::support::error::{bad_input, require};
use crate::support::wording::suggest;
use crate::task::metrics::{correlation, rouge};
use crate::task::{MAE, Metrics, Record};
use crate::{Registry, Result};
use side::Side;

/// The first of these that both sides have decides whether an example is right.
const DECIDING: [&str; 7] =
    ["accuracy", "micro_f1", "classification_f1", "answer_f1", "rougeL", MAE, "evidence_f1"];

#[derive(clap::Args)]
pub(crate) struct CompareOptions {
    /// A run's folder, a folder with the seeds of one recipe, or a file from `evaluate --predictions`
    a: PathBuf,
    /// The same for the other side, on the same examples
    b: PathBuf,
    /// What divides the examples: length, evidence-depth, evidence-position or meta.KEY
    #[arg(long, default_value = "length")]
    by: By,
    /// The metric that decides whether an example is right [default: the task's main one]
    #[arg(long)]
    metric: Option<String>,
    /// The task, if the folders hold several
    #[arg(long)]
    task: Option<String>,
    /// The split to compare on [default: test, or else dev]
    #[arg(long, value_enum, ignore_case = true)]
    split: Option<Split>,
}

/// As `compare --json` prints it.
#[derive(Serialize)]
pub(crate) struct Comparison {
    format: u32,
    names: [String; 2],
    split: Option<Split>,
    by: String,
    overall: Slice,
    slices: Vec<Slice>,
    /// When an example counts as right.
    right: Rule,
    /// The ids of the examples that only this side gets right, the clearest first.
    only_a: Vec<String>,
    only_b: Vec<String>,
    /// The indices of the same examples.
    #[serde(skip)]
    only: [Vec<usize>; 2],
    #[serde(skip)]
    sides: [Side; 2],
}

#[derive(Serialize)]
struct Slice {
    name: String,
    examples: usize,
    /// Means over the seeds.
    a: Metrics,
    b: Metrics,
    /// Absent for a metric with too few documents.
    intervals: IndexMap<String, Intervals>,
}

/// 95% intervals, each `None` where nothing varies.
#[derive(Serialize)]
struct Intervals {
    a: Option<[f64; 2]>,
    b: Option<[f64; 2]>,
    /// Of B less A.
    difference: Option<[f64; 2]>,
}

#[derive(Serialize)]
struct Rule {
    metric: String,
    /// The least score that is right, or for an error the greatest.
    bound: f64,
}

/// An example that only one side gets right.
pub(crate) struct Case {
    pub index: usize,
    pub heading: String,
    /// The gold, and the prediction of each side's first seed.
    pub records: [Record; 3],
}

impl CompareOptions {
    pub fn compare(&self, registry: &Registry) -> Result<Comparison> {
        let (sides, split) =
            side::read([&self.a, &self.b], self.task.as_deref(), self.split, registry)?;
        let [a, b] = sides.each_ref().map(|side| &side.seeds[0][..]);
        let (mut metrics, of_b) = (slices::metrics_of(a), slices::metrics_of(b));
        metrics.retain(|metric| of_b.contains(metric));
        let right = Rule::new(self.deciding(&metrics)?, &sides);
        let only = right.only_one_passes(&sides);
        let [only_a, only_b] =
            only.each_ref().map(|all| all.iter().map(|&it| a[it].id.clone()).collect());
        let slice =
            |(name, members): (String, Vec<usize>)| Slice::new(name, &members, &sides, &metrics);
        let slices =
            self.by.slices(a)?.into_iter().collect_vec().into_par_iter().map(slice).collect();
        let overall = slice(("all".to_owned(), (0..a.len()).collect()));
        let (names, by) = (sides.each_ref().map(|side| side.name.clone()), self.by.to_string());
        Ok(Comparison {
            format: 1,
            names,
            split,
            by,
            overall,
            slices,
            right,
            only_a,
            only_b,
            only,
            sides,
        })
    }

    fn deciding<'a>(&'a self, shared: &[&'a str]) -> Result<&'a str> {
        let of_examples =
            shared.iter().copied().filter(|it| !correlation::NAMES.contains(it)).collect_vec();
        if let Some(name) = self.metric.as_deref() {
            require!(
                of_examples.contains(&name),
                "not both sides score each example by `{name}`; {}",
                suggest(name, &of_examples)
            );
            return Ok(name);
        }
        let usual = DECIDING.into_iter().find(|name| shared.contains(name));
        usual
            .or(of_examples.first().copied())
            .ok_or_else(|| bad_input!("the two runs share no metric"))
    }
}

impl Slice {
    fn new(name: String, members: &[usize], sides: &[Side; 2], metrics: &[&str]) -> Self {
        let (a, b, intervals) = Default::default();
        let mut slice = Self { name, examples: members.len(), a, b, intervals };
        for &metric in metrics {
            let scores = sides.each_ref().map(|side| {
                side.seeds
                    .iter()
                    .map(|it| slices::score(it, members, metric))
                    .collect::<Option<Vec<_>>>()
            });
            let [Some(a), Some(b)] = scores else { continue };
            let mean =
                |all: &[Score]| all.iter().map(|it| it.value).sum::<f64>() / all.len() as f64;
            slice.a.insert(metric.to_owned(), mean(&a));
            slice.b.insert(metric.to_owned(), mean(&b));
            let [a, b] = [a, b].map(|all| all.into_iter().map(|it| it.pseudo_values).collect_vec());
            let documents = a[0].len();
            if documents >= FEWEST_DOCUMENTS && a.iter().chain(&b).all(|it| it.len() == documents) {
                let zero = vec![vec![0.0; documents]];
                let [a, b, difference] = [(&a, &zero), (&b, &zero), (&b, &a)]
                    .map(|(left, right)| Some(statistics::paired_test(left, right)?.interval()));
                slice.intervals.insert(metric.to_owned(), Intervals { a, b, difference });
            }
        }
        slice
    }
}

impl Rule {
    /// Half of an F1 is enough, but every label must be right. ROUGE and errors have no natural
    /// bound, so theirs is the mean of both sides.
    fn new(metric: &str, sides: &[Side; 2]) -> Self {
        let first = &sides[0].seeds[0][0];
        let has_many_labels = first.labels.is_some() || first.node_labels.is_some();
        let bound = if metric == MAE || rouge::NAMES.contains(&metric) {
            let all = sides.iter().flat_map(|side| example_scores(side, metric)).flatten();
            statistics::mean(&all.collect_vec())
        } else if has_many_labels && metric != "evidence_f1" {
            1.0
        } else {
            0.5
        };
        Self { metric: metric.to_owned(), bound }
    }

    /// For each side, the examples that only it gets right, the widest gap first.
    fn only_one_passes(&self, sides: &[Side; 2]) -> [Vec<usize>; 2] {
        let sign = if self.metric == MAE { -1.0 } else { 1.0 };
        let passes = |score: f64| sign * (score - self.bound) >= -1e-9;
        let scores = sides.each_ref().map(|side| example_scores(side, &self.metric));
        [0, 1].map(|side| {
            let pairs = scores[side].iter().zip(&scores[1 - side]).enumerate();
            let gaps = pairs.filter_map(|(index, (&own, &other))| {
                (passes(own?) && !passes(other?)).then_some((index, (own? - other?).abs()))
            });
            gaps.sorted_by(|one, other| other.1.total_cmp(&one.1)).map(|(index, _)| index).collect()
        })
    }
}

/// Each example's mean score over the seeds, if it has one.
fn example_scores(side: &Side, metric: &str) -> Vec<Option<f64>> {
    let mean = |index: usize| {
        let scores = side.seeds.iter().map(|it| it[index].grade.scores.as_ref()?.get(metric));
        Some(scores.sum::<Option<f64>>()? / side.seeds.len() as f64)
    };
    (0..side.seeds[0].len()).map(mean).collect()
}

impl Comparison {
    /// The example of each record, read again from the data of either run.
    pub fn examples(&self, registry: &Registry) -> Result<Vec<Example>> {
        let mut read = self.sides.iter().filter_map(|side| side.examples(self.split?, registry));
        read.next().ok_or_else(|| {
            bad_input!("a page needs the documents, so name a run's folder as A or B")
        })?
    }

    /// The first `most` examples that only A gets right, and then those of B. With `examples`, the
    /// gold evidence has its text.
    pub fn cases(&self, most: usize, examples: Option<&[Example]>) -> Vec<Case> {
        let case = |winner: &str, index: usize| {
            let [a, b] = self.sides.each_ref().map(|side| side.seeds[0][index].clone());
            let heading = format!("Only {winner}: {}", a.question.as_ref().unwrap_or(&a.id));
            let gold = a.gold_record(examples.map(|all| &*all[index].document));
            Case { index, heading, records: [gold, a, b] }
        };
        let sides = ["A", "B"].into_iter().zip(&self.only);
        sides.flat_map(|(name, all)| all.iter().take(most).map(move |&it| case(name, it))).collect()
    }
}

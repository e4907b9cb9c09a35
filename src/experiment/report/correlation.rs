//! Figure 7's numbers: how probe accuracy goes with task scores, over a model's configurations.

use itertools::Itertools;

use super::group::{self, Group, Series};
use super::statistics::{self, Correlation};
use super::{mismatch, paper};
use crate::data::dataset::Split;

/// Two configurations would always give r = ±1.
const FEWEST_CONFIGURATIONS: usize = 3;

/// The correlations of one model in one series.
pub(super) struct Correlations<'a> {
    pub series: Series<'a>,
    pub model: &'a str,
    pub cells: Vec<Cell<'a>>,
    pub mismatches: Vec<String>,
}

pub(super) struct Cell<'a> {
    pub task: &'a str,
    pub split: Split,
    pub metric: &'a str,
    pub probe: &'a str,
    /// As in the paper: a point for each seed, which repeats its configuration's accuracy.
    pub of_runs: Option<Correlation>,
    /// A point for each configuration.
    pub of_means: Option<Correlation>,
}

pub(super) fn with_probes(groups: &[Group]) -> Vec<Correlations<'_>> {
    let (probed, scored): (Vec<_>, Vec<_>) =
        group::without_rejected(groups).partition(|group| group.task() == paper::PROBING);
    let mut all = Vec::new();
    for ((series, model), scored) in group::by(scored, |group| (group.series(), group.model())) {
        let mut own = Correlations { series, model, cells: Vec::new(), mismatches: Vec::new() };
        for scored in group::by(scored, Group::task).into_values() {
            let with_its_probes = |group: &'_ Group| {
                // A grid may vary the task's settings and leave the probes alone.
                let (own, probed) = (group.recipe(), probed.iter().copied());
                group.nearest(
                    probed
                        .filter(|it| it.recipe().stem() == own.stem() && own.refines(it.recipe())),
                )
            };
            let pairs = scored.into_iter().filter_map(|it| Some((it, with_its_probes(it)?)));
            own.add(&pairs.collect_vec());
        }
        all.push(own);
    }
    all.retain(|own| !own.cells.is_empty());
    all
}

impl<'a> Correlations<'a> {
    /// Adds the cells of one task. `pairs` has each configuration's group on that task and on
    /// probing.
    fn add(&mut self, pairs: &[(&'a Group, &'a Group)]) {
        let (scored, probed): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let [split, probed_split] =
            [&scored, &probed].map(|it| group::shown_split(it, Split::Test));
        let probes = group::metrics(&probed, probed_split);
        for (metric, probe) in group::metrics(&scored, split).into_iter().cartesian_product(probes)
        {
            let (mut runs, mut means) = (Vec::new(), Vec::new());
            for (scored, probed) in pairs {
                let (scores, accuracies) =
                    (scored.scores(split, metric), probed.scores(probed_split, probe));
                if !scores.is_empty() && !accuracies.is_empty() {
                    let accuracy = statistics::mean(&accuracies);
                    runs.extend(scores.iter().map(|&score| (accuracy, score)));
                    means.push((accuracy, statistics::mean(&scores)));
                }
            }
            if means.len() >= FEWEST_CONFIGURATIONS {
                let [of_runs, of_means] = [runs, means].map(|points| statistics::pearson(&points));
                let task = scored[0].task();
                self.cells.push(Cell { task, split, metric, probe, of_runs, of_means });
            }
        }
        let is_mixed = |(scored, probed): &(&Group, &Group)| {
            scored.first().csv_file.is_some() != probed.first().csv_file.is_some()
        };
        let mixed = pairs.iter().any(is_mixed).then(|| {
            "Scores from a CSV file are joined with scores from runs by name alone.".to_owned()
        });
        let mismatches = [mismatch::among(&scored, split), mismatch::among(&probed, probed_split)];
        self.mismatches =
            self.mismatches.drain(..).chain(mismatches.concat()).chain(mixed).unique().collect();
    }
}

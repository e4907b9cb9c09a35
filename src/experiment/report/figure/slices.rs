//! Each task's scores on the slices that `compare` has, for all configurations.

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::RenderedFigure;
use super::bars::{Bar, Bars};
use super::canvas::COLOURS;
use crate::Result;
use crate::data::dataset::Split;
use crate::experiment::report::group::{self, Group};
use crate::experiment::report::slices::{self, By, Slices};
use crate::experiment::report::{mismatch, paper, statistics};
use crate::experiment::run::RunFolder;
use crate::support::files;
use crate::task::{MAE, Record};

/// More would not fit side by side, so only the largest are drawn.
const MOST_SLICES: usize = 8;
const CAPTION: &str = "Scores × 100, with the standard deviation over seeds. In brackets is each slice's number of examples; the command compare gives intervals.";

/// By metric and slice, the score of each seed.
type Scores = IndexMap<(String, String), Vec<f64>>;

/// Without `by`, slices by length, and no warning for the runs that have none.
pub(in crate::experiment::report) fn slices(
    groups: &[Group],
    by: Option<&By>,
    warnings: &mut Vec<String>,
) -> Result<Vec<RenderedFigure>> {
    let (slicing, mut figures) = (by.cloned().unwrap_or_default(), Vec::new());
    let of_runs = group::without_rejected(groups).filter(|it| it.first().csv_file.is_none());
    for (task, groups) in group::by(of_runs, Group::task) {
        let split = group::shown_split(&groups, Split::Test);
        let Some(usual) = mismatch::most_usual(&groups, split) else { continue };
        let scored: Vec<_> = groups.par_iter().map(|it| scores_of(it, split, &slicing)).collect();
        let mut shown = Vec::new();
        for (&group, scores) in groups.iter().zip(scored) {
            let reason = match scores {
                Ok(scores) if mismatch::can_rank(group, usual, split) => {
                    shown.push((group, scores));
                    continue;
                }
                Ok(_) => format!("its examples or scoring differ from those of {}", usual.label()),
                Err(error) => format!("{error:#}"),
            };
            let warning = format!("No slices of {} on {task}: {reason}.", group.label());
            warnings.extend(by.map(|_| warning));
        }
        for shown in shown.chunks(COLOURS.len()) {
            let notes = mismatch::among(&shown.iter().map(|it| it.0).collect_vec(), split);
            // An error has another scale than the other metrics.
            for is_error in [false, true] {
                let Some(bars) = bars(shown, is_error) else { continue };
                figures.push(RenderedFigure {
                    id: format!("slices-{task}-{slicing}"),
                    title: format!("{}, {split} split, by {slicing}", paper::display_name(task)),
                    caption: if is_error {
                        CAPTION.replace("Scores × 100", "Errors")
                    } else {
                        CAPTION.to_owned()
                    },
                    svg: bars.draw(!notes.is_empty())?,
                    notes: notes.clone(),
                });
            }
        }
    }
    Ok(figures)
}

fn scores_of(group: &Group, split: Split, by: &By) -> Result<Scores> {
    let mut scores = Scores::new();
    for run in &group.runs {
        let path = RunFolder::new(run.path.clone()).predictions(split);
        let records = files::read_json_lines(&path, Ok::<Record, _>)?;
        let metrics = slices::metrics_of(&records);
        anyhow::ensure!(!metrics.is_empty(), "its predictions carry no scores");
        let all = largest(by.slices(&records)?);
        for (metric, (name, members)) in metrics.into_iter().cartesian_product(&all) {
            let key = (metric.to_owned(), format!("{name} ({})", members.len()));
            let score = slices::score(&records, members, metric);
            score.into_iter().for_each(|it| scores.entry(key.clone()).or_default().push(it.value));
        }
    }
    Ok(scores)
}

fn largest(mut slices: Slices) -> Slices {
    let kept =
        (0..slices.len()).k_largest_by_key(MOST_SLICES, |&it| slices[it].len()).collect_vec();
    let mut indices = 0..;
    slices.retain(|_, _| indices.next().is_some_and(|index| kept.contains(&index)));
    slices
}

/// `None` without a metric of this kind, or with only one slice.
fn bars(shown: &[(&Group, Scores)], is_error: bool) -> Option<Bars> {
    let names = shown.iter().flat_map(|(_, scores)| scores.keys()).map(|(_, slice)| slice);
    let categories = names.unique().cloned().collect_vec();
    let (mut panels, scale) = (IndexMap::<_, Vec<_>>::new(), if is_error { 1.0 } else { 100.0 });
    for (series_index, (_, scores)) in shown.iter().enumerate() {
        for ((metric, slice), seeds) in scores.iter().filter(|it| (it.0.0 == MAE) == is_error) {
            panels.entry(paper::display_name(metric).to_owned()).or_default().push(Bar {
                category: categories.iter().position(|name| name == slice)?,
                series_index,
                value: scale * statistics::mean(seeds),
                std_dev: statistics::std_dev(seeds).map(|it| scale * it),
            });
        }
    }
    (!panels.is_empty() && categories.len() > 1).then(|| Bars {
        categories,
        legend: shown.iter().map(|(group, _)| group.label()).collect(),
        axis: if is_error { "Error" } else { "Score" },
        top: None,
        panels: panels.into_iter().collect(),
    })
}

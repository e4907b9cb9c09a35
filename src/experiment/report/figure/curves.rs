//! Training curves: a figure for each task and model.

use indexmap::IndexMap;
use itertools::Itertools;

use super::canvas::COLOURS;
use super::{RenderedFigure, lines};
use crate::Result;
use crate::data::dataset::Split;
use crate::experiment::report::group::{self, Group};
use crate::experiment::report::run::Curve;
use crate::experiment::report::{mismatch, paper};

const CAPTION: &str = "A line for each seed. Dev scores are × 100. A curve of more than 100 steps shows the means of equal stretches.";

pub(in crate::experiment::report) fn curves(groups: &[Group]) -> Result<Vec<RenderedFigure>> {
    let trained = groups.iter().filter(|group| curves_of(group).next().is_some());
    let mut figures = Vec::new();
    let figure_of = |it| (Group::task(it), it.model(), it.series(), it.recipe().is_control());
    for ((task, model, series, are_controls), groups) in group::by(trained, figure_of) {
        for groups in groups.chunks(COLOURS.len()) {
            let mut panels: IndexMap<_, Vec<(usize, &Curve)>> = IndexMap::new();
            for (series_index, group) in groups.iter().enumerate() {
                for curve in curves_of(group) {
                    let panel = panels.entry(&curve.title).or_default();
                    // Seeds share their pre-training.
                    if !panel
                        .iter()
                        .any(|(own, other)| *own == series_index && other.points == curve.points)
                    {
                        panel.push((series_index, curve));
                    }
                }
            }
            let legend = groups.iter().map(|group| group.short_label()).collect_vec();
            let notes = mismatch::among(groups, Split::Dev);
            let subject = [task, model, if are_controls { "controls" } else { "" }];
            let words =
                subject.map(paper::display_name).into_iter().filter(|it| !it.is_empty()).join(", ");
            figures.push(RenderedFigure {
                id: format!("curves-{}", subject.join("-")),
                title: format!("{words} ({})", series.title()),
                caption: CAPTION.to_owned(),
                svg: lines::draw(&legend, &panels.into_values().collect_vec(), !notes.is_empty())?,
                notes,
            });
        }
    }
    Ok(figures)
}

fn curves_of(group: &Group) -> impl Iterator<Item = &Curve> {
    group.runs.iter().flat_map(|run| &run.details.curves)
}

//! A table for each grid: every point on dev, and the chosen one on test.

use itertools::Itertools;

use super::scores::Entry;
use super::{Column, Table};
use crate::data::dataset::Split;
use crate::experiment::report::comparison::TestFamily;
use crate::experiment::report::grid::Grid;
use crate::experiment::report::group::{self, Group};
use crate::experiment::report::paper;

pub(in crate::experiment::report) fn grids(
    grids: &[Grid],
    groups: &[Group],
    tests: &[TestFamily],
) -> Vec<Table> {
    let grids = grids.iter().filter(|grid| grid.points.len() > 1);
    grids.filter_map(|grid| table(grid, groups, tests)).collect()
}

fn table(grid: &Grid, groups: &[Group], tests: &[TestFamily]) -> Option<Table> {
    let chosen = &groups[grid.chosen?];
    let points = grid.points.iter().map(|&point| &groups[point]).collect_vec();
    let scores = [Split::Dev, Split::Test].into_iter().flat_map(|split| {
        group::metrics(&points, split).into_iter().map(move |metric| (split, metric))
    });
    let scores = scores.collect_vec();
    let columns = scores
        .iter()
        .map(|(split, metric)| Column::numbers(&split.to_string(), paper::display_name(metric)));
    let rows = points.iter().map(|point| {
        let entries =
            scores.iter().map(|&(split, metric)| Entry::overall(point, split, metric, tests));
        (vec![point.label()], entries.collect())
    });
    let (task, recipe) = (chosen.task(), chosen.recipe().without_overrides());
    Table::new(
        format!("grid-{task}-{recipe}"),
        format!("{}: the grid over {recipe}", paper::display_name(task)),
        format!("Chosen on dev: {}.", chosen.label()),
        itertools::chain([Column::text("Recipe")], columns).collect(),
    )
    .with_scores(vec![rows.collect()])
}

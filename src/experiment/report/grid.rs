//! Chooses among the points of a sweep's grid on dev, so that only one point's test score is seen.

use itertools::Itertools;

use super::group::{Group, Selection};
use super::mismatch;
use super::statistics;
use crate::Registry;
use crate::data::dataset::Split;
use crate::task::{self, Metrics};

/// One recipe's points on one task, all scored alike and on the same data.
pub(super) struct Grid {
    /// The points, as indices of groups.
    pub points: Vec<usize>,
    /// The point that is best on dev, unless none has dev scores.
    pub chosen: Option<usize>,
}

/// Finds the grids, and marks their points as chosen or rejected. A point that is `named` in full
/// as a baseline was not picked for its scores, and so keeps those on test.
pub(super) fn choose(
    groups: &mut [Group],
    named: &[String],
    registry: &Registry,
    warnings: &mut Vec<String>,
) -> Vec<Grid> {
    let grids = find(groups, registry);
    for Grid { points, chosen } in grids.iter().filter(|grid| grid.points.len() > 1) {
        let Some(chosen) = *chosen else {
            let group = &groups[points[0]];
            warnings.push(format!(
                "On {}, no point of the grid over {} is chosen, because there are no dev scores; add a dev split.",
                group.task(), group.recipe().without_overrides()
            ));
            continue;
        };
        for &point in points {
            let group = &mut groups[point];
            if !group.is_among(named) {
                group.selection =
                    if point == chosen { Selection::Chosen } else { Selection::Rejected };
            }
        }
    }
    grids
}

fn find(groups: &[Group], registry: &Registry) -> Vec<Grid> {
    let mut all: Vec<Vec<usize>> = Vec::new();
    for point in groups.iter().positions(|group| group.recipe().is_grid_point()) {
        let belongs =
            |points: &&mut Vec<usize>| are_alternatives(&groups[points[0]], &groups[point]);
        match all.iter_mut().find(belongs) {
            Some(points) => points.push(point),
            None => all.push(vec![point]),
        }
    }
    let grid = |points: Vec<usize>| {
        let dev_scores =
            points.iter().filter_map(|&it| Some((it, dev_score(&groups[it], registry)?)));
        // A tie goes to the first point.
        let chosen =
            dev_scores.min_by(|left, right| right.1.total_cmp(&left.1)).map(|(point, _)| point);
        Grid { points, chosen }
    };
    all.into_iter().map(grid).collect()
}

/// Whether two groups are settings of one recipe, of which a user would keep the better.
pub(super) fn are_alternatives(one: &Group, other: &Group) -> bool {
    (one.task(), one.series(), one.recipe().stem())
        == (other.task(), other.series(), other.recipe().stem())
        && one.is_shuffled() == other.is_shuffled()
        && [Split::Dev, Split::Test].into_iter().all(|split| mismatch::can_rank(one, other, split))
}

/// The mean over seeds of the dev score that also picks a run's checkpoint.
fn dev_score(group: &Group, registry: &Registry) -> Option<f64> {
    group.shown(Split::Dev).next()?;
    let task = match group.first().settings.as_ref().and_then(|settings| settings.task.as_ref()) {
        Some(choice) => registry.tasks.build(choice),
        None => registry.tasks.build_default(group.task()),
    };
    let dev = group.shown(Split::Dev);
    // A CSV file may name an unknown task, whose metrics are then summed, as `Task` does by
    // default.
    let best_by = group.first().settings.as_ref().and_then(|settings| settings.best_by());
    let merit = |dev: &Metrics| match &task {
        Ok(task) => task::merit(&**task, best_by, dev).ok(),
        Err(_) => Some(dev.values().sum()),
    };
    Some(statistics::mean(&dev.map(merit).collect::<Option<Vec<_>>>()?))
}

//! Tables of mean scores, with ranks and flags, and the one that lists every configuration.

use itertools::Itertools;

use super::{Cell, Column, Rank, Table, number};
use crate::data::dataset::Split;
use crate::experiment::report::comparison::{self, TestFamily};
use crate::experiment::report::group::{self, Group};
use crate::experiment::report::mismatch::{self, Mismatch};
use crate::experiment::report::{grid, paper, statistics};
use crate::support::wording::count;
use crate::task::MAE;

/// What one cell is computed from.
pub(super) struct Entry<'a> {
    group: &'a Group,
    split: Split,
    /// The score of each seed; never empty.
    values: Vec<f64>,
    /// Whether the values are errors, of which the lowest is best.
    is_error: bool,
    /// The name of the group's baseline, if the difference from it is significant.
    significant_against: Option<String>,
}

/// A row's text cells, and its scores.
pub(super) type Scores<'a> = (Vec<String>, Vec<Option<Entry<'a>>>);

impl<'a> Entry<'a> {
    pub fn overall(
        group: &'a Group,
        split: Split,
        metric: &str,
        tests: &[TestFamily],
    ) -> Option<Self> {
        let significant_against = comparison::significant_against(tests, group, split, metric);
        Some(Self {
            significant_against,
            is_error: metric == MAE,
            ..Self::new(group, split, group.scores(split, metric))?
        })
    }

    pub fn new(group: &'a Group, split: Split, values: Vec<f64>) -> Option<Self> {
        (!values.is_empty()).then_some(Self {
            group,
            split,
            values,
            is_error: false,
            significant_against: None,
        })
    }
}

/// A table for each task and split, whatever the recipes.
pub(in crate::experiment::report) fn all_scores(
    groups: &[Group],
    tests: &[TestFamily],
) -> Vec<Table> {
    let mut tables = Vec::new();
    for (task, groups) in group::by(groups, Group::task) {
        for split in [Split::Test, Split::Dev] {
            let metrics = group::metrics(&groups, split);
            let columns =
                metrics.iter().map(|metric| Column::numbers("", paper::display_name(metric)));
            let table = Table::new(
                format!("scores-{task}-{split}"),
                format!("{}, {split} split", paper::display_name(task)),
                "",
                [Column::text("Recipe")].into_iter().chain(columns).collect(),
            );
            let rows = groups.iter().map(|group| {
                let entry = |metric: &&str| Entry::overall(group, split, metric, tests);
                (vec![group.label()], metrics.iter().map(entry).collect())
            });
            tables.extend(table.with_scores(vec![rows.collect()]));
        }
    }
    tables
}

impl Table {
    /// Ranks each column within each block. Leaves out rows without scores, and is `None` if all
    /// are.
    pub(super) fn with_scores(mut self, mut blocks: Vec<Vec<Scores>>) -> Option<Self> {
        for block in &mut blocks {
            block.retain(|(_, entries)| entries.iter().any(Option::is_some));
        }
        blocks.retain(|block| !block.is_empty());
        let entries =
            blocks.iter().flatten().flat_map(|(_, entries)| entries).flatten().collect_vec();
        let (_, usual_seeds) = entries
            .iter()
            .counts_by(|entry| entry.values.len())
            .into_iter()
            .map(|(seeds, cells)| (cells, seeds))
            .max()?;
        let mut is_unranked = false;
        for block in &blocks {
            let labels = |(labels, _): &Scores| labels.iter().map(Cell::text).collect_vec();
            let mut rows = block.iter().map(labels).collect_vec();
            for column in 0..block[0].1.len() {
                let entries = block.iter().map(|(_, entries)| entries[column].as_ref());
                is_unranked |= compares_settings_on_test(entries.clone().flatten());
                let cells = self.column(&entries.collect_vec(), usual_seeds);
                rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
            }
            self.blocks.push(rows);
        }
        self.caption =
            format!("{} {}", self.caption, self.legend(&entries, usual_seeds)).trim().to_owned();
        if is_unranked {
            self.caption += " No best test score is marked where rows are settings of one recipe; choose between those on dev.";
        }
        Some(self)
    }

    fn column(&mut self, entries: &[Option<&Entry>], usual_seeds: usize) -> Vec<Cell> {
        let mut cells = entries.iter().map(|_| Cell::default()).collect_vec();
        let Some(split) = entries.iter().flatten().map(|entry| entry.split).next() else {
            return cells;
        };
        let groups = entries.iter().flatten().map(|entry| entry.group).collect_vec();
        let usual = mismatch::most_usual(&groups, split).unwrap_or(groups[0]);
        let mut ranked = Vec::new();
        for (cell, entry) in cells.iter_mut().zip(entries) {
            let Some(entry) = entry else { continue };
            let (mean, seeds) = (statistics::mean(&entry.values), entry.values.len());
            let mismatches = Mismatch::between(entry.group, usual, split);
            let other_seeds = (seeds != usual_seeds).then(|| format!("{}.", count(seeds, "seed")));
            let notes = mismatch::against(usual, &mismatches).into_iter().chain(other_seeds);
            *cell = Cell {
                text: number(mean, entry.is_error),
                std_dev: statistics::std_dev(&entry.values).map(|it| number(it, entry.is_error)),
                rank: None,
                is_significant: entry.significant_against.is_some(),
                marks: notes.map(|note| self.mark(note)).collect(),
                seeds: Some(seeds),
            };
            if !mismatches.iter().any(Mismatch::forbids_ranking) {
                ranked.push((if entry.is_error { -mean } else { mean }, cell));
            }
        }
        if !compares_settings_on_test(entries.iter().flatten().copied()) {
            rank(ranked);
        }
        cells
    }

    fn legend(&self, entries: &[&Entry], seeds: usize) -> String {
        let cells = || self.rows().flatten();
        let mut legend = match seeds {
            1 => "Scores × 100, from one seed.".to_owned(),
            _ => format!("Scores × 100: mean ± standard deviation over {seeds} seeds."),
        };
        if cells().any(|cell| matches!(cell.rank, Some(Rank::Second))) {
            legend += " The best is bold and the second best underlined.";
        } else if cells().any(|cell| cell.rank.is_some()) {
            legend += " The best is bold.";
        }
        let baselines =
            entries.iter().flat_map(|it| &it.significant_against).sorted().dedup().join(" or ");
        if !baselines.is_empty() {
            legend += &format!(
                " A star marks a difference from {baselines} with Holm-corrected p < 0.05."
            );
        }
        if entries.iter().any(|entry| entry.group.first().csv_file.is_some()) {
            legend += " Rows of one CSV file are not checked for the same data and input length.";
        }
        legend
    }
}

/// Whether a mark on the best of a column's `entries` would pick a recipe's settings on test.
fn compares_settings_on_test<'a>(entries: impl Iterator<Item = &'a Entry<'a>>) -> bool {
    let on_test = entries.filter(|entry| entry.split == Split::Test).collect_vec();
    on_test
        .iter()
        .array_combinations()
        .any(|[one, other]| grid::are_alternatives(one.group, other.group))
}

/// Marks the two best scores. Scores that print the same share a rank, and the lowest gets none.
fn rank(mut cells: Vec<(f64, &mut Cell)>) {
    cells.sort_by(|left, right| right.0.total_cmp(&left.0));
    let mut places = cells.chunk_by_mut(|left, right| left.1.text == right.1.text);
    places.next_back();
    for (place, rank) in places.zip([Rank::Best, Rank::Second]) {
        place.iter_mut().for_each(|(_, cell)| cell.rank = Some(rank));
    }
}

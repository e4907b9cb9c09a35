//! Tables, significance tests and figures from run folders and CSV files of scores.
//!
//! `input` reads runs, `group` pools their seeds, `grid` chooses among settings on dev,
//! `comparison` and `correlation` do the statistics, `table` and `figure` lay the results out, and
//! `output` writes them. `compare` sets two configurations side by side, on the same `slices`.

mod compare;
mod comparison;
mod correlation;
mod figure;
mod grid;
mod group;
mod input;
mod mismatch;
mod name;
mod output;
mod paper;
mod run;
mod significance;
mod slices;
mod statistics;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use compare::{Case, CompareOptions};
pub(crate) use slices::By;

use crate::data::dataset::Split;
use crate::support::progress::note;
use crate::support::wording::{self, count};
use crate::{Metrics, Registry, Result};
use comparison::TestFamily;
use correlation::Correlations;
use figure::RenderedFigure;
use grid::Grid;
use group::Group;
use table::Table;

/// What the page shows.
#[derive(Serialize)]
struct Report {
    summary: String,
    /// What was left out or kept apart, and why.
    warnings: Vec<String>,
    sections: Vec<Section>,
}

#[derive(Serialize)]
struct Section {
    title: &'static str,
    tables: Vec<Table>,
    figures: Vec<RenderedFigure>,
}

/// What the command prints once a report is written.
pub(crate) struct Written {
    pub markdown: String,
    /// The warnings, and a summary with the page's path.
    pub notes: Vec<String>,
}

/// Writes the report on `inputs` into the folder `out`.
pub(crate) fn write(
    inputs: &[PathBuf],
    baselines: &[String],
    by: Option<&By>,
    out: &Path,
    registry: &Registry,
) -> Result<Written> {
    let mut warnings = Vec::new();
    let runs = input::read(inputs, &mut warnings)?;
    let mut groups = group::pool(runs, &mut warnings);
    let grids = grid::choose(&mut groups, baselines, registry, &mut warnings);
    let families = comparison::with_baselines(&groups, baselines, &mut warnings)?;
    let correlations = correlation::with_probes(&groups);
    let slices = figure::slices(&groups, by, &mut warnings)?;
    let report = Report::new(&groups, &grids, &families, &correlations, slices, warnings)?;

    let markdown = output::markdown(&report);
    let mut files = output::csv_files(&report, &groups, &families, &correlations)?;
    files.extend(report.figures().map(|figure| (format!("{}.svg", figure.id), figure.svg.clone())));
    files.extend([
        ("tables.md".to_owned(), markdown.clone()),
        ("tables.tex".to_owned(), output::latex(&report)),
        ("report.html".to_owned(), output::html(&report)?),
    ]);
    output::save(out, &files, inputs)?;
    let warnings = report.warnings.iter().map(|warning| format!("warning: {warning}"));
    let summary = format!("{} Open {}", report.summary, out.join("report.html").display());
    Ok(Written { markdown, notes: warnings.chain([summary]).collect() })
}

/// A row for each finished run below `inputs`, each split and each metric.
pub(crate) fn rows(inputs: &[PathBuf]) -> Result<Vec<Value>> {
    let (mut warnings, mut rows) = (Vec::new(), Vec::new());
    for run in input::read(inputs, &mut warnings)? {
        for (split, metrics) in &run.scores {
            rows.extend(metrics.iter().map(|(metric, value)| json!({
                "recipe": run.recipe.full, "task": run.task, "seed": run.seed, "split": split.to_string(),
                "metric": metric, "value": value, "folder": run.path.to_string_lossy(),
            })));
        }
    }
    warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
    Ok(rows)
}

/// A line for each grid among the finished runs in `folders`: its chosen point, with mean scores.
pub(crate) fn chosen_points(folders: &[PathBuf], registry: &Registry) -> Result<Vec<String>> {
    let mut groups = group::pool(input::read_folders(folders, &mut Vec::new())?, &mut Vec::new());
    let mut lines = Vec::new();
    for Grid { points, chosen } in grid::choose(&mut groups, &[], registry, &mut lines) {
        let Some(group) = chosen.map(|point| &groups[point]) else { continue };
        let means = |split| {
            let mean =
                |metric: &str| (metric.to_owned(), statistics::mean(&group.scores(split, metric)));
            let means: Metrics = group::metrics(&[group], split).into_iter().map(mean).collect();
            (!means.is_empty()).then(|| format!("{split} {}", wording::metrics(&means)))
        };
        lines.push(format!(
            "{:<9} {}/{}  best of {} on dev, over {}: {}",
            "chosen",
            group.label(),
            group.task(),
            count(points.len(), "point"),
            count(group.runs.len(), "seed"),
            [Split::Dev, Split::Test].into_iter().filter_map(means).join("; ")
        ));
    }
    Ok(lines)
}

impl Report {
    fn new(
        groups: &[Group],
        grids: &[Grid],
        families: &[TestFamily],
        correlations: &[Correlations],
        slices: Vec<RenderedFigure>,
        warnings: Vec<String>,
    ) -> Result<Self> {
        let section = |title, tables, figures| Section { title, tables, figures };
        let mut sections = vec![
            section(
                "Document structure",
                table::structure(groups, families),
                figure::structure(groups, correlations)?,
            ),
            section("SDHG", table::sdhg(groups, families), vec![]),
            section("Grids", table::grids(grids, groups, families), vec![]),
            section("Shuffled controls", table::controls(families), vec![]),
            section("Differences from the baseline", table::differences(families), vec![]),
            section("All scores", table::all_scores(groups, families), vec![]),
            section("Slices", vec![], slices),
            section("Training curves", vec![], figure::curves(groups)?),
        ];
        sections.retain(|section| !section.tables.is_empty() || !section.figures.is_empty());
        name::make_unique(sections.iter_mut().flat_map(|Section { tables, figures, .. }| {
            let tables = tables.iter_mut().map(|table| &mut table.id);
            tables.chain(figures.iter_mut().map(|figure| &mut figure.id))
        }));
        let summary = format!(
            "{} of {} on {}.",
            count(groups.iter().map(|group| group.runs.len()).sum(), "run"),
            count(groups.iter().map(Group::label).unique().count(), "configuration"),
            count(groups.iter().map(Group::task).unique().count(), "task"),
        );
        Ok(Self { summary, warnings, sections })
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        self.sections.iter().flat_map(|section| &section.tables)
    }

    fn figures(&self) -> impl Iterator<Item = &RenderedFigure> {
        self.sections.iter().flat_map(|section| &section.figures)
    }
}

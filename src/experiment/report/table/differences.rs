//! A table for each family of comparisons.

use itertools::Itertools;

use super::{Cell, Column, Row, Table, number};
use crate::experiment::report::comparison::{Comparison, TestFamily};
use crate::experiment::report::paper;
use crate::experiment::report::significance::{Method, Test};
use crate::support::wording::count;
use crate::task::MAE;

pub(in crate::experiment::report) fn differences(families: &[TestFamily]) -> Vec<Table> {
    let tested = families.iter().filter(|it| !it.is_control && it.tests().next().is_some());
    tested.map(table).collect()
}

/// Each recipe against its shuffled twin, even where the seeds are too few for a test.
pub(in crate::experiment::report) fn controls(families: &[TestFamily]) -> Vec<Table> {
    families.iter().filter(|it| it.is_control && !it.comparisons.is_empty()).map(table).collect()
}

fn table(family: &TestFamily) -> Table {
    let TestFamily { baseline, split, comparisons, is_control } = family;
    let is_general = |remark: &&String| comparisons.iter().all(|it| it.remarks.contains(remark));
    let general = comparisons[0].remarks.iter().filter(is_general).collect_vec();
    let method = |test: &Test| match test.method {
        Method::Paired => "The paired test counts the noise of both documents and seeds.",
        Method::Welch => "Welch's test sees only the seeds' scores.",
    };
    let legend = format!(
        "Differences × 100. A star marks p < 0.05 after Holm's correction over this table's {}; the intervals are not corrected.",
        count(family.tests().count(), "test"),
    );
    let remarks = general.iter().map(|remark| format!("Every row: {remark}."));
    let purpose =
        "The control has the same parameters and tokens, so a difference comes from the structure.";
    let legend =
        if family.tests().next().is_some() { legend } else { "Differences × 100.".into() };
    let caption = itertools::chain!(
        is_control.then(|| purpose.to_owned()),
        [legend],
        family.tests().map(method).unique().map(String::from),
        remarks
    )
    .join(" ");
    let numbers = ["Difference", "95% interval", "p", "Holm p"].map(|it| Column::numbers("", it));
    let mut table = Table::new(
        format!("differences-{}-{}", baseline.task(), baseline.label()),
        format!(
            "{}, {split} split: against {}",
            paper::display_name(baseline.task()),
            baseline.label()
        ),
        caption,
        itertools::chain!(["Metric", "Recipe"].map(Column::text), numbers, [Column::text("Test")])
            .collect(),
    );
    for metric in comparisons.iter().map(|comparison| comparison.metric).unique() {
        let own = comparisons.iter().filter(|comparison| comparison.metric == metric);
        let rows = own.map(|comparison| row(comparison, &general, &mut table)).collect();
        table.blocks.push(rows);
    }
    table
}

/// The row leaves out the `general` remarks, which the table's caption has.
fn row(comparison: &Comparison, general: &[&String], table: &mut Table) -> Row {
    let Comparison { group, metric, difference, test, remarks } = comparison;
    let remarks = remarks.iter().filter(|remark| !general.contains(remark));
    let difference = Cell {
        is_significant: comparison.is_significant(),
        marks: remarks.map(|remark| table.mark(sentence(remark))).collect(),
        ..Cell::text(signed(*difference, metric))
    };
    let statistics = test.as_ref().map(|test| {
        let [low, high] = test.estimate.interval().map(|end| signed(end, metric));
        let [p, corrected] = [test.estimate.p(), test.corrected_p].map(p_value);
        [format!("{low} to {high}"), p, corrected, test.method.name().to_owned()]
    });
    let labels = [Cell::text(paper::display_name(metric)), Cell::text(group.label()), difference];
    labels.into_iter().chain(statistics.unwrap_or_default().map(Cell::text)).collect()
}

fn sentence(remark: &str) -> String {
    let mut characters = remark.chars();
    format!("{}{}.", characters.next().unwrap_or(' ').to_uppercase(), characters.as_str())
}

fn signed(difference: f64, metric: &str) -> String {
    match number(difference.abs(), metric == MAE) {
        zero if zero.trim_matches(['0', '.']).is_empty() => zero,
        text => format!("{}{text}", if difference < 0.0 { '-' } else { '+' }),
    }
}

fn p_value(p: f64) -> String {
    if p < 0.001 { "< 0.001".to_owned() } else { format!("{p:.3}") }
}

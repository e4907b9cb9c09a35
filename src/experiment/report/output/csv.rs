//! The CSV files: every score, every test, the correlations, and each table of scores.

use itertools::Itertools;

use super::File;
use crate::Result;
use crate::experiment::report::Report;
use crate::experiment::report::comparison::TestFamily;
use crate::experiment::report::correlation::{Cell, Correlations};
use crate::experiment::report::group::Group;
use crate::experiment::report::statistics::Correlation;
use crate::experiment::report::table::{Rank, Table};
use crate::experiment::report::text::with_formula_guard as text;

type Record = Vec<String>;

pub(in crate::experiment::report) fn csv_files(
    report: &Report,
    groups: &[Group],
    families: &[TestFamily],
    correlated: &[Correlations],
) -> Result<Vec<File>> {
    let mut tables = vec![
        ("results", results(groups)),
        ("comparisons", comparisons(families)),
        ("correlations", correlations(correlated, |cell| cell.of_runs)),
        ("correlations-of-means", correlations(correlated, |cell| cell.of_means)),
    ];
    let has_scores = |table: &&Table| table.rows().flatten().any(|cell| cell.seeds.is_some());
    tables.extend(report.tables().filter(has_scores).map(|it| (it.id.as_str(), scores(it))));
    let file = |(name, records): (&str, Vec<Record>)| {
        let mut writer = csv::Writer::from_writer(Vec::new());
        records.iter().try_for_each(|record| writer.write_record(record))?;
        Ok((format!("{name}.csv"), String::from_utf8(writer.into_inner()?)?))
    };
    tables.into_iter().map(file).collect()
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn header(columns: &str) -> Vec<Record> {
    vec![columns.split(',').map(str::to_owned).collect()]
}

fn results(groups: &[Group]) -> Vec<Record> {
    let mut records = header("model,infusion,dataset,seed,metric,value,recipe,split");
    for (group, run) in groups.iter().flat_map(|it| it.runs.iter().map(move |run| (it, run))) {
        let infusion = run.recipe.configuration().unwrap_or(run.recipe.stem());
        for (split, metrics) in &run.scores {
            records.extend(metrics.iter().map(|(metric, value)| {
                let [model, infusion, task, metric, recipe] =
                    [group.model(), infusion, &run.task, metric, &group.label()].map(text);
                let (seed, value) = (optional(run.seed), value.to_string());
                vec![model, infusion, task, seed, metric, value, recipe, split.to_string()]
            }));
        }
    }
    records
}

fn comparisons(families: &[TestFamily]) -> Vec<Record> {
    let mut records =
        header("dataset,split,metric,recipe,baseline,difference,low,high,p,holm_p,test,remarks");
    for TestFamily { baseline, split, comparisons, .. } in families {
        for comparison in comparisons {
            let (test, recipe) = (comparison.test.as_ref(), comparison.group.label());
            let names = [
                baseline.task(),
                &split.to_string(),
                comparison.metric,
                &recipe,
                &baseline.label(),
            ]
            .map(text);
            let statistics = test.map(|test| {
                let [low, high] = test.estimate.interval();
                [low, high, test.estimate.p(), test.corrected_p].map(|number| number.to_string())
            });
            let words =
                [optional(test.map(|test| test.method.name())), comparison.remarks.join("; ")];
            let difference = [comparison.difference.to_string()];
            let cells = itertools::chain!(names, difference, statistics.unwrap_or_default(), words);
            records.push(cells.collect());
        }
    }
    records
}

fn correlations(all: &[Correlations], pick: fn(&Cell) -> Option<Correlation>) -> Vec<Record> {
    let mut records = header("model,dataset,metric,probe,r,p");
    for own in all {
        let is_alone = all.iter().filter(|other| other.model == own.model).count() == 1;
        let series = if is_alone { String::new() } else { format!(" [{}]", own.series.title()) };
        for cell in &own.cells {
            let names =
                [&format!("{}{series}", own.model), cell.task, cell.metric, cell.probe].map(text);
            let numbers = pick(cell).map(|it| [it.r, it.p].map(|number| number.to_string()));
            records.push(itertools::chain(names, numbers.unwrap_or_default()).collect());
        }
    }
    records
}

/// A record for each score.
fn scores(table: &Table) -> Vec<Record> {
    let labels = table.columns.iter().take_while(|column| !column.is_numeric).collect_vec();
    let names = labels.iter().map(|column| column.name.to_lowercase()).join(",");
    let mut records =
        header(&format!("{names},column,mean,deviation,seeds,rank,significant,notes"));
    for row in table.rows() {
        for (cell, column) in row.iter().zip(&table.columns).filter(|(it, _)| it.seeds.is_some()) {
            let notes = table.notes.iter().filter(|note| cell.marks.contains(&note.mark));
            let rank =
                cell.rank.map(|rank| if matches!(rank, Rank::Best) { "best" } else { "second" });
            let own = [
                text(&column.full_name()),
                cell.text.clone(),
                optional(cell.std_dev.as_ref()),
                optional(cell.seeds),
                optional(rank),
                optional(cell.is_significant.then_some("yes")),
                notes.map(|note| &note.text).join(" "),
            ];
            records.push(row[..labels.len()].iter().map(|it| text(&it.text)).chain(own).collect());
        }
    }
    records
}

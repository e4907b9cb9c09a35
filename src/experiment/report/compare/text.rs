//! A comparison in words and tables.

use itertools::Itertools;

use super::{Case, Comparison, Slice};
use crate::experiment::report::statistics::FEWEST_DOCUMENTS;
use crate::experiment::report::text::printable;
use crate::support::wording::{count, excerpt};
use crate::task::{MAE, Record};

/// How many of the examples that only one side gets right a terminal shows, for each side.
const SHOWN_CASES: usize = 3;
/// A table has at most so many slices, the largest. JSON has all.
const SHOWN_SLICES: usize = 50;

impl Comparison {
    pub fn title(&self) -> String {
        format!("A: {}; B: {}", self.names[0], self.names[1])
    }

    /// The header, and a row for each metric on each slice.
    pub fn table(&self) -> Vec<Vec<String>> {
        let header = [&self.by, "metric", "examples", "A", "B", "B - A", "95% interval"];
        let largest =
            self.slices.iter().enumerate().k_largest_by_key(SHOWN_SLICES, |it| it.1.examples);
        let slices =
            largest.sorted_by_key(|it| it.0).map(|it| it.1).chain([&self.overall]).collect_vec();
        let rows = self.overall.a.keys().cartesian_product(slices);
        let rows = rows.filter_map(|(metric, slice)| row(slice, metric));
        [header.map(String::from).into()].into_iter().chain(rows).collect()
    }

    /// How to read the table, and the number of examples that only one side gets right.
    pub fn remarks(&self) -> Vec<String> {
        let seeds = self.sides.each_ref().map(|side| side.seeds.len());
        let noise = match seeds.contains(&1) {
            true => {
                "cover the choice of documents, but one seed cannot show the noise between seeds"
            }
            false => "cover the choice of documents and seeds",
        };
        let split = self.split.map_or(String::new(), |split| format!(" on {split}"));
        let (rule, relation) =
            (&self.right, if self.right.metric == MAE { "at most" } else { "at least" });
        let mut remarks = vec![
            format!(
                "Scores{split}, from {} of A and {} of B. The intervals {noise}. They need {FEWEST_DOCUMENTS} documents, and are not corrected for the number of slices.",
                count(seeds[0], "seed"),
                seeds[1]
            ),
            format!(
                "Only A is right on {}, and only B on {}, where right is {} {relation} {:.2}.",
                count(self.only_a.len(), "example"),
                self.only_b.len(),
                rule.metric,
                rule.bound
            ),
        ];
        if self.slices.len() > SHOWN_SLICES {
            remarks.push(format!(
                "These are the {SHOWN_SLICES} largest of {}; `--json` has all.",
                count(self.slices.len(), "slice")
            ));
        }
        remarks
    }

    pub fn to_text(&self) -> String {
        let table = self.table();
        let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max();
        let widths = (0..table[0].len()).filter_map(width).collect_vec();
        let line = |row: &Vec<String>| {
            let cell = |(column, (text, &width)): (usize, (&String, &usize))| match column {
                0 | 1 => format!("{text:width$}"),
                _ => format!("{text:>width$}"),
            };
            row.iter().zip(&widths).enumerate().map(cell).join("  ").trim_end().to_owned()
        };
        let parts = [
            printable(&self.title()),
            table.iter().map(line).join("\n"),
            self.remarks().join("\n"),
        ];
        parts.into_iter().chain(self.cases(SHOWN_CASES, None).iter().map(describe)).join("\n\n")
    }
}

fn row(slice: &Slice, metric: &str) -> Option<Vec<String>> {
    let (a, b) = (slice.a.get(metric)?, slice.b.get(metric)?);
    let interval = slice.intervals.get(metric).and_then(|all| all.difference);
    Some(vec![
        printable(&excerpt(&slice.name)),
        metric.to_owned(),
        slice.examples.to_string(),
        format!("{a:.4}"),
        format!("{b:.4}"),
        format!("{:+.4}", b - a),
        interval.map_or(String::new(), |[low, high]| format!("{low:+.4} to {high:+.4}")),
    ])
}

fn describe(Case { heading, records, .. }: &Case) -> String {
    let line = |(name, record): (&str, &Record)| {
        let nodes = record.evidence.as_ref().map(|all| all.iter().map(|it| &it.node).join(", "));
        let mut rest = record.clone();
        rest.evidence = None;
        let parts = rest
            .in_words()
            .map(|it| excerpt(&it))
            .into_iter()
            .chain(nodes.map(|it| format!("[{it}]")));
        format!("  {name:<5} {}", { parts }.join("  "))
    };
    let lines = ["gold", "A", "B"].into_iter().zip(records).map(line);
    let heading = format!("{} ({})", excerpt(heading), records[1].id);
    [heading].into_iter().chain(lines).map(|line| printable(&line)).join("\n")
}

//! Tables 3 to 8 of the SDHG paper, on ConditionalQA.

use itertools::Itertools;

use super::scores::Entry;
use super::{Column, Table};
use crate::data::dataset::Split;
use crate::experiment::report::comparison::TestFamily;
use crate::experiment::report::group::{self, Group};
use crate::experiment::report::paper::{self, FID, SDHG};
use crate::experiment::report::run::{FinishedRun, Subset};
use crate::support::wording::count;

const METRICS: [&str; 4] = ["answer_em", "answer_f1", "conditional_em", "conditional_f1"];
const QUESTION_TYPES: [(&str, &str); 3] =
    [("yesno", "Yes/no"), ("extractive", "Extractive"), ("conditional", "Conditional")];

/// The ConditionalQA groups of one series.
struct Tables<'a> {
    series: String,
    groups: Vec<&'a Group>,
    tests: &'a [TestFamily<'a>],
}

/// For each series, the tables that it has runs for.
pub(in crate::experiment::report) fn sdhg(groups: &[Group], tests: &[TestFamily]) -> Vec<Table> {
    let groups =
        group::without_rejected(groups).filter(|group| group.task() == paper::CONDITIONALQA);
    let of_series = |(series, groups): (group::Series, _)| {
        let tables = Tables { series: series.title(), groups, tests };
        let ablations = ["sdhg-no-contextual", "sdhg-no-discourse", "sdhg-no-structure"];
        [
            tables.question_types(),
            tables.variants(4, "Ablations", &ablations),
            tables.halves(5, "word"),
            tables.halves(6, "section"),
            tables.halves(7, "sentence"),
            tables.variants(
                8,
                "Flattened structure and relations",
                &["sdhg-flat", "sdhg-all-elaboration"],
            ),
        ]
    };
    group::by(groups, Group::series).into_iter().flat_map(of_series).flatten().collect()
}

impl<'a> Tables<'a> {
    fn question_types(&self) -> Option<Table> {
        let groups = self.named(&["baseline-majority-answer", FID, SDHG]);
        let split = group::shown_split(&groups, Split::Test);
        let block = |label: &str, entry: &dyn Fn(&'a Group, &str) -> Option<Entry<'a>>| {
            let row = |group: &&'a Group| {
                (
                    vec![label.to_owned(), group.short_label()],
                    METRICS.map(|it| entry(group, it)).into(),
                )
            };
            groups.iter().map(row).collect_vec()
        };
        let mut blocks = Vec::from(QUESTION_TYPES.map(|(subset, label)| {
            block(label, &|group, metric| part(group, split, subset, metric))
        }));
        blocks.push(block("Overall", &|group, metric| {
            Entry::overall(group, split, metric, self.tests)
        }));
        let columns = itertools::chain(["Questions", "Recipe"].map(Column::text), metric_columns());
        self.table(3, "Types of question", split, columns).with_scores(blocks)
    }

    /// The full model below its `variants`, if there is any of them.
    fn variants(&self, number: u8, subject: &str, variants: &[&str]) -> Option<Table> {
        self.named(variants).first()?;
        let groups = self.named(&[variants, &[SDHG]].concat());
        let split = group::shown_split(&groups, Split::Dev);
        let rows = groups.iter().map(|group| {
            let entries = METRICS.map(|metric| Entry::overall(group, split, metric, self.tests));
            (vec![group.short_label()], entries.into())
        });
        let columns = itertools::chain([Column::text("Recipe")], metric_columns());
        self.table(number, subject, split, columns).with_scores(vec![rows.collect()])
    }

    /// Conditional questions, on documents of fewer and of more `unit`s.
    fn halves(&self, number: u8, unit: &str) -> Option<Table> {
        let groups = self.named(&[FID, SDHG]);
        let split = group::shown_split(&groups, Split::Dev);
        let mut rows =
            groups.iter().map(|group| (vec![group.short_label()], Vec::new())).collect_vec();
        let mut columns = vec![Column::text("Recipe")];
        for (half, amount) in [("low", "Fewer"), ("high", "More")] {
            let key = format!("{unit}s-{half}");
            let mut runs = groups.iter().flat_map(|group| &group.runs);
            let Some(first) = runs.find_map(|run| subset(run, split, &key)) else { continue };
            let mean = first.mean.map(|mean| format!("mean {mean:.0}, ")).unwrap_or_default();
            let heading = format!("{amount} {unit}s ({mean}{})", count(first.examples, "question"));
            for metric in &METRICS[2..] {
                columns.push(Column::numbers(&heading, paper::display_name(metric)));
                for (group, (_, entries)) in groups.iter().zip(&mut rows) {
                    entries.push(part(group, split, &key, metric));
                }
            }
        }
        let subject = format!("Conditional questions by the document's {unit}s");
        self.table(number, &subject, split, columns.into_iter()).with_scores(vec![rows])
    }

    fn named(&self, stems: &[&str]) -> Vec<&'a Group> {
        let with_stem = |&stem| self.groups.iter().filter(move |it| it.recipe().stem() == stem);
        stems.iter().flat_map(with_stem).copied().collect()
    }

    fn table(
        &self,
        number: u8,
        subject: &str,
        split: Split,
        columns: impl Iterator<Item = Column>,
    ) -> Table {
        let title = format!("Table {number}: {subject} ({})", self.series);
        let caption = format!("ConditionalQA, {split} split.");
        Table::new(format!("table-{number}"), title, caption, columns.collect())
    }
}

fn metric_columns() -> [Column; 4] {
    METRICS.map(|metric| Column::numbers("", paper::display_name(metric)))
}

fn subset<'a>(run: &'a FinishedRun, split: Split, key: &str) -> Option<&'a Subset> {
    run.details.breakdown.get(&split)?.get(key)
}

fn part<'a>(group: &'a Group, split: Split, key: &str, metric: &str) -> Option<Entry<'a>> {
    let values = group.runs.iter().filter_map(|run| subset(run, split, key)?.metrics.get(metric));
    Entry::new(group, split, values.copied().collect())
}

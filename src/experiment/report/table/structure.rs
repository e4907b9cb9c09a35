//! Table 2 of "Document Structure in Long Document Transformers".

use itertools::Itertools;

use super::scores::Entry;
use super::{Column, Table};
use crate::data::dataset::Split;
use crate::experiment::report::comparison::TestFamily;
use crate::experiment::report::group::{self, Group};
use crate::experiment::report::paper;

const TASKS: [&str; 2] = [paper::QASPER, paper::EVIDENCE_INFERENCE];

/// Table 2 for each series.
pub(in crate::experiment::report) fn structure(
    groups: &[Group],
    tests: &[TestFamily],
) -> Vec<Table> {
    let belongs =
        |group: &&Group| TASKS.contains(&group.task()) && group.recipe().configuration().is_some();
    let series = group::by(group::without_rejected(groups).filter(belongs), Group::series);
    series.into_iter().filter_map(|(series, all)| table_2(&series.title(), all, tests)).collect()
}

fn table_2(series: &str, mut groups: Vec<&Group>, tests: &[TestFamily]) -> Option<Table> {
    groups.sort_by_key(|group| group.recipe().configuration().map(paper::order));
    let labels = groups.iter().map(|group| group.short_label()).unique();
    let mut rows = labels.map(|label| (vec![label], Vec::new())).collect_vec();
    let mut columns = vec![Column::text("Infusion")];
    groups.sort_by_key(|group| (paper::order(group.model()), paper::order(group.task())));
    for ((model, task), groups) in group::by(groups, |group| (group.model(), group.task())) {
        let split = group::shown_split(&groups, Split::Test);
        let heading =
            format!("{}, {} ({split})", paper::display_name(model), paper::display_name(task));
        for metric in group::metrics(&groups, split) {
            columns.push(Column::numbers(&heading, paper::display_name(metric)));
            for (label, entries) in &mut rows {
                let group = groups.iter().find(|group| group.short_label() == label[0]);
                entries.push(group.and_then(|group| Entry::overall(group, split, metric, tests)));
            }
        }
    }
    let title = format!("Table 2: Downstream tasks ({series})");
    Table::new("table-2".to_owned(), title, "", columns).with_scores(vec![rows])
}

//! The authors' scores against what their paper prints (Buchmann et al., 2024).

use itertools::Itertools;

use super::{Record, Workspace};
use crate::testing::real_data;

const TABLE_2: [&str; 10] = [
    "vanilla 36.80 42.05 74.30 61.55 45.89 52.09 81.54 70.39",
    "tok-sep 37.35 42.54 75.17 66.81 45.54 54.12 81.08 75.92",
    "tok-depth 36.24 41.90 74.60 64.19 46.60 56.14 80.90 76.88",
    "tok-type 37.43 42.32 75.85 66.93 46.76 56.08 80.75 76.28",
    "emb-depth 36.17 42.53 73.78 60.67 44.91 51.53 81.36 71.18",
    "emb-type 36.03 42.92 74.71 61.05 46.37 53.89 80.86 68.91",
    "emb-depth-tok-type 37.83 43.16 76.49 66.07 45.63 56.04 79.94 75.57",
    "emb-type-tok-type 38.02 43.83 76.38 65.31 46.43 55.70 81.42 77.23",
    "emb-type-tok-depth 39.08 44.41 75.30 64.58 44.72 55.60 80.71 75.86",
    "emb-depth-tok-depth 37.74 44.64 76.34 67.07 45.33 54.27 80.98 75.96",
];

/// A row for each probe. One cell is not legible.
const FIGURE_7: [&str; 7] = [
    "0.15 0.31 0.05 0.03 -0.31 0.11 -0.17 0.24",
    "0.39* 0.60* 0.34 0.17 0.05 0.33 -0.11 0.19",
    "0.48* 0.61* 0.37* 0.35 -0.16 0.39* -0.06 0.55*",
    "0.35 0.62* 0.23 0.03 -0.26 0.14 -0.19 0.12",
    "0.43* ? 0.39* 0.26 -0.01 0.61* -0.25 0.65*",
    "0.14 0.32 0.05 0.00 -0.29 0.15 -0.17 0.26",
    "0.18 0.42* 0.11 -0.01 -0.22 0.15 -0.19 0.27",
];

fn reported() -> Workspace {
    let (workspace, folder) =
        (Workspace::new(), real_data().canonicalize().unwrap().join("published-runs"));
    let files = ["downstream.csv", "probing.csv"].map(|name| folder.join(name));
    workspace.report(&files.each_ref().map(|file| file.to_str().unwrap()));
    workspace
}

/// `(printed, ours)` wherever the two differ.
fn differences(printed: &[&str], ours: &[String]) -> Vec<(String, String)> {
    let [printed, ours] = [printed.join(" "), ours.join(" ")];
    let cells =
        printed.split(' ').zip_eq(ours.split(' ')).filter(|(printed, ours)| printed != ours);
    cells.map(|(printed, ours)| (printed.to_owned(), ours.to_owned())).collect()
}

#[test]
#[ignore = "needs real data"]
fn table_2_is_the_papers_but_for_two_cells() {
    let records = reported().records("table-2");
    let row = |row: &[Record]| {
        format!("{} {}", row[0]["infusion"], row.iter().map(|it| &it["mean"]).join(" "))
    };
    assert_eq!(
        differences(&TABLE_2, &records.chunks(8).map(row).collect_vec()),
        [("80.90".into(), "81.00".into()), ("76.88".into(), "76.86".into())]
    );
}

#[test]
#[ignore = "needs real data"]
fn figure_7_is_the_papers_and_has_fewer_stars_on_means() {
    let workspace = reported();
    let cell = |record: &Record| {
        let [r, p] = ["r", "p"].map(|column| record[column].parse::<f64>().unwrap());
        format!("{r:.2}{}", if p < 0.05 { "*" } else { "" }).replace("-0.00", "0.00")
    };
    let cells = workspace.records("correlations").iter().map(cell).collect_vec();
    let rows = (0..7).map(|probe| cells.iter().skip(probe).step_by(7).join(" ")).collect_vec();
    assert_eq!(differences(&FIGURE_7, &rows), [("?".into(), "0.54*".into())]);
    let of_means = workspace.records("correlations-of-means");
    assert_eq!(of_means.iter().map(cell).filter(|cell| cell.ends_with('*')).count(), 6);
}

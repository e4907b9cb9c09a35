//! Settings are chosen on dev, and never marked as best on test.

use serde_json::json;

use super::{Workspace, assert_says};

/// Two seeds on QASPER, one point below and one above the `dev` and `test` scores.
fn point(workspace: &Workspace, recipe: &str, dev: f64, test: f64) -> [String; 2] {
    [(1, -0.01), (2, 0.01)].map(|(seed, noise)| {
        let [dev, test] = [dev, test].map(|score| json!({ "answer_f1": score + noise }));
        workspace.run(recipe, "qasper", seed, json!({ "dev": dev, "test": test }))
    })
}

#[test]
fn only_the_point_that_is_best_on_dev_is_shown_and_compared_on_test() {
    let workspace = Workspace::new();
    point(&workspace, "led-vanilla,lr=1", 0.30, 0.97);
    point(&workspace, "led-vanilla,lr=2", 0.40, 0.35);
    point(&workspace, "led-tok-sep,lr=1", 0.50, 0.45);
    point(&workspace, "led-tok-sep,lr=2", 0.20, 0.87);
    let markdown = workspace.report(&["runs"]);
    assert_says(&markdown, "Chosen on dev: led-vanilla,lr=2.");
    for text in [markdown, workspace.read("out/report.html"), workspace.read("out/tables.tex")] {
        assert!(!text.contains("97.00") && !text.contains("87.00"), "{text}");
    }
    let chosen = ["led-vanilla,lr=2 35.00", "led-tok-sep,lr=1 45.00 best"];
    assert_eq!(workspace.cells("scores-qasper-test", &["recipe", "mean", "rank"]), chosen);
    assert_eq!(workspace.cells("table-2", &["mean"]), ["35.00", "45.00"]);
    assert_eq!(workspace.records("scores-qasper-dev").len(), 4);
    assert_eq!(
        workspace.cells("grid-qasper-led-vanilla", &["recipe", "column", "mean", "rank"]),
        [
            "led-vanilla,lr=1 dev: Answer F1 30.00",
            "led-vanilla,lr=2 dev: Answer F1 40.00 best",
            "led-vanilla,lr=2 test: Answer F1 35.00",
        ]
    );
    let pairs = || workspace.cells("comparisons", &["recipe", "baseline", "split"]);
    assert_eq!(pairs(), ["led-tok-sep,lr=1 led-vanilla,lr=2 test"]);

    // The raw scores are all kept, and give the same choice.
    workspace.write("again.csv", workspace.read("out/results.csv"));
    assert_says(&workspace.read("again.csv"), "0.98");
    workspace.report(&["again.csv"]);
    assert_eq!(workspace.cells("scores-qasper-test", &["recipe", "mean", "rank"]), chosen);

    workspace.try_report(&["runs"], &["led-vanilla,lr=1"]).unwrap();
    assert_eq!(
        pairs(),
        [
            "led-vanilla,lr=2 led-vanilla,lr=1 test",
            "led-tok-sep,lr=1 led-vanilla,lr=1 test",
            "led-tok-sep,lr=2 led-vanilla,lr=1 dev",
        ]
    );
}

#[test]
fn points_on_other_data_are_not_alternatives() {
    let workspace = Workspace::new();
    point(&workspace, "mine,path=a", 0.3, 0.4);
    for folder in point(&workspace, "mine,path=b", 0.5, 0.6) {
        workspace.edit_manifest(&folder, |it| it["identity"]["data"]["test"] = "c".into());
    }
    workspace.report(&["runs"]);
    assert_eq!(workspace.cells("scores-qasper-test", &["mean", "rank"]), ["40.00", "60.00"]);
}

#[test]
fn settings_that_were_not_chosen_on_dev_get_no_mark_on_test() {
    let workspace = Workspace::new();
    workspace.seeds("mine,lr=1", &[0.3]);
    workspace.seeds("mine,lr=2", &[0.4]);
    assert_says(&workspace.report(&["runs"]), "no point of the grid over mine is chosen");
    assert_eq!(workspace.cells("scores-qasper-test", &["mean", "rank"]), ["30.00", "40.00"]);

    // A search by hand, with `run --set` and `--out`.
    let workspace = Workspace::new();
    for (out, dev, test) in [("a", 0.6, 0.3), ("b", 0.5, 0.4)] {
        for folder in point(&workspace, out, dev, test) {
            workspace.edit_manifest(&folder, |it| it["recipe"] = "mine".into());
            workspace.edit_manifest(&folder, |it| it["identity"]["lr"] = out.into());
        }
    }
    assert_says(&workspace.report(&["runs"]), "choose between those on dev");
    assert_eq!(workspace.cells("scores-qasper-test", &["mean", "rank"]), ["30.00", "40.00"]);
    assert_eq!(workspace.cells("scores-qasper-dev", &["mean", "rank"]), ["60.00 best", "50.00"]);
}

#[test]
fn the_tasks_own_measure_chooses_and_the_split_that_chose_gives_no_p() {
    let workspace = Workspace::new();
    for (recipe, answer, conditional) in
        [("fid", 0.1, 0.1), ("sdhg,lr=1", 0.9, 0.2), ("sdhg,lr=2", 0.3, 0.3)]
    {
        for (seed, noise) in [(1, 0.0), (2, 0.01)] {
            let dev = json!({ "answer_f1": answer + noise, "conditional_f1": conditional + noise });
            workspace.run(recipe, "conditionalqa", seed, json!({ "dev": dev }));
        }
    }
    assert_says(&workspace.report(&["runs"]), "Chosen on dev: sdhg,lr=2.");
    assert_eq!(workspace.cells("table-3", &["recipe"]), ["fid", "fid", "sdhg,lr=2", "sdhg,lr=2"]);
    assert_eq!(
        workspace.cells("comparisons", &["recipe", "p", "remarks"]),
        ["sdhg,lr=2  a grid's point was chosen on this split"; 2]
    );
}

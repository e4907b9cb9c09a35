//! Reading CSV files and damaged runs, and writing the report's folder.

use serde_json::json;

use super::{Workspace, assert_says};

const HEADER: &str = "model,infusion,dataset,seed,metric,value";

#[test]
fn a_file_from_a_spreadsheet_gives_the_same_results_as_a_clean_one() {
    let workspace = Workspace::new();
    let clean =
        "led,tok-sep,evidence-inference,1,evidence_f1,0.371\nled,tok-sep,qasper,2,answer_f1,0.5";
    let saved = "\u{feff}My runs;;\r\n\r\nValue;Model;Infusion;Dataset;Seed;Metric;Who\r\n\
        37,1 %;LED;Tok-Sep;Evidence Inference;1.0;Evidence F1;me\r\n;;;;;;\r\n0,5; led ;tok_sep;QASPER;2;answer_f1;\r\n";
    for content in [&format!("{HEADER}\n{clean}"), saved] {
        workspace.write("scores.csv", content);
        workspace.report(&["scores.csv"]);
        assert_eq!(
            workspace.read("out/results.csv"),
            format!(
                "{HEADER},recipe,split\n\
                 led,tok-sep,qasper,2,answer_f1,0.5,led-tok-sep,test\n\
                 led,tok-sep,evidence-inference,1,evidence_f1,0.371,led-tok-sep,test\n"
            )
        );
    }
}

#[test]
fn a_folder_without_runs_stands_for_its_csv_files() {
    let workspace = Workspace::new();
    workspace
        .write("data/probing.csv", "model,configuration,probe,accuracy\nled,vanilla,sibling,0.6");
    workspace.report(&["data"]);
    assert_says(
        &workspace.read("out/results.csv"),
        "\nled,vanilla,probing,,sibling,0.6,led-vanilla,test\n",
    );
}

#[test]
fn a_recipes_name_gives_the_model_that_its_row_leaves_blank() {
    let workspace = Workspace::new();
    workspace.write("x.csv", format!("{HEADER},recipe\n,,qasper,1,answer_f1,0.5,led-tok-sep"));
    workspace.report(&["x.csv"]);
    assert_says(
        &workspace.read("out/results.csv"),
        "\nled,tok-sep,qasper,1,answer_f1,0.5,led-tok-sep,",
    );
}

#[test]
fn a_wrong_file_is_refused_with_its_line() {
    let workspace = Workspace::new();
    for (rows, message) in [
        ("led,vanilla,qasper,1,answer_f1,37.1", "x.csv:2: `37.1` is not a score from 0 to 1"),
        ("led,vanilla,qasper,1,answer_f1,NaN", "x.csv:2: `value` is `NaN`"),
        ("led,vanilla,qasper,1,answer_f1,", "x.csv:2: `value` is empty"),
        ("led,,qasper,1,answer_f1,0.3", "x.csv:2: `infusion` is empty"),
        ("led,vanilla,qasper,one,answer_f1,0.3", "x.csv:2: `seed` is `one`"),
        ("led,vanilla,qasper,1,answer_f1,0,3", "x.csv:2: the row has 7 cells"),
        (
            "led,x,qasper,1,m,0.3\nled,x,qasper,1,m,0.4",
            "x.csv:3: `m` of `led-x` on `qasper` has another value at x.csv:2",
        ),
        ("", "x.csv: no rows below the header"),
    ] {
        workspace.write("x.csv", format!("{HEADER}\n{rows}"));
        assert_says(&workspace.refusal(&["x.csv"], &[]), message);
    }
    workspace.write("x.csv", "model,configuration,probe\nled,vanilla,sibling");
    assert_eq!(workspace.refusal(&["x.csv"], &[]), "x.csv: the header lacks `accuracy`");
    assert!(!workspace.path("out").exists());
}

#[test]
fn damage_stops_the_report_only_where_it_hides_scores() {
    let workspace = Workspace::new();
    workspace.write("runs/other-tool/metrics.json", "[]");
    assert_says(&workspace.refusal(&["runs"], &[]), "runs: no run folder");
    workspace.write("runs/x/qasper/seed-1/manifest.json", "{}");
    assert_says(
        &workspace.refusal(&["runs"], &[]),
        "Unfinished, and so left out: runs/x/qasper/seed-1",
    );

    let folder = &workspace.seeds("x", &[0.3])[0];
    workspace.write(&format!("{folder}/log.jsonl"), "{\"stage\":\"load\"}\n{\"sta");
    assert_says(&workspace.report(&["runs"]), "Not used: runs/x/qasper/seed-1/log.jsonl:2");
    workspace.write(&format!("{folder}/.replacement/manifest.json"), "{}");
    assert_says(&workspace.report(&["runs"]), "so the earlier run is shown: runs/x/qasper/seed-1.");
    let other = &workspace.seeds("y", &[0.77])[0];
    std::fs::remove_file(workspace.path(&format!("{other}/manifest.json"))).unwrap();
    let markdown = workspace.report(&["runs"]);
    assert_says(&markdown, "Without a manifest, and so left out: runs/y/qasper/seed-1.");
    assert!(!markdown.contains("77.00"), "{markdown}");
    workspace.write(&format!("{folder}/metrics.json"), json!({ "format": 2 }));
    assert_says(&workspace.refusal(&["runs"], &[]), "seed-1/metrics.json: format 2 needs a newer");
}

#[test]
fn a_report_replaces_its_own_files_and_no_others() {
    let workspace = Workspace::new();
    workspace.seeds("led-vanilla", &[0.3]);
    workspace.seeds("mine", &[0.3]);
    workspace.write("out/tables.tex", "by hand");
    assert_says(&workspace.refusal(&["runs"], &[]), "out/tables.tex is not from an earlier report");
    std::fs::rename(workspace.path("out/tables.tex"), workspace.path("out/table-9.csv")).unwrap();

    workspace.report(&["runs"]);
    assert!(workspace.path("out/table-2.csv").exists());
    assert_says(&workspace.refusal(&["out/results.csv"], &[]), "out/results.csv is an input");
    workspace.report(&["runs/mine"]);
    assert!(!workspace.path("out/table-2.csv").exists());
    assert_eq!(workspace.read("out/table-9.csv"), "by hand");
}

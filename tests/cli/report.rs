//! `docstruct report` on real runs. `src/experiment/report/tests/` has the details.

use crate::sandbox::{Sandbox, assert_says, tiny};

#[test]
fn quick_runs_become_tables_tests_and_figures() {
    let sandbox = Sandbox::new();
    let small = "--set tasks.qasper.train.steps=2 --set tasks.qasper.heads.answer.max_tokens=4 \
        --set tasks.probing.fit.epochs=2 --set encoder.max_tokens=2000";
    for recipe in ["longt5-vanilla", "longt5-tok-sep"] {
        sandbox.succeeds(&format!(
            "run {} {small} --task qasper --task probing --seed 1",
            tiny(recipe)
        ));
    }
    let output = sandbox.succeeds("report runs");
    assert_eq!(output.stdout, sandbox.read("report/tables.md"));
    assert_says(&output.stderr, "No test on qasper against longt5-vanilla@quick: one seed cannot");
    assert_says(&output.stderr, "4 runs of 2 configurations on 2 tasks. Open report/report.html\n");

    let score =
        &sandbox.json("runs/longt5-tok-sep@quick/probing/seed-1/metrics.json")["test"]["sibling"];
    let score = score.as_f64().unwrap();
    let row = format!("\nlongt5,tok-sep,probing,1,sibling,{score},longt5-tok-sep@quick,test\n");
    assert_says(&sandbox.read("report/results.csv"), &row);
    let comparisons = sandbox.read("report/comparisons.csv");
    // Two metrics and seven probes, without a test from one seed.
    assert_eq!(comparisons.matches(",,,,,,").count(), 9, "{comparisons}");
    let page = sandbox.read("report/report.html");
    for id in
        ["table-2", "figure-6", "figure-8-longt5", "curves-qasper-longt5", "curves-probing-longt5"]
    {
        assert_says(&page, &format!("id=\"{id}\""));
    }

    assert_says(&sandbox.fails(2, "report runs --baseline longt5-vanila"), "did you mean");
    assert_says(&sandbox.fails(2, "report nowhere"), "nowhere: No such file");
}

//! Which runs are pooled and compared, and by which test.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::{Workspace, assert_says};

/// One seed whose documents, named from `first`, each get `hits` of 10.
fn tallied(workspace: &Workspace, recipe: &str, seed: u64, first: usize, hits: &[u32]) -> String {
    let score = f64::from(hits.iter().sum::<u32>()) / (10 * hits.len()) as f64;
    let folder = workspace.run(recipe, "qasper", seed, json!({ "test": { "answer_f1": score } }));
    let tally = |(id, hits): (usize, _)| (id.to_string(), json!({ "answer_f1": [[hits, 10]] }));
    let test: Map<String, Value> = (first..).zip(hits).map(tally).collect();
    workspace.write(&format!("{folder}/tallies.json"), json!({ "format": 1, "test": test }));
    folder
}

/// 24 documents that gain `gain` hits on average, and one more or less in turn.
fn hits(gain: u32) -> Vec<u32> {
    (0..24).map(|index| index % 5 + gain + if gain > 0 { 2 * (index % 2) } else { 1 }).collect()
}

#[test]
fn the_test_depends_on_what_the_runs_hold() {
    let workspace = Workspace::new();
    for seed in [1, 2] {
        tallied(&workspace, "led-vanilla", seed, 0, &hits(0));
        tallied(&workspace, "led-tok-sep", seed, 0, &hits(1));
        // Unpaired, the documents' difficulty hides a gain.
        tallied(&workspace, "led-tok-depth", seed, 100, &hits(1)[..10]);
        let other = tallied(&workspace, "led-emb-type", seed, 0, &hits(3));
        workspace.edit_manifest(&other, |it| it["identity"]["data"]["test"] = "c".into());
    }
    workspace.seeds("led-tok-type", &[0.4, 0.5]);
    tallied(&workspace, "led-emb-depth", 1, 0, &hits(3));
    let markdown = workspace.report(&["runs"]);
    assert_eq!(
        workspace.cells("comparisons", &["recipe", "test", "remarks"]),
        [
            "led-tok-sep paired",
            "led-tok-depth paired other test documents",
            "led-tok-type Welch",
            "led-emb-depth  one seed cannot show the noise between seeds",
            "led-emb-type  other test data; the two scores measure different things",
        ]
    );
    // By hand: gains of 0 and 20 points have a standard error of 10 / sqrt(23), and t(23) has 95%
    // within 2.069.
    assert_says(&markdown, "| led-tok-sep | +10.00 \\* | +5.69 to +14.31 | < 0.001 | < 0.001 |");
    let [p, corrected] =
        ["p", "holm_p"].map(|it| workspace.cells("comparisons", &[it])[0].parse::<f64>());
    assert_eq!(corrected.unwrap(), 3.0 * p.unwrap());
    assert_eq!(workspace.cells("table-2", &["significant"]), ["", "yes", "", "", "", ""]);
}

#[test]
fn one_seed_is_enough_only_for_a_baseline_without_a_model() {
    let workspace = Workspace::new();
    let baseline = tallied(&workspace, "bm25", 1, 0, &hits(0));
    (1..=2).for_each(|seed| drop(tallied(&workspace, "mine", seed, 0, &hits(1))));
    let markdown = workspace.try_report(&["runs"], &["bm25"]).unwrap();
    assert_says(&markdown, "No test on qasper against bm25: one seed cannot show");
    assert!(!markdown.contains("\\*"), "{markdown}");
    workspace
        .edit_manifest(&baseline, |it| it["identity"]["baselines"] = json!({ "evidence": {} }));
    assert_says(
        &workspace.try_report(&["runs"], &["bm25"]).unwrap(),
        "+10.00 \\* | +5.69 to +14.31",
    );
}

#[test]
fn a_few_documents_get_no_test() {
    for (documents, others) in [(1, 0), (9, 0), (2, 30)] {
        let workspace = Workspace::new();
        for (recipe, seed) in ["led-vanilla", "led-tok-sep"].into_iter().cartesian_product(1..=3) {
            let gain = if recipe == "led-vanilla" { 0 } else { seed as u32 };
            let name =
                tallied(&workspace, recipe, seed, 0, &hits(gain)[..documents]) + "/tallies.json";
            // Documents without an example of this metric.
            let mut tallies: Value = serde_json::from_str(&workspace.read(&name)).unwrap();
            (0..others).for_each(|id| tallies["test"][format!("x{id}")] = json!({}));
            workspace.write(&name, tallies);
        }
        assert_says(
            &workspace.report(&["runs"]),
            &format!("led-vanilla: only {documents} document"),
        );
        assert_eq!(workspace.cells("comparisons", &["low", "high", "p", "holm_p"]), [""]);
    }
}

#[test]
fn a_baseline_on_the_same_data_goes_before_a_nearer_one_on_older_data() {
    let workspace = Workspace::new();
    workspace.seeds("led-tok-sep", &[0.4]);
    let stale = &workspace.seeds("led-vanilla", &[0.1])[0];
    workspace.edit_manifest(stale, |it| it["identity"]["data"]["test"] = "old".into());
    workspace.edit_manifest(&workspace.seeds("new", &[0.3])[0], |it| {
        it["recipe"] = "led-vanilla".into()
    });
    workspace.report(&["runs"]);
    assert_eq!(workspace.cells("comparisons", &["baseline"]), ["led-vanilla [new]"]);
}

#[test]
fn tallies_that_contradict_the_score_are_not_used() {
    let workspace = Workspace::new();
    tallied(&workspace, "led-vanilla", 1, 0, &[1, 2]);
    tallied(&workspace, "led-tok-sep", 1, 0, &[2, 3]);
    workspace.seeds("led-tok-sep", &[0.9]);
    let markdown = workspace.report(&["runs"]);
    assert_says(&markdown, "tallies.json, test: its answer_f1 comes to 0.250000, but");
    assert_says(&markdown, "No test on qasper against led-vanilla");
}

#[test]
fn other_data_or_length_is_flagged_and_other_data_is_not_ranked() {
    let workspace = Workspace::new();
    workspace.seeds("led-vanilla", &[0.3]);
    workspace.seeds("led-tok-sep", &[0.4]);
    let short = &workspace.seeds("led-tok-depth", &[0.5])[0];
    workspace.edit_manifest(short, |it| it["identity"]["encoder"]["max_tokens"] = 256.into());
    let other = &workspace.seeds("led-tok-type", &[0.9])[0];
    workspace
        .edit_manifest(other, |it| it["identity"]["data"] = json!({ "train": "x", "test": "y" }));
    workspace.report(&["runs"]);
    assert_eq!(
        workspace.cells("table-2", &["infusion", "rank", "notes"]),
        [
            "vanilla",
            "tok-sep second",
            "tok-depth best Against led-vanilla: up to 256 tokens, not 512.",
            "tok-type  Against led-vanilla: other test data; other training or dev data.",
        ]
    );
    assert_says(&workspace.records("comparisons")[1]["remarks"], "up to 256 tokens, not 512");
}

#[test]
fn only_runs_that_differ_in_nothing_but_the_seed_are_pooled() {
    let workspace = Workspace::new();
    let name = |it: &mut Value| it["recipe"] = "led-vanilla".into();
    workspace.edit_manifest(&workspace.seeds("a", &[0.2])[0], name);
    let second = workspace.run("b", "qasper", 2, json!({ "test": { "answer_f1": 0.4 } }));
    workspace.edit_manifest(&second, name);
    // A setting that older runs lack, at its default.
    workspace.edit_manifest(&second, |it| it["identity"]["graph"] = Value::Null);
    workspace.edit_manifest(&workspace.seeds("copy", &[0.2])[0], name);
    let long = workspace.run("long", "qasper", 3, json!({ "test": { "answer_f1": 0.8 } }));
    workspace.edit_manifest(&long, name);
    workspace.edit_manifest(&long, |it| it["identity"]["encoder"]["max_tokens"] = 1024.into());
    workspace.write(
        "old.csv",
        "model,infusion,dataset,seed,metric,value\nled,vanilla,qasper,4,answer_f1,0.1",
    );

    let markdown = workspace.report(&["runs", "runs/a", "old.csv"]);
    assert_eq!(
        workspace.cells("scores-qasper-test", &["recipe", "mean", "seeds"]),
        ["led-vanilla [old.csv] 10.00 1", "led-vanilla [a] 30.00 2", "led-vanilla [long] 80.00 1"]
    );
    assert_says(&markdown, "runs/long/qasper/seed-3 differ in encoder.max_tokens.");
    assert_says(&markdown, "old.csv and runs/a/qasper/seed-1 are not known to share their data");
    assert_says(&markdown, "Counted once: runs/copy/qasper/seed-1 is the same run as runs/a/");
}

#[test]
fn seeds_of_one_folder_that_differ_get_rows_of_their_own() {
    let workspace = Workspace::new();
    let folders = workspace.seeds("led-vanilla", &[0.2, 0.4]);
    workspace.edit_manifest(&folders[1], |it| it["identity"]["data"]["test"] = "c".into());
    workspace.report(&["runs"]);
    assert_eq!(workspace.cells("table-2", &["infusion"]), ["vanilla [seed-1]", "vanilla [seed-2]"]);
}

#[test]
fn runs_that_another_release_scored_in_another_way_are_not_pooled_or_ranked() {
    let workspace = Workspace::new();
    for (folder, protocol) in workspace.seeds("led-vanilla", &[0.2, 0.4]).iter().zip(["old", "new"])
    {
        workspace.edit_manifest(folder, |it| it["protocol"] = protocol.into());
    }
    assert_says(&workspace.report(&["runs"]), "differ in task.protocol");
    assert_eq!(
        workspace.cells("table-2", &["mean", "rank", "notes"]),
        ["20.00", "40.00  Against led-vanilla [seed-1]: scored in another way."]
    );
}

#[test]
fn each_recipe_meets_its_nearest_baseline() {
    let workspace = Workspace::new();
    let recipes = [
        "led-vanilla",
        "led-vanilla@quick",
        "led-vanilla@quick,lr=1",
        "led-tok-sep",
        "led-tok-sep@quick,lr=1",
        "led-tok-sep@quick,lr=2",
        "longt5-vanilla",
        "longt5-tok-sep",
        "mine",
    ];
    recipes.iter().for_each(|recipe| drop(workspace.seeds(recipe, &[0.3, 0.4])));
    assert_says(&workspace.report(&["runs"]), "on qasper for mine; name one with --baseline");
    let pairs = || {
        workspace.cells("comparisons", &["recipe", "baseline"]).into_iter().sorted().collect_vec()
    };
    assert_eq!(
        pairs(),
        [
            "led-tok-sep led-vanilla",
            "led-tok-sep@quick,lr=1 led-vanilla@quick,lr=1",
            "led-tok-sep@quick,lr=2 led-vanilla@quick",
            "longt5-tok-sep longt5-vanilla",
        ]
    );
    for named in ["mine", "led-vanilla@quick"] {
        workspace.try_report(&["runs"], &[named]).unwrap();
        let others = recipes.iter().filter(|&&recipe| recipe != named);
        assert_eq!(
            pairs(),
            others.map(|recipe| format!("{recipe} {named}")).sorted().collect_vec()
        );
    }
    assert_says(&workspace.refusal(&["runs"], &["mien"]), "called `mien`; did you mean `mine`?");
}

#[test]
fn overrides_match_as_sets_and_a_doubtful_or_missing_pairing_is_named() {
    let workspace = Workspace::new();
    for recipe in [
        "led-vanilla,steps=100",
        "led-vanilla,steps=1000",
        "led-tok-sep,emb=[a,b],steps=1000",
        "led-tok-type@published,steps=100",
        "fid",
        "sdhg",
        "sdhg-flat",
    ] {
        workspace.seeds(recipe, &[0.3, 0.4]);
    }
    let markdown = workspace.report(&["runs"]);
    assert_eq!(
        workspace.cells("comparisons", &["recipe", "baseline"]).into_iter().sorted().collect_vec(),
        [
            "led-tok-sep,emb=[a,b],steps=1000 led-vanilla,steps=1000",
            "led-tok-type@published,steps=100 led-vanilla,steps=100",
            "sdhg fid",
            "sdhg-flat sdhg",
        ]
    );
    assert_eq!(markdown.matches("which has another profile").count(), 1);
    assert_says(&markdown, "led-vanilla,steps=1000 are each a baseline");
}

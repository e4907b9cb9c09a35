//! Cross-validation with `data.folds`.

use serde_json::Value;

use crate::fault::{Fault, Moment};
use crate::sandbox::{Sandbox, assert_says};
use crate::urgency::{MODEL, RUN, project};

/// The project of [`project`] in three folds.
pub fn folded() -> Sandbox {
    let sandbox = project();
    sandbox.write("own.toml", sandbox.read("own.toml").replace("resplit = {}", "folds = 3"));
    sandbox
}

pub fn predictions(sandbox: &Sandbox, folder: &str, split: &str) -> Vec<Value> {
    sandbox.json_lines(&format!("{folder}/predictions-{split}.jsonl"))
}

pub fn ids(records: &[Value]) -> Vec<usize> {
    records.iter().map(|record| record["id"].as_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn folds_are_pooled_continued_and_compared_and_the_model_has_seen_them_all() {
    let sandbox = folded();
    let (kill, second) = (Fault::Signal(libc::SIGKILL), Moment::logging("train", 1).nth(2));
    sandbox.suffers(kill, &second, "run own.toml");
    let log = sandbox.succeeds("run own.toml").stderr;
    assert!(!log.contains("fold 1 of 3\n") && log.contains("fold 2 of 3\n"), "{log}");
    assert_eq!(sandbox.leftovers(), [] as [std::path::PathBuf; 0]);

    let pooled = predictions(&sandbox, RUN, "test");
    assert!(ids(&pooled).into_iter().eq(0..20));
    let hits = (0..20).filter(|&id| pooled[id]["label"] == ["a", "b"][id % 2]).count();
    let scores = sandbox.json(&format!("{RUN}/metrics.json"));
    assert_eq!(scores["test"]["accuracy"], hits as f64 / 20.0);
    assert!(scores["dev"]["accuracy"].is_number());
    assert_eq!(predictions(&sandbox, RUN, "dev").len(), 9);

    let baseline = "run own.toml --seed 7 --out majority --set tasks.own.heads=false \
                    --set tasks.own.train=false --set tasks.own.baselines.label=majority";
    sandbox.succeeds(baseline);
    for fold in 1..=3 {
        let [own, other] =
            [RUN, "majority/own/seed-7"].map(|run| format!("{run}/folds/fold-{fold}"));
        assert!(!sandbox.path(&format!("{own}/model")).exists());
        let tested = predictions(&sandbox, &own, "test");
        assert!(tested.iter().all(|record| pooled.contains(record)));
        assert_eq!(ids(&tested), ids(&predictions(&sandbox, &other, "test")));
    }
    let [own, other] = [RUN, "majority/own/seed-7"]
        .map(|run| sandbox.json(&format!("{run}/manifest.json"))["identity"]["data"].take());
    assert_eq!(own, other);

    assert_says(&sandbox.fails(2, &format!("evaluate {MODEL}")), "trained on every test example");
    assert_says(&sandbox.succeeds("run own.toml").stderr, "already finished");
    assert_says(&sandbox.fails(2, "run own.toml --set tasks.own.data.folds=2"), "`folds`");
}

#[test]
fn without_training_one_pass_predicts_all_folds() {
    let sandbox = folded();
    let log =
        sandbox.succeeds("run own.toml --set tasks.own.train=false --set tasks.own.data.limit=12");
    assert!(!log.stderr.contains("fold 1"), "{}", log.stderr);
    let [dev, test] = ["dev", "test"].map(|split| predictions(&sandbox, RUN, split));
    assert!((dev.len(), test.len()) == (6, 12) && dev.iter().all(|it| test.contains(it)));
    let scores = sandbox.succeeds(&format!("evaluate {MODEL}")).json();
    assert_eq!(scores["test"], sandbox.json(&format!("{RUN}/metrics.json"))["test"]);
}

#[test]
fn folds_exclude_resplit_and_probing() {
    let sandbox = folded();
    let resplit = sandbox.fails(2, "check own.toml --set tasks.own.data.resplit={}");
    assert_says(&resplit, "`folds` and `resplit` both divide");
    let probing = "check led-vanilla --set tasks.probing.data.folds=5";
    assert_says(&sandbox.fails(2, probing), "cannot be pooled");
}

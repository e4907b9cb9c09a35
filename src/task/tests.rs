//! The general tasks' metrics against what rouge-score, scikit-learn and SciPy give.

use std::sync::Arc;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::*;
use crate::Registry;
use crate::document::Document;
use crate::support::files;
use crate::testing::fixture;

fn parsed<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

/// `fill` turns one example's recorded prediction and gold into a record and a reference.
fn check(
    name: &str,
    task: Value,
    fill: impl Fn([&Value; 2], &Document, &mut Record, &mut Reference),
) {
    let task =
        Registry::builtin().tasks.build(&parsed::<crate::component::Choice<()>>(&task)).unwrap();
    let recorded: Value = files::read_json(&fixture("tasks/metrics.json")).unwrap();
    let document = Arc::new(Document::of_paragraphs("d", &["text"; 6]).unwrap());
    for case in recorded[name].as_array().unwrap() {
        let pairs = match case["predicted"].as_array() {
            Some(all) => all.iter().zip(case["gold"].as_array().unwrap()).collect_vec(),
            None => vec![(&case["predicted"], &case["gold"])],
        };
        let (mut examples, mut records) = (Vec::new(), Vec::new());
        for (predicted, gold) in pairs {
            let (mut record, mut reference) = Default::default();
            fill([predicted, gold], &document, &mut record, &mut reference);
            examples.push(Example::new(String::new(), document.clone(), None, vec![reference]));
            records.push(record);
        }
        let (scores, expected) =
            (task.score(&examples, &records).unwrap(), parsed::<Metrics>(&case["scores"]));
        assert_eq!(scores.len(), expected.len());
        for (metric, value) in expected {
            assert!(
                (scores[&metric] - value).abs() < 1e-9,
                "{metric} is {} in {case}",
                scores[&metric]
            );
        }
    }
}

fn names(classes: &Value) -> Vec<String> {
    classes.as_array().unwrap().iter().map(Value::to_string).collect()
}

#[test]
fn rouge_equals_rouge_score() {
    check("rouge", json!({ "type": "summarization" }), |[own, gold], _, record, reference| {
        (record.summary, reference.summaries) = (parsed(own), parsed(gold));
    });
}

#[test]
fn f1_of_several_labels_equals_scikit_learn() {
    let task = json!({ "type": "classification", "labels": [0, 1, 2, 3, 4], "multi_label": true });
    check("multi_label", task, |[own, gold], _, record, reference| {
        (record.labels, reference.labels) = (Some(names(own)), Some(names(gold)));
    });
}

#[test]
fn scores_of_node_labels_equal_scikit_learn() {
    let task = json!({ "type": "node-classification", "labels": [0, 1, 2, 3, 4] });
    check("node_labels", task, |[own, gold], document, record, reference| {
        let nodes = || document.reading_order()[1..].iter().copied();
        let ids = nodes().map(|node| document.node(node).id().to_owned());
        record.node_labels = Some(ids.zip(names(own)).collect());
        reference.node_labels = nodes().zip(names(gold)).collect();
    });
}

#[test]
fn errors_and_correlations_equal_scipy() {
    check("regression", json!({ "type": "regression" }), |[own, gold], _, record, reference| {
        (record.value, reference.value) = (own.as_f64(), gold.as_f64());
    });
}

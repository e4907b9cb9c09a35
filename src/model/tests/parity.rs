//! The same numbers as transformers and PyTorch.

use serde::Deserialize;

use super::*;
use crate::data::input::NodeSpan;
use crate::support::files;
use crate::train::optimizer::{AdamW, Place};

pub(super) fn matches_transformers(name: &str, lengths: &[usize]) {
    let (model, document) =
        (language_model(&fixture("checkpoints").join(name), &[]).unwrap(), document(0));
    for length in lengths {
        let case = expected(&format!("{name}/{length}.safetensors"));
        let check = |actual: &Tensor, key: &str| {
            assert_close(actual, &case.get(key).unwrap(), &format!("{name}/{length} {key}"))
        };
        let (input, labels) = (
            input_of(ids(&case, "input_ids"), ids(&case, "globals")[0] as usize),
            ids(&case, "labels"),
        );

        let layers = tch::no_grad(|| model.layer_states(&input, &model.evaluation()));
        assert_eq!(layers.len(), 2);
        layers
            .iter()
            .enumerate()
            .for_each(|(index, states)| check(states, &format!("layer.{index}")));
        check(&model.teacher_forced_logits(&input, &labels), "logits");

        for (key, beams, length_penalty) in
            [("greedy", 1, 1.0), ("beams", 4, 1.0), ("beams_long", 3, 2.0)]
        {
            let generated =
                model.generate(&input, Search::plain(beams, 20, length_penalty)).unwrap();
            assert_eq!(generated, ids(&case, key), "{name}/{length} {key}");
        }

        let sample = Sample {
            document: &document,
            input,
            targets: [("answer".to_owned(), Target::Tokens(labels))].into(),
        };
        let (_, gradients) = model.gradients(&sample, 0, false);
        assert_eq!(
            gradients.len(),
            case.names().iter().filter(|key| key.starts_with("grad.")).count()
        );
        gradients
            .iter()
            .for_each(|(parameter, gradient)| check(gradient, &format!("grad.{parameter}")));
    }
}

/// The windows are 8 and 16, and the heads so small that both ways of global attention are used.
#[test]
fn led() {
    matches_transformers("led", &[1, 7, 8, 9, 17, 50, 203]);
}

/// The radius is 5 and the global block 4.
const T5_LENGTHS: [usize; 4] = [3, 13, 50, 131];

#[test]
fn t5_with_a_tied_head() {
    matches_transformers("t5", &T5_LENGTHS);
}

#[test]
fn t5_with_gates_and_its_own_head() {
    matches_transformers("flan", &T5_LENGTHS);
}

#[test]
fn longt5_local() {
    matches_transformers("longt5-local", &T5_LENGTHS);
}

#[test]
fn longt5_transient_global() {
    matches_transformers("longt5-tglobal", &T5_LENGTHS);
}

#[test]
fn extended_bart_is_bart_within_the_window() {
    let (model, case) =
        (language_model(&fixture("checkpoints/bart"), &[]).unwrap(), expected("bart.safetensors"));
    for globals in [0, 3, 9] {
        let input = input_of(ids(&case, "input_ids"), globals);
        assert_close(&model.encode(&input), &case.get("hidden").unwrap(), "hidden");
        assert_close(
            &model.teacher_forced_logits(&input, &ids(&case, "labels")),
            &case.get("logits").unwrap(),
            "logits",
        );
    }
}

#[derive(Deserialize)]
struct Curve {
    examples: Vec<CurveExample>,
    losses: Vec<f64>,
}

#[derive(Deserialize)]
struct CurveExample {
    ids: Vec<u32>,
    globals: usize,
    depth: Vec<u32>,
    anchors: Vec<usize>,
    evidence: Vec<u8>,
    labels: Vec<u32>,
}

impl CurveExample {
    fn sample<'a>(&self, document: &'a Document) -> Sample<'a> {
        let nodes = document.reading_order().iter().copied();
        let spans = nodes.clone().zip(&self.anchors).map(|(node, &start)| NodeSpan {
            node,
            tokens: start..start + 1,
            anchor: start,
            is_candidate: true,
        });
        let input = ModelInput {
            nodes: spans.collect(),
            signals: vec![self.depth.clone()],
            ..input_of(self.ids.clone(), self.globals)
        };
        let evidence = nodes
            .zip(&self.evidence)
            .filter(|(_, label)| **label == 1)
            .map(|(node, _)| node)
            .collect();
        let targets = [
            ("answer".to_owned(), Target::Tokens(self.labels.clone())),
            ("evidence".to_owned(), Target::Nodes(evidence)),
        ];
        Sample { document, input, targets: targets.into() }
    }
}

#[test]
fn twenty_adamw_steps_of_the_infused_model_follow_pytorch() {
    let sets = [
        "encoder.dropout=0",
        "infusion={emb=['depth'], tok=['type']}",
        "tasks.qasper.heads.evidence.class_weights=[1, 3]",
    ];
    let (model, document) = (tiny("led", "qasper", &sets), document(30));
    model.parameters.restore(&expected("training/start.safetensors"), |_| true).unwrap();
    let curve: Curve = files::read_json(&fixture("expected/training/curve.json")).unwrap();
    let settings = serde_json::from_str(r#"{"lr": 3e-3, "clip": 1.0}"#).unwrap();
    let mut optimizer = AdamW::new(settings, &model.parameters);
    assert_eq!(curve.losses.len(), 20);
    for (step, (batch, expected)) in curve.examples.chunks(2).cycle().zip(curve.losses).enumerate()
    {
        let learn = |example: &CurveExample| {
            model.learn(&example.sample(&document), 0.5, Seed(0), false).unwrap().unwrap()
        };
        let loss: f64 = batch.iter().map(|example| learn(example).double_value(&[])).sum();
        assert!((loss - expected).abs() < TOLERANCE, "step {step}: {loss}, not {expected}");
        optimizer.step(Place { done: step, warmup: 5, steps: 20 }, optimizer.gradient_norm());
    }
}

//! What must hold whatever the weights.

use super::*;
use crate::nn::device::as_on_a_gpu;
use crate::train::{Objective, Samples, Training};

const INFUSED: &str = "infusion={emb=['depth'], tok=['type']}";

#[test]
pub(super) fn activation_checkpointing_keeps_gradients_with_dropout_on() {
    let document = document(8);
    for (name, task) in itertools::iproduct!(CHECKPOINTS, ["qasper", "evidence-inference"]) {
        let model = tiny(name, task, &[INFUSED]);
        let sample = model.sample(&document);
        let ((loss, plain), (same_loss, recomputed)) =
            (model.gradients(&sample, 1, false), model.gradients(&sample, 1, true));
        assert_eq!(loss, same_loss);
        assert_ne!(loss, model.gradients(&sample, 2, false).0, "dropout is off");
        for (parameter, gradient) in &plain {
            // Gradients that gather from several layers are summed in another order.
            assert!(
                max_difference(&recomputed[parameter], gradient) < 1e-6,
                "{name} {task} {parameter}"
            );
        }
        for parameter in ["infusion.depth.weight", "heads.evidence.hidden.weight"] {
            assert!(plain[parameter].norm().double_value(&[]) > 0.0, "{name} {task} {parameter}");
        }
    }
}

#[test]
pub(super) fn bf16_tracks_fp32_and_keeps_fp32_weights() {
    let document = document(8);
    for (name, checkpointing) in itertools::iproduct!(CHECKPOINTS, [false, true]) {
        let [(loss, exact), (rough_loss, rough)] = ["fp32", "bf16"].map(|precision| {
            let model = tiny(name, "qasper", &[INFUSED, &format!("runtime.precision={precision}")]);
            let sample = model.sample(&document);
            assert_eq!(model.predict(&document, &sample.input).unwrap().len(), 2);
            model.gradients(&sample, 1, checkpointing)
        });
        assert!(
            loss != rough_loss && (loss - rough_loss).abs() < 0.02 * loss,
            "{name}: {loss} and {rough_loss}"
        );
        assert!(rough.values().all(|gradient| gradient.kind() == tch::Kind::Float));
        let flat = |gradients: &HashMap<String, Tensor>| {
            Tensor::cat(&exact.keys().map(|key| gradients[key].reshape(-1)).collect::<Vec<_>>(), 0)
        };
        let similarity =
            Tensor::cosine_similarity(&flat(&exact), &flat(&rough), 0, 1e-12).double_value(&[]);
        assert!(similarity > 0.98, "{name}: {similarity}");
    }
}

#[test]
fn a_segment_gets_the_same_states_alone_and_among_others() {
    let parts = [
        input_of((5..60).collect(), 3),
        input_of((70..77).collect(), 1),
        input_of((100..190).collect(), 6),
    ];
    let packed = ModelInput {
        ids: parts.iter().flat_map(|part| part.ids.clone()).collect(),
        segments: parts.iter().map(|part| part.segments[0]).collect(),
        ..ModelInput::default()
    };
    for name in CHECKPOINTS {
        let model = tiny(name, "qasper", &[]);
        assert_close(
            &model.encode(&packed),
            &Tensor::cat(&parts.each_ref().map(|part| model.encode(part)), 0),
            name,
        );
    }
}

/// Past 1,024 tokens, a CPU takes rows in chunks.
#[test]
fn training_and_prediction_get_the_same_states() {
    let document = document(130);
    for name in ["bart", "longt5-tglobal"] {
        let model =
            tiny(name, "qasper", &[INFUSED, "encoder.dropout=0", "encoder.max_tokens=1500"]);
        let input = model.sample(&document).input;
        assert_eq!(input.ids.len(), 1500);
        let training = crate::nn::Pass::training(model.blueprint.spec.precision, Seed(0), false);
        assert_close(&model.layer_states(&input, &training)[1], &model.encode(&input), name);
        assert_close(&as_on_a_gpu(|| model.encode(&input)), &model.encode(&input), name);
    }
}

#[test]
fn every_head_runs_past_the_decoders_positions() {
    let document = document(20);
    for task in ["qasper", "evidence-inference"] {
        let model = tiny("led", task, &[]);
        let mut sample = model.sample(&document);
        sample.targets["answer"] = Target::Text("a long answer ".repeat(50));
        assert!(Some(sample.input.ids.len()) > model.blueprint.info.max_target_tokens);
        assert!(model.gradients(&sample, 0, false).0.is_finite());
        assert_eq!(model.predict(&document, &sample.input).unwrap().len(), 2);
    }
}

#[test]
fn led_classifies_from_its_first_token_and_t5_from_its_decoder() {
    let document = document(4);
    for name in ["led", "longt5-tglobal"] {
        let model = tiny(name, "evidence-inference", &[]);
        let tensors: HashMap<_, _> = model.parameters.all().into_iter().collect();
        assert_eq!(tensors.keys().any(|key| key.contains("decoder")), name != "led");
        let input = model.sample(&document).input;
        let tokens = model.encode(&input);
        let state = if name == "led" {
            tokens.get(0)
        } else {
            let (prompt, start) = (Prompt::of_memory(tokens), indices([0], device()));
            model.backbone.decoder_states(&prompt, &start, &model.evaluation()).unwrap().get(0)
        };
        let layer = |name: &str, input: Tensor| {
            tensors[&format!("heads.label.{name}.weight")].mv(&input)
                + &tensors[&format!("heads.label.{name}.bias")]
        };
        let by_hand = layer("output", layer("hidden", state).tanh()).softmax(0, None);
        let crate::Output::Class(probabilities) =
            &model.predict(&document, &input).unwrap()["label"]
        else {
            panic!("not a class")
        };
        assert_close(&Tensor::from_slice(probabilities), &by_hand, name);
    }
}

#[test]
fn balanced_weights_are_the_other_classs_count_plus_one() {
    let document = document(4);
    let loss = |weights: &str| {
        let sets = [
            "tasks.qasper.heads.answer=false",
            &format!("tasks.qasper.heads.evidence.class_weights={weights}"),
        ];
        let model = tiny("led", "qasper", &sets);
        model.loss(&model.sample(&document)).unwrap()
    };
    assert_eq!(loss("balanced"), loss("[2, 4]"));
    assert_ne!(loss("balanced"), loss("false"));
}

#[test]
fn infusion_adds_the_parameters_of_table_5_with_the_papers_deviation() {
    let count = |sets: &[&str]| tiny("led", "qasper", sets).parameters.count();
    // Vectors of width 16 here, and of 768 in the paper. Tables have one more row, for id 0.
    for (infusion, vectors) in [
        ("tok=['sep']", 1),
        ("tok=['type']", 4),
        ("emb=['type']", 5),
        ("tok=['depth']", 20),
        ("emb=['depth']", 21),
    ] {
        assert_eq!(
            count(&[&format!("infusion.{infusion}")]) - count(&[]),
            vectors * 16,
            "{infusion}"
        );
    }
    for (name, deviation) in [("led", 0.0305), ("longt5-local", 4.875)] {
        let model = tiny(name, "qasper", &["infusion.emb=[{type='depth', max=1000}]"]);
        assert!(
            (model.tables[0].std(true).double_value(&[]) / deviation - 1.0).abs() < 0.03,
            "{name}"
        );
    }
}

/// Judges by a script, and remembers the evidence head's weights at each evaluation.
struct Scripted {
    input: ModelInput,
    targets: crate::task::prediction::Targets,
    document: Document,
    merits: [f64; 4],
    seen: std::cell::RefCell<Vec<Tensor>>,
}

fn last_parameter(model: &Model) -> Tensor {
    model.parameters.all().pop().unwrap().1.detach().copy()
}

impl Objective for Scripted {
    fn samples(&self) -> Samples<'_> {
        let Self { document, input, targets, .. } = self;
        Samples::new(1, move |_, _| Sample {
            document,
            input: input.clone(),
            targets: targets.clone(),
        })
    }

    fn validate(
        &self,
        model: &Model,
        _: crate::train::PredictionLog,
    ) -> Result<Option<(crate::Metrics, f64)>> {
        self.seen.borrow_mut().push(last_parameter(model));
        Ok(Some((crate::Metrics::new(), self.merits[self.seen.borrow().len() - 1])))
    }
}

/// For each validation of a training with these dev `merits`, whether its weights were kept.
fn kept(schedule: &str, merits: [f64; 4]) -> Vec<bool> {
    let (model, folder) = (tiny("led", "qasper", &[]), tempfile::TempDir::new().unwrap());
    let document = document(3);
    let Sample { input, targets, .. } = model.sample(&document);
    let objective = Scripted { input, targets, document, merits, seen: Default::default() };
    let schedule = serde_json::from_str(schedule).unwrap();
    let training = Training {
        stage: "train",
        model: &model,
        objective: &objective,
        schedule: &schedule,
        optimizer: &Default::default(),
        runtime: &Default::default(),
        seed: Seed(0),
    };
    training.run(&folder.path().join("state"), &folder.path().join("log"), "", || Ok(())).unwrap();
    objective.seen.take().iter().map(|seen| seen.equal(&last_parameter(&model))).collect()
}

#[test]
fn training_ends_with_the_later_of_the_best_checkpoints() {
    let schedule = r#"{"steps": 7, "batch": 1, "validate_every": 2}"#;
    assert_eq!(kept(schedule, [0.5, 0.9, 0.9, 0.1]), [false, false, true, false]);
}

#[test]
fn each_epoch_is_validated_until_patience_runs_out() {
    let schedule = r#"{"epochs": 4, "batch": 1, "patience": 2}"#;
    assert_eq!(kept(schedule, [0.5, 0.1, 0.9, 0.1]), [false, false, true, false]);
    assert_eq!(kept(schedule, [0.5, 0.4, 0.1, 0.9]), [true, false, false]);
    assert_eq!(kept(schedule, [0.5, 0.5, 0.5, 0.9]), [false, false, true]);
}

#[test]
fn endpoints_are_each_nodes_first_and_last_state() {
    let (model, document) = (tiny("longt5-local", "qasper", &[]), document(3));
    let input = model.input(&document, None).unwrap();
    let (endpoints, tokens, span) =
        (model.node_endpoints(&input), model.encode(&input), &input.nodes[2].tokens);
    assert_eq!(endpoints.size(), [2, 5, 32]);
    assert!(
        endpoints.get(1).get(2).equal(&Tensor::cat(
            &[tokens.get(span.start as i64), tokens.get(span.end as i64 - 1)],
            0
        ))
    );
}

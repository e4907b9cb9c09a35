//! Packed examples, and the paths that are written for a GPU.

use itertools::iproduct;

use super::*;
use crate::nn::device::as_on_a_gpu;
use crate::train::Step;
use crate::train::optimizer::{AdamW, Place};

#[test]
fn a_gpus_paths_match_transformers() {
    as_on_a_gpu(|| {
        parity::matches_transformers("led", &[1, 9, 50, 203]);
        for name in ["t5", "longt5-local", "longt5-tglobal"] {
            parity::matches_transformers(name, &[3, 131]);
        }
    });
}

#[test]
fn a_gpus_paths_take_bf16_and_activation_checkpointing() {
    as_on_a_gpu(behaviour::bf16_tracks_fp32_and_keeps_fp32_weights);
    as_on_a_gpu(behaviour::activation_checkpointing_keeps_gradients_with_dropout_on);
}

#[test]
fn packed_examples_learn_what_they_learn_one_by_one() {
    let documents = [9, 2, 4].map(document);
    for (name, scope) in iproduct!(CHECKPOINTS, ["document", "node"]) {
        let scope = format!("tasks.qasper.input.scope={scope}");
        let sets =
            ["encoder.dropout=0", "infusion.emb=['depth']", "tasks.qasper.pretrain=false", &scope];
        let model = tiny(name, "qasper", &sets);
        let samples = documents.each_ref().map(|document| model.sample(document));
        let alone = |sample| model.learn(sample, 0.5, Seed(0), false).unwrap().unwrap();
        let (loss, gradients) = (samples.iter().map(alone).sum::<Tensor>(), model.take_gradients());
        let check = |checkpointing| {
            let pass = model.training(Seed(0), checkpointing);
            assert_close(&model.learn_together(&samples, 0.5, pass).unwrap().unwrap(), &loss, name);
            for (parameter, gradient) in model.take_gradients() {
                assert_close(&gradient, &gradients[&parameter], &parameter);
            }
        };
        [false, true].into_iter().for_each(check);
        as_on_a_gpu(|| [false, true].into_iter().for_each(check));
    }
}

#[test]
fn segments_get_the_same_states_in_batches_as_all_at_once() {
    let document = document(130);
    for name in ["led", "longt5-tglobal"] {
        let sets = [
            "infusion.emb=['depth']",
            "tasks.qasper.pretrain=false",
            "tasks.qasper.input.scope=node",
        ];
        let model = tiny(name, "qasper", &sets);
        let input = model.sample(&document).input;
        assert!(input.ids.len() > crate::model::CPU_BATCH_TOKENS);
        let at_once = tch::no_grad(|| model.layer_states(&input, &model.evaluation()));
        for (batched, at_once) in
            itertools::zip_eq(model.infer(&input, Wanted::EveryLayer).into_layers(), at_once)
        {
            assert_close(&batched, &at_once, name);
        }
    }
}

#[test]
fn a_step_that_is_not_finite_changes_no_weight() {
    let (model, document) = (tiny("led", "qasper", &[]), document(3));
    let tensors: HashMap<_, _> = model.parameters.all().into_iter().collect();
    let mut optimizer = AdamW::new(Default::default(), &model.parameters);
    let schedule = serde_json::from_str(r#"{"steps": 2}"#).unwrap();
    let mut changes_weights = |done| {
        let before = tensors["led.shared.weight"].copy();
        let (samples, pass) = ([model.sample(&document)], |_| model.training(Seed(0), false));
        let place = Place { done, warmup: 0, steps: 2 };
        let step = Step::take(&model, &mut optimizer, &schedule, place, &samples, pass).unwrap();
        (step.loss.is_finite(), !tensors["led.shared.weight"].equal(&before))
    };
    assert_eq!(changes_weights(0), (true, true));
    let _ = tensors["heads.evidence.output.bias"].detach().fill_(f64::NAN);
    assert_eq!(changes_weights(1), (false, false));
}

//! Inputs around the window's width, and past the decoder's positions.

use super::*;

#[test]
fn every_layer_gives_a_row_per_token_at_any_length_around_the_window() {
    for name in CHECKPOINTS {
        let model = tiny(name, "qasper", &[]);
        // LED's windows are 8 and 16; LongT5's is 11, and its global block 4.
        for length in 1..=17 {
            let input = input_of((5..5 + length).collect(), 1);
            let layers = tch::no_grad(|| model.layer_states(&input, &model.evaluation()));
            let shapes: Vec<_> = layers.iter().map(Tensor::size).collect();
            assert_eq!(shapes, [[i64::from(length), model.blueprint.info.hidden]; 2], "{name}");
        }
    }
}

#[test]
fn led_classifies_from_its_decoder_past_that_decoders_positions() {
    let document = document(20);
    let model =
        tiny("led", "evidence-inference", &["tasks.evidence-inference.heads.label.state=decoder"]);
    let sample = model.sample(&document);
    assert!(sample.input.ids.len() > model.blueprint.info.max_target_tokens.unwrap());
    let (loss, gradients) = model.gradients(&sample, 0, false);
    assert!(loss.is_finite() && gradients.keys().any(|name| name.contains("decoder")));
    assert_eq!(model.predict(&document, &sample.input).unwrap().len(), 2);
}

//! What beam search keeps between steps, and how it scores its result.

use super::*;

#[test]
fn all_beams_and_steps_share_what_the_first_step_made_of_the_memory() {
    let _no_gradients = tch::no_grad_guard();
    for name in ["led", "t5"] {
        let model = tiny(name, "qasper", &[]);
        let (decoder, pass) = (&model.backbone, model.evaluation());
        let ids = |ids: &[u32]| indices(ids.iter().copied(), model.device);
        let prompt = Prompt::of_memory(model.encode(&input_of((5..40).collect(), 1)));
        let whole = decoder.target_logits(&prompt, &ids(&[2, 8, 6]), &pass).unwrap();

        let mut decoding = decoder.start(&prompt, &pass).unwrap();
        let _ = decoding.step(&ids(&[2]), &ids(&[0]));
        let _ = prompt.memory.shallow_clone().fill_(f64::NAN);
        let _ = decoding.step(&ids(&[7, 8, 9]), &ids(&[0, 0, 0]));
        let logits = decoding.step(&ids(&[6, 5]), &ids(&[1, 2]));
        assert_close(&logits.get(0), &whole.get(2), name);
    }
}

#[test]
fn an_answers_score_is_the_geometric_mean_of_its_tokens_probabilities() {
    // `exp(-loss)` of the sequence that transformers 5.27.1 generates with these settings.
    for (name, expected) in [("led", 0.201036), ("t5", 0.229080)] {
        for penalty in [1, 2] {
            let head = format!(
                "tasks.qasper.heads.answer={{beams=3, max_tokens=10, length_penalty={penalty}}}"
            );
            let model = language_model(&fixture("checkpoints").join(name), &[&head]).unwrap();
            let prediction = model.predict(&document(0), &input_of((5..40).collect(), 0)).unwrap();
            let crate::Output::Answers(answers) = &prediction["answer"] else {
                panic!("no answer")
            };
            assert!((answers[0].score.unwrap() - expected).abs() < 1e-5, "{name}: {answers:?}");
        }
    }
}

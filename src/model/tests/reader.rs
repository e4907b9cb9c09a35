//! A prompt and a verbalizer on the tiny Flan-T5, against transformers.

use super::*;
use crate::data::dataset::evidence_inference::LABELS;
use crate::task::prediction::Output;

const TASK: &str = "evidence-inference";

fn reader(words: [&str; 3]) -> Model {
    reader_with(words, &[])
}

fn reader_with(words: [&str; 3], more: &[&str]) -> Model {
    let words = LABELS.iter().zip(words).map(|(label, words)| format!("'{label}'='{words}'"));
    let words = words.collect::<Vec<_>>().join(", ");
    let sets = [
        "encoder.dropout=0",
        "input.prompt='Read this. {document} Question: {question} Choose one.'",
        &format!("tasks.{TASK}.heads.evidence=false"),
        &format!("tasks.{TASK}.heads.label={{type='verbalizer', weight=1, words={{{words}}}}}"),
    ];
    tiny("flan", TASK, &[&sets, more].concat())
}

fn passage() -> Document {
    Document::of_paragraphs("d", &["We train a model", "on the data set."]).unwrap()
}

#[test]
fn a_verbalizer_gives_the_probabilities_and_gradients_of_transformers() {
    for (case, words) in
        [("distinct", ["a", "the", "data set"]), ("nested", ["data", "the model", "data set"])]
    {
        let (model, document) = (reader(words), passage());
        let file = expected(&format!("reader/{case}.safetensors"));
        assert!(model.new_tensors().is_empty());
        let input = model.input(&document, Some("Which data?")).unwrap();
        assert_eq!(input.ids, ids(&file, "input_ids"));
        let prediction = model.predict(&document, &input).unwrap();
        let Output::Class(ours) = &prediction["label"] else { panic!("{prediction:?}") };
        let theirs = file.get("log_probabilities").unwrap();
        assert_close(&Tensor::from_slice(ours).log(), &theirs, case);

        let targets = [("label".to_owned(), Target::Class(2))].into();
        let sample = Sample { document: &document, input, targets };
        for checkpointing in [false, true] {
            let (loss, gradients) = model.gradients(&sample, 0, checkpointing);
            assert!((loss + theirs.double_value(&[2])).abs() < TOLERANCE);
            for name in ["lm_head.weight", "encoder.block.0.layer.0.SelfAttention.q.weight"] {
                assert_close(&gradients[name], &file.get(name).unwrap(), name);
            }
        }
    }
}

#[test]
fn calibration_starts_from_the_models_probabilities_and_alone_learns_in_a_frozen_model() {
    let own = format!(
        "tasks={{qasper=false, probing=false, {TASK}={{pretrain=false, heads.label.calibrate=true}}}}"
    );
    let sets = ["encoder.learns=nothing", &own];
    let (model, document) = (reader_with(["a", "the", "data set"], &sets), passage());
    let theirs = expected("reader/distinct.safetensors").get("log_probabilities").unwrap();
    let input = model.input(&document, Some("Which data?")).unwrap();
    let targets = [("label".to_owned(), Target::Class(2))].into();
    let (loss, gradients) =
        model.gradients(&Sample { document: &document, input, targets }, 0, false);
    assert!((loss + theirs.double_value(&[2])).abs() < TOLERANCE);
    assert_eq!(gradients.len(), 2);
    // The gradient of cross-entropy is the probabilities minus the one-hot label.
    let error = theirs.exp() - Tensor::from_slice(&[0f32, 0.0, 1.0]);
    assert_close(&gradients["heads.label.calibration.bias"], &error, "bias");
    let outer = error.outer(&(&theirs - theirs.mean(None)));
    assert_close(&gradients["heads.label.calibration.weight"], &outer, "weight");
}

#[test]
fn words_that_cannot_tell_the_labels_apart_are_refused() {
    for (words, reason) in [
        (["a", "the", " a"], "`a` stands twice in the verbalizer's `words`"),
        (["a", "the", "保"], "cannot spell `保`"),
        (["a", "the", ""], "cannot spell ``"),
    ] {
        let (model, document) = (reader(words), passage());
        let input = model.input(&document, Some("Why?")).unwrap();
        let error = model.predict(&document, &input).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    let head = format!("tasks.{TASK}.heads.label={{type='verbalizer', words={{up='A'}}}}");
    let error = try_model(&fixture("checkpoints/flan"), TASK, &[&head]).err().unwrap();
    assert!(error.to_string().contains("`words` for `up`, which is no label"), "{error}");
}

#[test]
fn only_a_yes_no_question_gets_the_likeliest_of_the_listed_answers() {
    let answer = |yes_no: &str, question| {
        let head = format!("tasks.qasper.heads.answer={{max_tokens=4, beams=1, yes_no={yes_no}}}");
        let (model, document) = (tiny("flan", "qasper", &[&head]), passage());
        let input = model.input(&document, Some(question)).unwrap();
        match model.predict(&document, &input).unwrap()["answer"].clone() {
            Output::Answers(answers) => (answers[0].text.clone(), answers[0].score.unwrap()),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(answer("['a', 'the']", "Which data?"), answer("[]", "Which data?"));
    let chosen = answer("['a', 'the']", "Is it a model?");
    assert!(["a", "the"].contains(&chosen.0.as_str()) && chosen.1 > 0.5, "{chosen:?}");
    assert_eq!(answer("['the', 'a']", "Is it a model?").0, chosen.0);
    assert_ne!(answer("[]", "Is it a model?").0, chosen.0);
}

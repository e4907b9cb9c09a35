//! Answers with conditions as one sequence: `[ANS] answer [CON] condition [CON] … [ANS] …`.

use anyhow::Context;

use crate::Result;
use crate::data::dataset::Answer;
use crate::data::input::{AnswerMarkers, Vocabulary};
use crate::task::prediction::{NO_ANSWER, declines};

fn markers(vocabulary: &Vocabulary) -> Result<AnswerMarkers> {
    AnswerMarkers::of(vocabulary).context("the model has no `[ANS]` token")
}

pub(super) fn encode(answers: &[Answer], vocabulary: &Vocabulary) -> Result<Vec<u32>> {
    if answers.is_empty() {
        return vocabulary.encode(NO_ANSWER);
    }
    let (markers, mut ids) = (markers(vocabulary)?, Vec::new());
    for answer in answers {
        let conditions = answer.conditions.iter().map(|text| (markers.condition, text));
        for (marker, text) in [(markers.answer, &answer.text)].into_iter().chain(conditions) {
            ids.push(marker);
            ids.extend(vocabulary.encode_target(&vocabulary.continued(text.trim()))?);
        }
    }
    Ok(ids)
}

/// Reads answers from any sequence. Text before the first `[ANS]` counts as an answer, and empty
/// answers and conditions are dropped.
pub(super) fn decode(ids: &[u32], vocabulary: &Vocabulary) -> Result<Vec<Answer>> {
    let (markers, mut answers) = (markers(vocabulary)?, Vec::new());
    for (index, part) in ids.split(|&id| id == markers.answer).enumerate() {
        let texts = part.split(|&id| id == markers.condition).map(|ids| vocabulary.decode(ids));
        let mut conditions = texts.collect::<Result<Vec<_>>>()?;
        let text = conditions.remove(0);
        conditions.retain(|condition| !condition.is_empty());
        let is_refusal = index == 0 && declines(&text);
        if !text.is_empty() && !is_refusal {
            answers.push(Answer { text, conditions, score: None });
        }
    }
    Ok(answers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::tiny_blueprint;

    fn answer(text: &str, conditions: &[&str]) -> Answer {
        Answer {
            score: None,
            text: text.to_owned(),
            conditions: conditions.iter().map(|text| text.to_string()).collect(),
        }
    }

    #[test]
    fn answers_come_back_and_a_marker_in_their_text_stays_text() {
        let blueprint = tiny_blueprint("led-conditionalqa", "led", &[]);
        let vocabulary = blueprint.inputs.vocabulary();
        for answers in [
            vec![],
            vec![answer("unanswerable", &[])],
            vec![answer("yes", &["you live here", "a [ANS] b [CON] c"]), answer("no", &[])],
        ] {
            assert_eq!(
                decode(&encode(&answers, vocabulary).unwrap(), vocabulary).unwrap(),
                answers
            );
        }
    }

    #[test]
    fn malformed_output_gives_what_can_be_read() {
        let blueprint = tiny_blueprint("fid", "t5", &[]);
        let vocabulary = blueprint.inputs.vocabulary();
        let read = |text: &str| {
            let ids = |word| {
                vocabulary
                    .added_id(word)
                    .map_or_else(|| vocabulary.encode(word).unwrap(), |id| vec![id])
            };
            decode(&text.split(' ').flat_map(ids).collect::<Vec<_>>(), vocabulary).unwrap()
        };
        assert_eq!(read("yes [CON] data [ANS] no"), [answer("yes", &["data"]), answer("no", &[])]);
        assert_eq!(
            read("[CON] data [ANS] [ANS] no [SEP] [CON] [CON] test [CON]"),
            [answer("no", &["test"])]
        );
        assert_eq!(read("[ANS]"), []);
        assert_eq!(read("unanswerable."), []);
        assert_eq!(read("not unanswerable"), [answer("not unanswerable", &[])]);
    }

    #[test]
    fn fuzzed_output_gives_answers_without_empty_parts() {
        use proptest::prelude::*;

        let blueprint = tiny_blueprint("led-conditionalqa", "led", &[]);
        let vocabulary = blueprint.inputs.vocabulary();
        let markers = markers(vocabulary).unwrap();
        // A model's embedding may have more rows than its tokenizer has tokens.
        let id = prop_oneof![
            Just(markers.answer),
            Just(markers.condition),
            0..vocabulary.size() as u32 + 9
        ];
        proptest!(crate::testing::fuzzing::config(), |(ids in prop::collection::vec(id, 0..30))| {
            let answers = decode(&ids, vocabulary).unwrap();
            prop_assert!(answers.len() <= 1 + ids.iter().filter(|&&id| id == markers.answer).count());
            let mut parts = answers.iter().flat_map(|answer| answer.conditions.iter().chain([&answer.text]));
            prop_assert!(parts.all(|part| !part.is_empty() && part == part.trim()));
        });
    }
}

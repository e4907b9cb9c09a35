//! The papers' code decodes with transformers' `clean_up_tokenization_spaces`. That also changes
//! text that was right, such as `for .5 s`, so only the papers' own tasks use it.

use crate::task::prediction::{Output, Prediction};

const SPACED: [&str; 10] = [" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"];

/// The prediction with no space before punctuation or a contraction in its generated text.
pub(super) fn clean_up_spaces(prediction: &Prediction) -> Prediction {
    let tidy = |text: &mut String| {
        SPACED.iter().for_each(|spaced| *text = text.replace(spaced, spaced.trim()))
    };
    let mut prediction = prediction.clone();
    for output in prediction.values_mut() {
        match output {
            Output::Text(text) => tidy(text),
            Output::Answers(answers) => answers
                .iter_mut()
                .flat_map(|answer| answer.conditions.iter_mut().chain([&mut answer.text]))
                .for_each(tidy),
            _ => {}
        }
    }
    prediction
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Registry;
    use crate::data::dataset::{Answer, Example};
    use crate::document::Document;

    #[test]
    fn only_the_papers_tasks_tidy_spaces() {
        let (written, tidy) = ("press ' reset ' for .5 s , it 's", "press'reset'for.5 s, it's");
        let document = Arc::new(Document::of_paragraphs("d", &["text"]).unwrap());
        let example = Example::new("e".to_owned(), document, None, Vec::new());
        for (task, output, expected) in [
            ("qasper", Output::Text(written.to_owned()), tidy),
            ("conditionalqa", Output::Answers(vec![Answer::new(written)]), tidy),
            ("question-answering", Output::Text(written.to_owned()), written),
        ] {
            let task = Registry::builtin().tasks.build_default(task).unwrap();
            let record = task.record(&example, &[("answer".to_owned(), output)].into());
            assert_eq!(record.answers.unwrap()[0].text, expected);
        }
    }
}

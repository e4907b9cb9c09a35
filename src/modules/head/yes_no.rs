//! Keeps a generator to "yes" or "no" where the question asks for one of them. An untrained reader
//! often copies a sentence instead.

use tch::Kind;

use super::HeadContext;
use super::options::Options;
use crate::Result;
use crate::data::dataset::Answer;
use crate::modules::backbone::Prompt;

/// The likeliest of `options`, if the question asks for one and `written` is none of them. Its score
/// is its share of their probability.
pub(super) fn instead_of(
    written: &[Answer],
    options: &Options,
    context: &HeadContext,
    prompt: &Prompt,
) -> Result<Option<Answer>> {
    let is_option = |answer: &Answer| {
        options.texts.iter().any(|it| it.eq_ignore_ascii_case(answer.text.trim_end_matches('.')))
    };
    let question = &context.input.ids[context.input.question.clone().unwrap_or_default()];
    if written.iter().any(is_option) || !asks_yes_or_no(&context.vocabulary.decode(question)?) {
        return Ok(None);
    }
    let shares = options.log_probabilities(context, prompt)?.softmax(0, Kind::Double);
    let best = shares.argmax(0, false).int64_value(&[]);
    let mut answer = Answer::new(options.texts[best as usize].clone());
    answer.score = Some(shares.double_value(&[best]));
    Ok(Some(answer))
}

/// Whether the last question in the English `text` has a clause that starts with an auxiliary verb.
/// One that offers alternatives, or is a polite request, asks for more.
fn asks_yes_or_no(text: &str) -> bool {
    let Some((text, _)) = text.rsplit_once('?') else { return false };
    let sentence = regex::regex!(r"[.!?:]\s").split(text).last().unwrap_or_default();
    let inverted = regex::regex!(
        r"(?i)(^|,)\s*(am|is|are|was|were|do|does|did|has|have|had|can|could|may|might|must|shall|should|will|would)\s"
    );
    let open =
        regex::regex!(r"(?i)\sor\s|\b(can|could|would) you\b|^\s*(what|which|who|how|why)\b");
    inverted.is_match(sentence) && !open.is_match(sentence)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_asks_for_yes_or_no_if_its_verb_comes_first() {
        for text in ["Can I pay £2.50 ?", "Question: is it free?", "I am 20. If I stay, do I pay?"]
        {
            assert!(asks_yes_or_no(text), "{text}");
        }
        for text in [
            "What can I claim?",
            "Is it free? If not, how much is it?",
            "Is it red or blue?",
            "Can you tell me the fee?",
            "What, if anything, do I pay?",
            "Have a look.",
        ] {
            assert!(!asks_yes_or_no(text), "{text}");
        }
    }
}

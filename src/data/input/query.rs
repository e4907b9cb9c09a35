//! What each segment has around the document: the question, worded by `input.prompt` if it is set.

use super::{Frame, UnknownText, Vocabulary};
use crate::Result;
use crate::support::error::{bad_input, require};

const QUESTION: &str = "{question}";
const DOCUMENT: &str = "{document}";

/// The tokens before and after the document in each segment, apart from those of the frame.
#[derive(Default)]
pub(super) struct Query {
    pub before: Vec<u32>,
    pub after: Vec<u32>,
    /// The side that holds the question, if there is one.
    pub question: Option<Side>,
    /// Whether the frame's separator follows `before`.
    pub is_separated: bool,
    pub unknown: UnknownText,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Before,
    After,
}

impl Query {
    /// The question as it is, before the document.
    pub fn plain(question: Option<&str>, vocabulary: &Vocabulary) -> Result<Self> {
        let Some(question) = question.map(str::trim) else { return Ok(Self::default()) };
        let before = vocabulary.encode(question)?;
        let unknown = vocabulary.unknown_in(question, &before)?;
        Ok(Self { unknown, ..Self::of_ids(before) })
    }

    pub fn of_ids(question: Vec<u32>) -> Self {
        Self {
            before: question,
            question: Some(Side::Before),
            is_separated: true,
            ..Self::default()
        }
    }
}

/// `text` from its first sentence with a question mark on, or else its last sentence. A sentence
/// starts with no small letter, so "e.g. this" stays whole.
pub(super) fn without_background(text: &str) -> &str {
    let text = text.trim();
    let asked = text.find(['?', '？']).unwrap_or(text.len());
    let ends =
        regex::regex!(r"(?:[.!]\s+|[。！]\s*)([\p{Lu}\p{Lo}])").captures_iter(&text[..asked]);
    let start = ends.last().and_then(|found| found.get(1)).map_or(0, |letter| letter.start());
    &text[start..]
}

/// A value of `input.prompt`, split at the document's place.
pub(crate) struct Template {
    before: String,
    after: String,
}

impl Template {
    pub fn parse(prompt: &str) -> Result<Self> {
        let mut placeholders = regex::regex!(r"\{\w+\}").find_iter(prompt).map(|it| it.as_str());
        if let Some(other) = placeholders.find(|it| ![QUESTION, DOCUMENT].contains(it)) {
            return Err(bad_input!("the prompt has the unknown placeholder `{other}`"));
        }
        match prompt.split(DOCUMENT).collect::<Vec<_>>()[..] {
            [before, after] => Ok(Self { before: before.to_owned(), after: after.to_owned() }),
            _ => Err(bad_input!("the prompt must have `{DOCUMENT}` exactly once")),
        }
    }

    fn question_side(&self) -> Option<Side> {
        let before = self.before.contains(QUESTION).then_some(Side::Before);
        before.or(self.after.contains(QUESTION).then_some(Side::After))
    }

    /// Fails if a backbone with this frame would not read the question as one.
    pub(super) fn check(&self, frame: &Frame) -> Result<()> {
        require!(
            !reads_pairs(frame) || self.question_side() != Some(Side::After),
            "this encoder reads a question only before the document, so `input.prompt` must have `{QUESTION}` before `{DOCUMENT}`"
        );
        Ok(())
    }

    /// Each side is tokenised as one text, in which no special token is matched.
    pub(super) fn fill(&self, question: Option<&str>, vocabulary: &Vocabulary) -> Result<Query> {
        let side = self.question_side();
        let question = match (question, side) {
            (Some(_), None) => {
                return Err(bad_input!(
                    "there is a question, but `input.prompt` has no `{QUESTION}`"
                ));
            }
            (None, Some(_)) => {
                return Err(bad_input!(
                    "`input.prompt` has `{QUESTION}`, but there is no question"
                ));
            }
            _ => question.unwrap_or_default().trim(),
        };
        let [before, after] = [&self.before, &self.after].map(|it| it.replace(QUESTION, question));
        let (before, after) = (before.trim(), vocabulary.continued(after.trim()));
        let (before_ids, after_ids) = (vocabulary.encode(before)?, vocabulary.encode(&after)?);
        Ok(Query {
            unknown: vocabulary.unknown_in(before, &before_ids)?
                + vocabulary.unknown_in(&after, &after_ids)?,
            before: before_ids,
            after: after_ids,
            question: side,
            is_separated: side.is_some() && reads_pairs(vocabulary.frame()),
        })
    }
}

/// Whether the backbone takes a question and a document as a pair, as BERT and LED do. T5 and causal
/// models were trained on running text, which has no separator.
fn reads_pairs(frame: &Frame) -> bool {
    !frame.prefix.is_empty() && !frame.is_causal()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_background_ends_where_the_first_question_starts() {
        for (text, asked) in [
            ("I am 20. I study! Do I pay? If so, how much? ", "Do I pay? If so, how much?"),
            ("I have £2.50, e.g. in coins. Name the fee.", "Name the fee."),
            ("Is a fee of 2.5% due, e.g. in May?", "Is a fee of 2.5% due, e.g. in May?"),
            ("我是学生。要付钱吗？", "要付钱吗？"),
            (" ", ""),
        ] {
            assert_eq!(without_background(text), asked);
        }
    }
}

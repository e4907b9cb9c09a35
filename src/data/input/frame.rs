//! How a model family expects its inputs and answers to be laid out.

use std::ops::Range;

/// The tokens that a model family puts around a question and a document. Each segment of an input
/// is `prefix question separator document suffix`, or `prefix document suffix` without a question.
#[derive(Debug, Clone, Default)]
pub struct Frame {
    /// Opens a segment, as `<s>` and `[CLS]` do.
    pub prefix: Vec<u32>,
    /// Ends the question. With `input.markers`, the markers take its place.
    pub separator: Vec<u32>,
    /// Ends a segment. It must have at least one token.
    pub suffix: Vec<u32>,
    /// The token type ids of the question and of the document, for a model that embeds them. A
    /// segment without a question has the first type throughout, as a single sentence has in BERT.
    pub token_types: Option<[u32; 2]>,
    /// Which token's state represents a node, a section or a segment.
    pub anchor: Anchor,
    /// How generated text is framed. `None` for a model that cannot generate.
    pub answer: Option<AnswerFrame>,
}

impl Frame {
    /// Every id that the frame uses. No text may tokenise to one that is an added token.
    pub(super) fn ids(&self) -> impl Iterator<Item = u32> {
        let of_answer = self.answer.iter().flat_map(|answer| {
            [&answer.decoder_start, &answer.end].into_iter().chain(&answer.start)
        });
        itertools::chain!(&self.prefix, &self.separator, &self.suffix, of_answer).copied()
    }

    /// Whether the model generates by continuing its input.
    pub(crate) fn is_causal(&self) -> bool {
        self.answer.as_ref().is_some_and(|answer| answer.continues_input)
    }
}

/// The token whose state represents a span of the input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Anchor {
    /// The span's first token.
    #[default]
    First,
    /// The segment's first token, such as `[CLS]`, for a node or section that has a segment to
    /// itself because of `input.scope`. Other spans use their own first token.
    Class,
    /// The span's last token, which under causal attention is the only one that has seen all of it.
    Last,
}

impl Anchor {
    /// The position of the anchor within `tokens`, which must not be empty.
    pub(crate) fn within(self, tokens: Range<usize>) -> usize {
        if self == Self::Last { tokens.end - 1 } else { tokens.start }
    }
}

/// The tokens around generated text, which is `decoder_start start text end`.
#[derive(Debug, Clone, Default)]
pub struct AnswerFrame {
    /// The decoder's first input, which the model never predicts. For a causal model, this is the
    /// last token of the prompt, and [`Frame::suffix`] stops just before it.
    pub decoder_start: u32,
    /// A token that the model learns to write before the text, as BART does with `<s>`.
    pub start: Option<u32>,
    /// The token that the model learns to write after the text. It stops generation.
    pub end: u32,
    /// Further tokens that stop generation.
    pub other_ends: Vec<u32>,
    /// Whether the answer follows the input in one sequence, as in a causal (decoder-only) model.
    pub continues_input: bool,
}

impl AnswerFrame {
    /// Whether the last of the generated `ids` is a stop token.
    pub(crate) fn is_ended(&self, ids: &[u32]) -> bool {
        ids.last().is_some_and(|id| *id == self.end || self.other_ends.contains(id))
    }

    /// The decoder's inputs under teacher forcing: `labels`, shifted right by one.
    pub(crate) fn decoder_inputs(&self, labels: &[u32]) -> Vec<u32> {
        [self.decoder_start].into_iter().chain(labels.iter().copied()).take(labels.len()).collect()
    }
}

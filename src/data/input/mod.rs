//! From documents to token ids. Nothing here touches a tensor.

mod builder;
pub(crate) mod denoising;
mod frame;
mod inspection;
mod markers;
mod packing;
mod query;
mod settings;
mod shortlist;
mod shuffling;
pub(crate) mod signal;
mod splice;
#[cfg(test)]
mod tests;
mod tokenizer;
mod unknown;
mod vocabulary;
mod words;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use builder::{InputBuilder, Inputs, TokenizedDocument};
pub use frame::{Anchor, AnswerFrame, Frame};
pub(crate) use inspection::Inspection;
pub(crate) use markers::{AnswerMarkers, Markers};
pub(crate) use packing::packs;
pub(crate) use query::Template;
pub(crate) use settings::InputScope;
pub use settings::InputSettings;
pub(crate) use shortlist::IndexedDocument;
pub(crate) use signal::Infusion;
pub use signal::{Opening, Signal, Wording};
pub(crate) use tokenizer::{
    SETTINGS_FILES, TOKENIZER_FILE, TokenizerFormat, TokenizerJson, TokenizerSettings,
};
pub(crate) use unknown::UnknownText;
pub use vocabulary::Vocabulary;

use crate::data::dataset::Selection;
use crate::document::NodeId;

/// One example as the encoder reads it.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelInput {
    /// The token ids of all segments, concatenated.
    pub ids: Vec<u32>,
    /// Each token's type id. Empty unless the model has token types.
    pub token_types: Vec<u32>,
    /// The parts of `ids` that are encoded separately, in order.
    pub segments: Vec<Segment>,
    /// The question's tokens in the first segment, with those of any prompt on its side of the
    /// document.
    pub question: Option<Range<usize>>,
    /// For each segment, the position of the token that represents its copy of the question.
    pub question_anchors: Vec<usize>,
    /// The nodes that have tokens here, in reading order. In section scope, a node that is longer
    /// than a whole segment has a span for each of its pieces.
    pub nodes: Vec<NodeSpan>,
    /// For each of `nodes`, the positions of the words that the `text` pathway wrote.
    pub(crate) words: Vec<Range<usize>>,
    /// For each of `nodes`, the node whose structure it is given. Empty unless they are shuffled.
    pub(crate) stand_ins: Vec<NodeId>,
    /// The runs of `nodes` under one heading. With the scope `section`, each is a segment.
    pub sections: Vec<SectionSpan>,
    /// For each `emb` signal, a table row per token. Row 0 is for tokens outside any labelled node.
    pub signals: Vec<Vec<u32>>,
    /// How much of the document was truncated.
    pub cut: Cut,
    /// The nodes that [`Cut::nodes`] counts.
    pub cut_nodes: Vec<NodeId>,
    /// The most tokens that any segment lacks of the question's end.
    pub(crate) question_cut: usize,
    /// How much of the question and the nodes, truncated ones included, tokenises to `<unk>`.
    pub(crate) unknown: UnknownText,
    /// The selection that the input was made of, if it was made of one.
    pub(crate) selection: Option<Arc<Selection>>,
}

impl ModelInput {
    /// The nodes that may be evidence.
    pub fn candidates(&self) -> impl Iterator<Item = &NodeSpan> {
        self.nodes.iter().filter(|span| span.is_candidate)
    }

    /// For each token, whether it has global attention.
    pub fn global_attention(&self) -> Vec<bool> {
        let flags =
            |segment: Segment| (0..segment.tokens).map(move |index| index < segment.globals);
        self.segments.iter().copied().flat_map(flags).collect()
    }
}

/// A stretch of tokens that attend only to each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// The number of tokens.
    pub tokens: usize,
    /// How many of its first tokens are global: those before the document, such as the question. In
    /// a model like LED, they attend to all other tokens.
    pub globals: usize,
}

/// The range of rows of each of `segments` when they are concatenated.
pub(crate) fn segment_rows(segments: &[Segment]) -> impl Iterator<Item = Range<i64>> {
    segments.iter().scan(0, |end, segment| {
        let start = std::mem::replace(end, *end + segment.tokens as i64);
        Some(start..*end)
    })
}

/// Where a node lies in the input.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeSpan {
    /// The node in the document.
    pub node: NodeId,
    /// The positions of its tokens: structural ones, the words of any `text` signals, and then its
    /// text. Never empty.
    pub tokens: Range<usize>,
    /// The position of the token whose state represents the node; see [`Anchor`].
    pub anchor: usize,
    /// Whether it may be evidence.
    pub is_candidate: bool,
}

/// Where a section, or a chunk of a long one, lies in the input.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SectionSpan {
    /// Its heading; the root for the title and whatever comes before the first heading.
    pub heading: NodeId,
    /// The position of the token whose state represents the section; see [`Anchor`]. A section's
    /// first token is its marker, if it has one.
    pub anchor: usize,
    /// The indices of its nodes in [`ModelInput::nodes`]. Never empty.
    pub nodes: Range<usize>,
}

/// What was truncated from a document to fit the token limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cut {
    /// Tokens left out.
    pub tokens: usize,
    /// Nodes left out wholly or in part.
    pub nodes: usize,
}

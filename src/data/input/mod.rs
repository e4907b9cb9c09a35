//! From documents to token ids. Nothing here touches a tensor.

mod builder;
pub(crate) mod denoising;
mod inspection;
mod markers;
mod packing;
mod settings;
pub(crate) mod signal;
mod splice;
mod tokenizer;
mod unknown;
mod vocabulary;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) use builder::{InputBuilder, Inputs, TokenizedDocument};
pub(crate) use inspection::Inspection;
pub(crate) use markers::{AnswerMarkers, Markers};
pub(crate) use packing::packs;
pub(crate) use settings::InputScope;
pub use settings::InputSettings;
pub(crate) use signal::Infusion;
pub use signal::Signal;
pub(crate) use tokenizer::{
    SETTINGS_FILES, TOKENIZER_FILE, TokenizerFormat, TokenizerJson, TokenizerSettings,
};
pub(crate) use unknown::UnknownText;
pub use vocabulary::{SpecialTokens, Vocabulary};

use crate::document::NodeId;

/// One example as the encoder reads it.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelInput {
    /// Token ids, all segments end to end.
    pub ids: Vec<u32>,
    /// Stretches of `ids` that are encoded apart from each other.
    pub segments: Vec<Segment>,
    /// The question's tokens, in the first segment.
    pub question: Option<Range<usize>>,
    /// The anchor of each segment's copy of the question.
    pub question_anchors: Vec<usize>,
    /// The nodes that have tokens here, in reading order. With the scope `section`, one that is
    /// longer than a whole segment has a span for each of its pieces.
    pub nodes: Vec<NodeSpan>,
    /// The runs of `nodes` under one heading. With the scope `section`, each is a segment.
    pub sections: Vec<SectionSpan>,
    /// For each `emb` signal, an id per token. Id 0 marks tokens that the signal says nothing of.
    pub signals: Vec<Vec<u32>>,
    /// What did not fit.
    pub cut: Cut,
    /// The nodes that [`Cut::nodes`] counts.
    pub cut_nodes: Vec<NodeId>,
    /// What the tokenizer cannot spell of the question and of the nodes, those cut off included.
    pub(crate) unknown: UnknownText,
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
    /// Its length.
    pub tokens: usize,
    /// How many of its first tokens attend to all others, in encoders that have such tokens.
    pub globals: usize,
}

/// The rows that each of `segments` takes when they lie end to end.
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
    /// The node.
    pub node: NodeId,
    /// Its tokens, structural ones first. Never empty; the first is the node's anchor.
    pub tokens: Range<usize>,
    /// Whether it may be evidence.
    pub is_candidate: bool,
}

/// Where a section, or a chunk of a long one, lies in the input.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SectionSpan {
    /// Its heading; the root for the title and whatever comes before the first heading.
    pub heading: NodeId,
    /// The token that stands for it: its marker, or else its first.
    pub anchor: usize,
    /// Its places in [`ModelInput::nodes`]. Never empty.
    pub nodes: Range<usize>,
}

/// What the token limit took from the end of a document.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cut {
    /// Tokens left out.
    pub tokens: usize,
    /// Nodes left out wholly or in part.
    pub nodes: usize,
}

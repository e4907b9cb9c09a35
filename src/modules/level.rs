//! The granularity of a state.

use crate::data::input::ModelInput;

/// What a state has one row for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Each of [`ModelInput::ids`].
    Token,
    /// Each of [`ModelInput::nodes`].
    Node,
    /// Each of [`ModelInput::sections`].
    Section,
    /// Each of [`ModelInput::segments`].
    Segment,
}

impl Level {
    pub(crate) fn rows(self, input: &ModelInput) -> i64 {
        (match self {
            Self::Token => input.ids.len(),
            Self::Node => input.nodes.len(),
            Self::Section => input.sections.len(),
            Self::Segment => input.segments.len(),
        }) as i64
    }
}

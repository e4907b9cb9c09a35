//! The marker tokens of the SDHG paper, which delimit the parts of inputs and answers.

use super::Vocabulary;

const CONTEXT: &str = "[CON]";

/// The ids that mark the parts of an input.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Markers {
    pub question: u32,
    /// Opens a section.
    pub context: u32,
    /// Opens a node.
    pub node: u32,
}

impl Markers {
    pub(super) fn add_to(vocabulary: &mut Vocabulary) -> Self {
        let [question, context, node] =
            ["[QUE]", CONTEXT, "[SEP]"].map(|name| vocabulary.add(name.to_owned()));
        Self { question, context, node }
    }
}

/// The ids that mark the parts of generated answers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AnswerMarkers {
    pub answer: u32,
    /// The paper uses one token for this and for [`Markers::context`].
    pub condition: u32,
}

impl AnswerMarkers {
    const NAMES: [&str; 2] = ["[ANS]", CONTEXT];

    pub(super) fn add_to(vocabulary: &mut Vocabulary) {
        for name in Self::NAMES {
            if vocabulary.added_id(name).is_none() {
                vocabulary.add(name.to_owned());
            }
        }
    }

    pub fn of(vocabulary: &Vocabulary) -> Option<Self> {
        let [answer, condition] = Self::NAMES.map(|name| vocabulary.added_id(name));
        Some(Self { answer: answer?, condition: condition? })
    }
}

//! The `text` pathway: signals that are written in words before each node.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::signal::{Opening, Signal, Wording};
use super::{InputSettings, UnknownText, Vocabulary};
use crate::Result;
use crate::document::{Document, NodeId};

/// The tokens to write before one node, for each [`Opening`].
#[derive(Default)]
pub(super) struct Words([Arc<[u32]>; 3]);

impl Words {
    pub fn all(&self, opening: Opening) -> &[u32] {
        &self.0[opening as usize]
    }

    /// As many of the last words as leave room for a text of `text` tokens among `room` tokens. If
    /// the text is too long for that, the words still get a quarter of the room.
    pub fn within(&self, opening: Opening, room: usize, text: usize) -> &[u32] {
        let all = self.all(opening);
        &all[all.len().saturating_sub(room.saturating_sub(text).max(room / 4))..]
    }
}

/// Writes the words for the nodes of one document. Nodes with the same words share their tokens.
pub(super) struct WordWriter<'a> {
    wordings: Vec<Wording<'a>>,
    vocabulary: &'a Vocabulary,
    known: HashMap<String, Arc<[u32]>>,
}

impl<'a> WordWriter<'a> {
    pub fn new(
        signals: &'a [Box<dyn Signal>],
        settings: &'a InputSettings,
        vocabulary: &'a Vocabulary,
        document: &'a Document,
    ) -> Self {
        let by_label = |signal: &'a dyn Signal| -> Wording<'a> {
            let labels = signal.labels(settings);
            Box::new(move |node, _| {
                format!("{}:", labels[signal.label_of(settings, document, node)])
            })
        };
        let wordings = signals
            .iter()
            .map(|signal| signal.wording(document).unwrap_or_else(|| by_label(&**signal)));
        Self { wordings: wordings.collect(), vocabulary, known: HashMap::new() }
    }

    /// The node's words, and how much of them is `<unk>` if no earlier node had them.
    pub fn write(&mut self, node: NodeId) -> Result<(Words, UnknownText)> {
        let (mut words, mut unknown) = (Words::default(), UnknownText::default());
        for opening in [Opening::Nothing, Opening::Section, Opening::Segment] {
            let parts = self.wordings.iter().map(|wording| wording(node, opening)).collect_vec();
            let text = parts.iter().flat_map(|part| part.split_whitespace()).join(" ");
            let text = match opening {
                Opening::Segment => self.vocabulary.after_separator(&text).into_owned(),
                _ => self.vocabulary.continued(&text).into_owned(),
            };
            if !self.known.contains_key(&text) {
                let ids = self.vocabulary.encode(&text)?;
                unknown = unknown + self.vocabulary.unknown_in(&text, &ids)?;
                self.known.insert(text.clone(), ids.into());
            }
            words.0[opening as usize] = self.known[&text].clone();
        }
        Ok((words, unknown))
    }
}

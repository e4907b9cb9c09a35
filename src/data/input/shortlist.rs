//! A selector's view of a document: all of it, or the nodes that BM25 puts on a shortlist.

use itertools::Itertools;

use super::{InputBuilder, ModelInput, TokenizedDocument};
use crate::Result;
use crate::document::{Document, NodeId};
use crate::support::bm25::{B, Bm25Index, K1};

/// What a model needs of a document before any question. All questions about it share this.
pub(crate) enum IndexedDocument {
    Whole(TokenizedDocument),
    Shortlisted(Box<Shortlist>),
}

pub(crate) struct Shortlist {
    /// The nodes that may be evidence, in reading order.
    candidates: Vec<NodeId>,
    /// Each candidate's heading path and text.
    index: Bm25Index,
    size: usize,
}

impl Shortlist {
    /// The best matches. If too few share a word with the question, the first nodes fill the list.
    fn best(&self, question: Option<&str>) -> impl Iterator<Item = NodeId> {
        let hits = self.index.search(question.unwrap_or_default(), self.size);
        let places = hits.into_iter().map(|hit| hit.text).chain(0..self.candidates.len());
        places.unique().take(self.size).map(|place| self.candidates[place])
    }
}

impl InputBuilder {
    /// Indexes `document` if it has more candidates than `shortlist`, and otherwise tokenises it.
    pub fn index(&self, document: &Document, shortlist: Option<usize>) -> Result<IndexedDocument> {
        let is_candidate = |&id: &NodeId| {
            let node = document.node(id);
            self.settings().is_candidate(node) && !node.text().is_empty()
        };
        let candidates =
            document.reading_order().iter().copied().filter(is_candidate).collect_vec();
        let Some(size) = shortlist.filter(|&size| size < candidates.len()) else {
            return self.tokenize_document(document).map(IndexedDocument::Whole);
        };
        let text = |&id: &NodeId| {
            document.heading_path(id).into_iter().chain([document.node(id).text()]).join("\n")
        };
        let texts = candidates.iter().map(text).collect_vec();
        let index = Bm25Index::new(&texts.iter().map(String::as_str).collect_vec(), K1, B);
        Ok(IndexedDocument::Shortlisted(Box::new(Shortlist { candidates, index, size })))
    }

    /// The input for one question about `document`, of which [`Self::index`] made `indexed`.
    pub fn build_indexed(
        &self,
        document: &Document,
        indexed: &IndexedDocument,
        question: Option<&str>,
    ) -> Result<ModelInput> {
        match indexed {
            IndexedDocument::Whole(tokens) => self.build_from(tokens, question),
            IndexedDocument::Shortlisted(shortlist) => {
                let nodes = document.with_ancestors(shortlist.best(question));
                self.build_from(&self.tokenize_nodes(document, &nodes)?, question)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::DocumentBuilder;
    use crate::testing::tiny_blueprint;

    #[test]
    fn a_shortlist_matches_headings_and_is_filled_from_the_start() {
        let mut builder = DocumentBuilder::new("d", "Kettle");
        for (heading, text) in
            [("Use", "Fill it."), ("Care", "Wipe it."), ("Warranty", "Two years.")]
        {
            let heading = builder.push(builder.root(), "title", heading);
            builder.push(heading, "p", text);
        }
        let document = builder.finish().unwrap();
        let inputs = tiny_blueprint("led-vanilla", "led", &[]).inputs.clone();
        let read = |size, question| {
            let indexed = inputs.index(&document, Some(size)).unwrap();
            let input = inputs.build_indexed(&document, &indexed, Some(question)).unwrap();
            input.nodes.iter().map(|span| span.node.index()).collect_vec()
        };
        assert_eq!(read(1, "What warranties?"), [0, 5, 6]);
        assert_eq!(read(1, "How do I wipe?"), [0, 3, 4]);
        assert_eq!(read(2, "What warranties?"), [0, 1, 2, 5, 6]);
        assert_eq!(read(3, "Why?"), [0, 1, 2, 3, 4, 5, 6]);
    }
}

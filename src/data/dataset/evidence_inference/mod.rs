//! Evidence Inference 2.0 (DeYoung et al., 2020): what clinical trials found, and where they say so.

mod annotations;
mod collector;
mod converted;
mod matching;
mod official;
mod prompt;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Data, DataFiles, Dataset};
use crate::Result;
use crate::component::Catalog;
use crate::document::Format;
use crate::document::formats::jats::Layout;
use collector::Collector;

/// The classes. A label's index is its `Label Code` plus one.
pub(crate) const LABELS: [&str; 3] =
    ["significantly decreased", "no significant difference", "significantly increased"];

/// Evidence Inference 2.0, as the `annotations` folder of its repository or converted to ITG as
/// `deep-<split>.jsonl`.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct EvidenceInference {
    /// Which tree an article's XML becomes. Converted files keep the tree that they have.
    tree: Tree,
    /// Leaves out broken articles and rows, naming and counting them, instead of stopping.
    skip_broken: bool,
    #[serde(skip)]
    is_for_scoring: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Tree {
    /// The article's own sections.
    #[default]
    Sections,
    /// As in the structure paper: headings repeat before each subsection and split at full stops.
    Authors,
}

impl EvidenceInference {
    /// The readers for `score`: the default tree, then the authors'. Both report and skip broken data.
    pub fn with_each_tree() -> [Self; 2] {
        [Tree::Sections, Tree::Authors].map(|tree| Self {
            tree,
            skip_broken: true,
            is_for_scoring: true,
        })
    }
}

impl Dataset for EvidenceInference {
    fn is_benchmark(&self) -> bool {
        true
    }

    fn provides(&self) -> &[&str] {
        &["label", "evidence"]
    }

    fn load(&self, files: &DataFiles, _: &Catalog<dyn Format>) -> Result<Data> {
        let mut collector = Collector::default();
        if let Some(annotations) = files.find(official::ANNOTATIONS_FILE)? {
            let layout = match self.tree {
                Tree::Sections => Layout::SectionsOfParagraphs,
                Tree::Authors => Layout::Authors,
            };
            // With `skip_broken`, a run leaves out the rows that point into an empty text file.
            let uses_quotations = !self.skip_broken || self.is_for_scoring;
            official::read(files, annotations, layout, uses_quotations, &mut collector)?;
        } else {
            converted::read(files, &mut collector)?;
            if self.tree == Tree::Sections {
                let note = "converted files keep the authors' tree; the true one needs the official layout";
                collector.data.notes.push(note.to_owned());
            }
        }
        collector.finish(self.skip_broken)
    }
}

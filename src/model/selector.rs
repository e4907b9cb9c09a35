//! The model that chooses the nodes which a model with `[select]` reads.

use std::path::Path;

use itertools::Itertools;
use tch::Device;

use super::{Blueprint, Model, ModelSpec, Purpose, SELECTOR, SelectSpec};
use crate::data::dataset::{EVIDENCE, Selection};
use crate::data::input::{IndexedDocument, ModelInput};
use crate::document::{Document, NodeId};
use crate::support::error::bad_input;
use crate::task::prediction::{Output, Prediction};
use crate::{Registry, Result};

pub(crate) struct Selector {
    pub model: Model,
    spec: SelectSpec,
}

impl Selector {
    pub fn open(
        folder: &Path,
        spec: SelectSpec,
        device: Device,
        registry: &Registry,
    ) -> Result<Self> {
        let blueprint = Blueprint::of_folder(folder, registry)?;
        let mut model = blueprint.build(Purpose::Saved, device, registry)?;
        model.top_evidence = Some(spec.top);
        Ok(Self { model, spec })
    }

    /// The selector that a saved model carries, if any.
    pub fn of_saved(spec: &ModelSpec, device: Device, registry: &Registry) -> Result<Option<Self>> {
        let both = spec.auxiliary_folders.get(SELECTOR).zip(spec.select);
        both.map(|(folder, spec)| Self::open(folder, spec, device, registry)).transpose()
    }

    pub fn index(&self, document: &Document) -> Result<IndexedDocument> {
        self.model.blueprint.inputs.index(document, self.spec.shortlist)
    }

    /// The best nodes with their scores, and the input that the selector read.
    pub fn rank(
        &self,
        document: &Document,
        indexed: &IndexedDocument,
        question: Option<&str>,
    ) -> Result<(Vec<(NodeId, f64)>, ModelInput)> {
        let input = self.model.blueprint.inputs.build_indexed(document, indexed, question)?;
        Ok((best_nodes(self.model.predict(document, &input)?, self.spec.top)?, input))
    }

    /// The selection for a single question. It indexes the document anew.
    pub fn select(&self, document: &Document, question: Option<&str>) -> Result<Selection> {
        let (ranked, _) = self.rank(document, &self.index(document)?, question)?;
        Ok(Selection::new(document, ranked, &[], self.spec.top))
    }
}

/// The `count` best nodes of a selector's prediction, best first.
pub(crate) fn best_nodes(mut prediction: Prediction, count: usize) -> Result<Vec<(NodeId, f64)>> {
    let Some(Output::Nodes(nodes)) = prediction.swap_remove(EVIDENCE) else {
        return Err(bad_input!("the selector gives no nodes as `{EVIDENCE}`"));
    };
    Ok(nodes.into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1)).take(count).collect())
}

//! The description of a model that its folder stores.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::component::{Choice, is_default};
use crate::data::dataset::EVIDENCE;
use crate::data::input::{Infusion, InputBuilder, InputSettings, Vocabulary};
use crate::modules::auxiliary::AuxiliarySource;
use crate::modules::backbone::{EncoderSettings, Learns};
use crate::modules::graph::Modules;
use crate::modules::head::HeadSettings;
use crate::nn::{Adapter, Precision};
use crate::support::error::require;
use crate::task::prediction::OutputKind;
use crate::{Registry, Result};

/// The version of `docstruct.json`.
pub(super) const FORMAT: u32 = 1;
/// The prefix of the `emb` tables' parameter names.
pub(super) const INFUSION_PREFIX: &str = "infusion";

/// The selector's name among a model's auxiliary models. No graph module can have this name.
pub(crate) const SELECTOR: &str = ".selector";

/// How a model uses its selector.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SelectSpec {
    pub top: usize,
    pub shortlist: Option<usize>,
    /// The selector's own threshold for evidence, if it has one. It is set once the selector exists.
    pub threshold: Option<f64>,
}

/// The part of a recipe that a model needs to be built again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ModelSpec {
    pub encoder: Choice<EncoderSettings>,
    /// Present exactly if `encoder.learns` is "lora".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lora: Option<Adapter>,
    pub input: InputSettings,
    pub infusion: Infusion,
    pub precision: Precision,
    /// The graph modules, each after those that it reads.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub graph: Modules,
    pub heads: IndexMap<String, HeadSpec>,
    /// Whether the vocabulary has `[ANS]` and `[CON]`, for answers with conditions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer_markers: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub select: Option<SelectSpec>,
    /// The folder of each graph module's auxiliary model, and of the [`SELECTOR`].
    #[serde(skip)]
    pub auxiliary_folders: IndexMap<String, PathBuf>,
}

impl ModelSpec {
    /// Fails unless a model of this kind can be a selector.
    pub fn check_as_selector(&self) -> Result<()> {
        let ranks = self.heads.get(EVIDENCE).is_some_and(|head| head.output == OutputKind::Nodes);
        require!(ranks, "it has no head `{EVIDENCE}`");
        require!(
            self.select.is_none() && self.auxiliary_folders.is_empty(),
            "it needs a further model itself"
        );
        Ok(())
    }

    /// Whether no weight of the backbone trains.
    pub fn is_frozen(&self) -> bool {
        self.encoder.shared.learns == Learns::Nothing
    }

    pub fn outputs(&self) -> IndexMap<String, OutputKind> {
        self.heads.iter().map(|(name, head)| (name.clone(), head.output.clone())).collect()
    }

    /// The model's input builder, on the checkpoint's `vocabulary`.
    pub(super) fn inputs(
        &self,
        vocabulary: Vocabulary,
        max_tokens: usize,
        registry: &Registry,
    ) -> Result<InputBuilder> {
        let (signals, markers) = (&registry.signals, self.answer_markers);
        InputBuilder::new(vocabulary, &self.input, &self.infusion, signals, max_tokens, markers)
    }

    /// The auxiliary model of each graph module that needs one.
    pub fn auxiliaries(&self, registry: &Registry) -> Result<IndexMap<String, AuxiliarySource>> {
        let mut sources = IndexMap::new();
        for (name, choice) in &self.graph {
            let source = registry.graph_modules.build(choice)?.auxiliary(registry)?;
            sources.extend(source.map(|source| (name.clone(), source)));
        }
        Ok(sources)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct HeadSpec {
    pub head: Choice<HeadSettings>,
    pub output: OutputKind,
}

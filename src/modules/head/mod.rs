//! Heads: the last layers of a model, each giving one output of a task.

mod answers;
mod classifier;
mod generator;
mod node_classifier;
mod scorer;
mod tree_parser;

use anyhow::Context;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::Result;
use crate::component::{Catalog, Role, Shared, role};
use crate::data::input::{ModelInput, Vocabulary};
use crate::document::Document;
use crate::modules::backbone::{BackboneInfo, Decoder};
use crate::modules::encoded::{Encoded, TOKENS};
use crate::nn::{Pass, Scope};
use crate::task::prediction::{Output, OutputKind, Target};

/// The head that also pre-trains.
pub(crate) const GENERATOR: &str = "generator";
pub(crate) const CLASSIFIER: &str = "classifier";

/// A kind of head, as a recipe chooses and configures it.
pub trait Head {
    /// Whether it can predict this kind of output.
    fn gives(&self, kind: &OutputKind) -> bool;

    /// The names of the states that it reads from [`Encoded`].
    fn reads(&self) -> Vec<String> {
        vec![TOKENS.to_owned()]
    }

    /// Whether it runs this backbone's decoder. One that no head needs is not loaded.
    fn needs_decoder(&self, _backbone: &BackboneInfo) -> bool {
        false
    }

    /// Whether `target` is longer than anything that it can give. A run counts such targets.
    fn is_too_long(
        &self,
        _target: &Target,
        _vocabulary: &Vocabulary,
        _backbone: &BackboneInfo,
    ) -> Result<bool> {
        Ok(false)
    }

    /// Creates its layers, with parameters under `scope`.
    fn build(
        &self,
        scope: &Scope,
        backbone: &BackboneInfo,
        kind: &OutputKind,
    ) -> Result<Box<dyn HeadNetwork>>;
}
role!(Head, "head");

pub(crate) fn register(heads: &mut Catalog<dyn Head>) -> Result<()> {
    heads.add::<generator::Generator>(GENERATOR)?;
    heads.add::<classifier::Classifier>(CLASSIFIER)?;
    heads.add::<node_classifier::NodeClassifier>("node-classifier")?;
    heads.add::<tree_parser::TreeParser>("tree-parser")
}

/// What predicts one output of the task.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct HeadSettings {
    /// Multiplies this head's loss in the sum over heads.
    #[schemars(range(min = 0))]
    pub weight: f64,
}

impl Default for HeadSettings {
    fn default() -> Self {
        Self { weight: 1.0 }
    }
}

impl Shared for HeadSettings {
    const ROLE: &'static str = <dyn Head>::NAME;
}

/// A head with its weights.
pub trait HeadNetwork {
    /// The mean loss on one example, or `None` if the example gives it nothing to learn.
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>>;

    /// Its output for one example.
    fn predict(&self, context: &HeadContext) -> Result<Output>;

    /// [`Self::predict`], and whether a length limit cut the output short.
    fn predict_with_cut(&self, context: &HeadContext) -> Result<(Output, bool)> {
        Ok((self.predict(context)?, false))
    }

    /// For a head that selects nodes, the score that a node must exceed. A node that it lists with
    /// a lower one is marked as [below the threshold](crate::Evidence::below_threshold).
    fn threshold(&self) -> Option<f64> {
        None
    }
}

/// All that a head or a graph module may look at.
#[non_exhaustive]
pub struct HeadContext<'a> {
    /// The document.
    pub document: &'a Document,
    /// Its tokens, and where its nodes lie among them.
    pub input: &'a ModelInput,
    /// Its states.
    pub encoded: &'a Encoded,
    /// The model's tokenizer.
    pub vocabulary: &'a Vocabulary,
    /// The precision and dropout of this pass.
    pub pass: &'a Pass,
    /// How many nodes the user wants listed as evidence, in place of the head's own selection.
    pub top_evidence: Option<usize>,
    pub(crate) decoder: Option<&'a dyn Decoder>,
}

impl HeadContext<'_> {
    /// The decoder, for a head that said it [needs](Head::needs_decoder) it.
    pub fn decoder(&self) -> Result<&dyn Decoder> {
        self.decoder.context("no head asked for the decoder")
    }
}

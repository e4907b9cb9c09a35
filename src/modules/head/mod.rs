//! Heads: the last layers of a model, each giving one output of a task.

mod answers;
mod checkpoint;
mod classifier;
mod generator;
mod labeller;
mod node_classifier;
mod node_labeller;
mod options;
mod ranker;
mod regressor;
mod scorer;
mod selection;
mod token_predictor;
mod tree_parser;
mod verbalizer;
mod yes_no;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Map;
use tch::Tensor;

pub(crate) use selection::Selection;
pub(crate) use token_predictor::TokenPredictor;

use crate::Result;
use crate::component::{Catalog, Choice, Role, Shared, role};
use crate::data::input::{ModelInput, Vocabulary};
use crate::document::Document;
use crate::modules::backbone::{Backbone, BackboneInfo, SearchSettings};
use crate::modules::encoded::{Encoded, TOKENS};
use crate::nn::{Pass, Scope};
use crate::task::prediction::{Output, OutputKind, Target};

/// The type of the head that generates, and the name of the one head in pre-training.
pub(crate) const GENERATOR: &str = "generator";
pub(crate) const CLASSIFIER: &str = "classifier";
pub(crate) const NODE_CLASSIFIER: &str = "node-classifier";
pub(crate) const CHECKPOINT: &str = "checkpoint";

/// A kind of head, as a recipe chooses and configures it.
pub trait Head {
    /// Whether the head can predict this kind of output.
    fn gives(&self, kind: &OutputKind) -> bool;

    /// The names of the states that the head reads from [`Encoded`].
    fn reads(&self) -> Vec<String> {
        vec![TOKENS.to_owned()]
    }

    /// Whether the head reads rows of `tokens` besides the anchors of nodes, sections, segments and
    /// the question. If nothing does, a frozen encoder's cache keeps only those, and
    /// [`Encoded::get`] refuses `tokens`.
    fn reads_every_token(&self, _backbone: &BackboneInfo) -> bool {
        self.reads().iter().any(|name| name == TOKENS)
    }

    /// Whether the head uses the backbone's decoder, which is loaded only if some head does.
    fn needs_decoder(&self, _backbone: &BackboneInfo) -> bool {
        false
    }

    /// Whether `target` is longer than any output of the head. A run counts such targets.
    fn is_too_long(
        &self,
        _target: &Target,
        _vocabulary: &Vocabulary,
        _backbone: &BackboneInfo,
    ) -> Result<bool> {
        Ok(false)
    }

    /// Creates the head's layers, with their parameters under `scope`.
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
    heads.add::<verbalizer::Verbalizer>("verbalizer")?;
    heads.add::<node_classifier::NodeClassifier>(NODE_CLASSIFIER)?;
    heads.add::<ranker::Ranker>("ranker")?;
    heads.add::<tree_parser::TreeParser>("tree-parser")?;
    heads.add::<checkpoint::CheckpointHead>(CHECKPOINT)
}

/// The keys that a head has for its search, if it is a generator.
pub(crate) fn search_of(head: &Choice<HeadSettings>) -> Result<Option<SearchSettings>> {
    Ok((head.name == GENERATOR).then(|| SearchSettings::deserialize(&head.own)).transpose()?)
}

/// Writes out a generator's search, with `defaults` for the keys that the recipe leaves open.
pub(crate) fn complete_search(
    head: &mut Choice<HeadSettings>,
    defaults: SearchSettings,
) -> Result<()> {
    if let Some(search) = search_of(head)? {
        let all: Map<_, _> = serde_json::from_value(serde_json::to_value(search.or(defaults))?)?;
        head.own.extend(all);
    }
    Ok(())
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

    /// Called before training with all of its targets, for a head that scales or weighs by them.
    fn observe(&self, _targets: &[&Target]) {}

    /// The head's output for one example.
    fn predict(&self, context: &HeadContext) -> Result<Output>;

    /// The decoder's inputs for `target`, for a head that generates. A causal backbone reads them
    /// after the input, in the one forward pass before [`Self::loss`].
    fn decoder_inputs(&self, _target: &Target, _vocabulary: &Vocabulary) -> Result<Vec<u32>> {
        Ok(Vec::new())
    }

    /// [`Self::predict`], and whether a length limit cut the output short.
    fn predict_with_cut(&self, context: &HeadContext) -> Result<(Output, bool)> {
        Ok((self.predict(context)?, false))
    }

    /// For a head that selects nodes, the score that a node must exceed. If the head lists a node
    /// with a lower score, that node is marked as [below the
    /// threshold](crate::Evidence::below_threshold).
    fn threshold(&self) -> Option<f64> {
        None
    }
}

/// What a head or a graph module gets for one example.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct HeadContext<'a> {
    /// The example's document.
    pub document: &'a Document,
    /// The tokens, and where the document's nodes lie among them.
    pub input: &'a ModelInput,
    /// The states of the backbone and of earlier graph modules.
    pub encoded: &'a Encoded,
    /// The model's tokenizer.
    pub vocabulary: &'a Vocabulary,
    /// The precision and dropout of this pass.
    pub pass: &'a Pass,
    /// How many nodes the user wants listed as evidence, in place of the head's own selection.
    pub top_evidence: Option<usize>,
    /// The backbone, for a head that [needs its decoder](Head::needs_decoder).
    pub backbone: &'a dyn Backbone,
}

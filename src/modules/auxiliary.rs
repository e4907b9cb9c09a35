//! A trained model that another one depends on, as SDHG does on its discourse parser.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::dataset::Location;
use crate::document::Document;
use crate::task::prediction::Prediction;

/// The schema `format` of a string that is a recipe beside the recipe file, or else a shipped one.
pub(crate) const RECIPE_FORMAT: &str = "recipe";

/// Where an auxiliary model comes from. Its fields are recipe keys.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct AuxiliarySource {
    /// A recipe with one task. It is trained first, with its first seed, and kept in the cache.
    #[schemars(extend("format" = RECIPE_FORMAT))]
    pub recipe: Option<String>,
    /// The profiles to apply to `recipe`.
    pub profiles: Vec<String>,
    /// Keys to set in `recipe`, each as `--set` takes it.
    pub set: Vec<String>,
    /// The `model` folder of a finished run. With it, `recipe` is not trained.
    pub(crate) model: Option<Location>,
    /// The output that the model must have a head for.
    #[serde(skip)]
    pub output: String,
}

type Predict = dyn Fn(&Document) -> Result<Prediction>;

/// A loaded auxiliary model. It is not trained further.
pub struct AuxiliaryModel(pub(crate) Box<Predict>);

impl AuxiliaryModel {
    /// The output of each of the model's heads for a document without a question.
    pub fn predict(&self, document: &Document) -> Result<Prediction> {
        self.0(document)
    }
}

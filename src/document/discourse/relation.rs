//! The labels of a discourse tree.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which of two joined spans is the nucleus.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Nuclearity {
    /// Both spans are nuclei.
    NN,
    /// The first span is the nucleus, and the second its satellite.
    NS,
    /// The second span is the nucleus, and the first its satellite.
    SN,
}

impl Nuclearity {
    pub(crate) const ALL: [Self; 3] = [Self::NN, Self::NS, Self::SN];
}

/// One of the 18 coarse relations of the RST Discourse Treebank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the names are the treebank's")]
pub enum Relation {
    Attribution,
    Background,
    Cause,
    Comparison,
    Condition,
    Contrast,
    Elaboration,
    Enablement,
    Evaluation,
    Explanation,
    Joint,
    MannerMeans,
    SameUnit,
    Summary,
    Temporal,
    TextualOrganization,
    TopicChange,
    TopicComment,
}

use Relation::*;

impl Relation {
    /// All relations, in the order of their embedding and classifier rows in saved models.
    pub(crate) const ALL: [Self; 18] = [
        Attribution,
        Background,
        Cause,
        Comparison,
        Condition,
        Contrast,
        Elaboration,
        Enablement,
        Evaluation,
        Explanation,
        Joint,
        MannerMeans,
        SameUnit,
        Summary,
        Temporal,
        TextualOrganization,
        TopicChange,
        TopicComment,
    ];

    /// Parses a coarse relation's name, or maps a GUM relation as Liu and Zeldes (2023) do.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        Some(match name.as_str() {
            "adversative-antithesis" | "adversative-concession" | "adversative-contrast" => {
                Contrast
            }
            "attribution-negative" | "attribution-positive" => Attribution,
            "causal-cause" | "causal-result" => Cause,
            "context-background" | "context-circumstance" => Background,
            "contingency-condition" => Condition,
            "elaboration-additional" | "elaboration-attribute" | "purpose-attribute" => Elaboration,
            "evaluation-comment" => Evaluation,
            "explanation-evidence" | "explanation-justify" | "explanation-motivation" => {
                Explanation
            }
            "joint-disjunction" | "joint-list" => Joint,
            "joint-other" => TopicChange,
            "joint-sequence" => Temporal,
            "mode-manner" | "mode-means" => MannerMeans,
            "organization-heading" | "organization-preparation" => TextualOrganization,
            "organization-phatic" | "topic-question" | "topic-solutionhood" => TopicComment,
            "purpose-goal" => Enablement,
            "restatement-partial" | "restatement-repetition" => Summary,
            _ => return serde_json::from_value(name.into()).ok(),
        })
    }
}

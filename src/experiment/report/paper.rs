//! The names that the two papers use, in their order.

pub(super) const QASPER: &str = "qasper";
pub(super) const EVIDENCE_INFERENCE: &str = "evidence-inference";
pub(super) const PROBING: &str = "probing";
pub(super) const CONDITIONALQA: &str = "conditionalqa";
pub(super) const VANILLA: &str = "vanilla";
pub(super) const FID: &str = "fid";
pub(super) const SDHG: &str = "sdhg";

/// Each name, and how tables and figures spell it.
type Names<const N: usize> = [(&'static str, &'static str); N];

pub(super) const MODELS: Names<2> = [("led", "LED"), ("longt5", "LongT5")];

pub(super) const TASKS: Names<4> = [
    (QASPER, "QASPER"),
    (EVIDENCE_INFERENCE, "Evidence Inference"),
    (CONDITIONALQA, "ConditionalQA"),
    (PROBING, "Probing"),
];

pub(super) const METRICS: Names<13> = [
    ("answer_em", "Answer EM"),
    ("answer_f1", "Answer F1"),
    ("classification_f1", "Classification F1"),
    ("evidence_f1", "Evidence F1"),
    ("conditional_em", "EM with conditions"),
    ("conditional_f1", "F1 with conditions"),
    ("node_type", "Node type"),
    ("sibling", "Sibling"),
    ("ancestor", "Ancestor"),
    ("position", "Position"),
    ("parent_predecessor", "Parent predecessor"),
    ("tree_depth", "Tree depth"),
    ("structural", "Structural"),
];

/// Metrics that neither paper has.
const OTHER_METRICS: Names<7> = [
    ("micro_f1", "Micro F1"),
    ("rouge1", "ROUGE-1"),
    ("rouge2", "ROUGE-2"),
    ("rougeL", "ROUGE-L"),
    ("mae", "MAE (not × 100)"),
    ("pearson", "Pearson"),
    ("spearman", "Spearman"),
];

pub(super) const CONTROLS: [&str; 3] = ["control-vanilla", "control-atomic", "control-random"];

/// The rows of Table 2.
pub(super) const INFUSIONS: [&str; 10] = [
    VANILLA,
    "tok-sep",
    "tok-depth",
    "tok-type",
    "emb-depth",
    "emb-type",
    "emb-depth-tok-type",
    "emb-type-tok-type",
    "emb-type-tok-depth",
    "emb-depth-tok-depth",
];

/// The papers' spelling of a model, task or metric. Any other name stays as it is.
pub(super) fn display_name(name: &str) -> &str {
    named()
        .chain(OTHER_METRICS)
        .find(|(known, _)| *known == name)
        .map_or(name, |(_, spelling)| spelling)
}

/// Sorts the papers' names first and in their order, and others by the alphabet.
pub(super) fn order(name: &str) -> (usize, String) {
    (names().position(|known| known == name).unwrap_or(usize::MAX), name.to_owned())
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    named().map(|(name, _)| name).chain(CONTROLS).chain(INFUSIONS)
}

fn named() -> impl Iterator<Item = (&'static str, &'static str)> {
    itertools::chain!(MODELS, TASKS, METRICS)
}

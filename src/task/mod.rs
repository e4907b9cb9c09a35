//! Tasks: what to learn from an example, and how to score predictions. Nothing here uses tensors.

pub(crate) mod baseline;
mod classification;
mod conditionalqa;
mod conditions;
mod evidence_inference;
mod evidence_selection;
mod gold;
mod grade;
mod grading;
mod labels;
pub(crate) mod metrics;
mod node_classification;
pub(crate) mod prediction;
pub(crate) mod probe;
mod probing;
mod qasper;
mod question_answering;
mod record;
mod regression;
mod rst;
mod summarization;
mod tally;
#[cfg(test)]
mod tests;
mod token_spaces;

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use grading::grade;
pub(crate) use probing::ProbePrediction;
pub(crate) use record::Influence;
pub use record::{Evidence, HeadOutput, Record};
pub(crate) use tally::drop_empty_ratios;
pub use tally::{Tallies, Tally};

use crate::Result;
use crate::component::{Catalog, role};
use crate::data::dataset::{Example, Reference, Split};
use crate::support::error::{Blame, bad_input, require};
use crate::support::wording;
use crate::task::prediction::{OutputKind, Prediction, Targets};

/// The one metric that is in the data's own unit, and for which lower is better.
pub(crate) const MAE: &str = "mae";

/// Scores by name. All but `mae` are at most 1, and higher is better.
pub type Metrics = IndexMap<String, f64>;

/// The scores of subsets of a split, by the subsets' names.
pub type Breakdown = IndexMap<String, Group>;

/// A subset of a split, such as its yes-no questions.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Group {
    /// How many examples were scored.
    pub examples: usize,
    /// For a subset that is chosen by a size, such as the number of words, the mean size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean: Option<f64>,
    /// The scores on these examples.
    pub metrics: Metrics,
}

/// A task's outputs, by the names that a recipe's `heads` must use.
pub type Outputs = IndexMap<String, OutputKind>;

/// Turns references into targets, and predictions into metrics.
pub trait Task: Send + Sync {
    /// The outputs to predict. A recipe may leave some of them out.
    fn outputs(&self) -> Outputs;

    /// What the data set must [provide](crate::plugin::Dataset::provides).
    fn needs(&self) -> &[&str];

    /// Whether an example without a question is an error.
    fn needs_question(&self) -> bool {
        false
    }

    /// The target of each output for one annotation.
    fn targets(&self, reference: &Reference) -> Result<Targets>;

    /// A gold label as the task's predictions spell it.
    fn spelling(&self, label: &str) -> String {
        label.to_owned()
    }

    /// Turns a prediction into the form that is stored and scored.
    fn record(&self, example: &Example, prediction: &Prediction) -> Record {
        Record::new(example, prediction, &self.outputs())
    }

    /// Scores one record per example. Outputs that no record has get no metric.
    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics>;

    /// [`Self::score`] as counts that add up over documents. The default is right for metrics that
    /// are means over examples.
    fn tally(&self, examples: &[Example], records: &[Record]) -> Result<Tallies> {
        let count = examples.iter().filter(|example| !example.references.is_empty()).count() as f64;
        let means = self.score(examples, records)?.into_iter();
        Ok(means.map(|(name, mean)| (name, Tally(vec![[mean * count, count]]))).collect())
    }

    /// Whether a ratio that is 0 ÷ 0 on the whole split, such as the F1 of a label that neither
    /// occurs nor is predicted, is left out of its [`Tally`]. Otherwise it counts as 0.
    fn drops_empty_ratios(&self) -> bool {
        false
    }

    /// The scores of subsets of the examples, such as each type of question.
    fn breakdown(&self, _examples: &[Example], _records: &[Record]) -> Result<Breakdown> {
        Ok(Breakdown::new())
    }

    /// The records in the data set's submission format, for a split whose answers are withheld.
    fn submission(&self, _records: &[Record]) -> Option<Value> {
        None
    }

    /// How [`Self::score`] works, in a line that is shown with the results.
    fn protocol(&self) -> String;

    /// The figure that picks the best checkpoint on dev; higher is better. By default, the sum of
    /// the metrics.
    fn merit(&self, metrics: &Metrics) -> f64 {
        metrics.values().sum()
    }

    /// `docstruct score`: scores a file of predictions, under the official script's keys.
    fn score_file(&self, _request: &ScoreRequest) -> Result<Value> {
        Err(bad_input!("this task has no official scorer"))
    }
}
role!(Task, "task");

pub(crate) fn register(tasks: &mut Catalog<dyn Task>) -> Result<()> {
    tasks.add::<qasper::Qasper>("qasper")?;
    tasks.add::<evidence_inference::EvidenceInference>("evidence-inference")?;
    tasks.add::<probing::Probing>("probing")?;
    tasks.add::<conditionalqa::ConditionalQa>("conditionalqa")?;
    tasks.add::<rst::Rst>("rst")?;
    tasks.add::<question_answering::QuestionAnswering>("question-answering")?;
    tasks.add::<classification::Classification>("classification")?;
    tasks.add::<node_classification::NodeClassification>("node-classification")?;
    tasks.add::<summarization::Summarization>("summarization")?;
    tasks.add::<regression::Regression>("regression")?;
    tasks.add::<evidence_selection::EvidenceSelection>("evidence-selection")
}

/// The task that scores a model with these outputs on any data, whatever it was trained on.
pub(crate) fn generic_for(outputs: &Outputs) -> Result<Box<dyn Task>> {
    let names = ["answer", "label", "node_labels", "summary", "value", "evidence"];
    let kind = names.into_iter().find_map(|name| outputs.get(name));
    let labels = labels::Labels(kind.and_then(OutputKind::labels).unwrap_or_default().to_vec());
    Ok(match kind {
        Some(kind @ (OutputKind::Text | OutputKind::Answers)) => {
            let conditional = *kind == OutputKind::Answers;
            Box::new(question_answering::QuestionAnswering { conditional })
        }
        Some(kind @ (OutputKind::Class(_) | OutputKind::Labels(_))) => {
            let multi_label = matches!(kind, OutputKind::Labels(_));
            Box::new(classification::Classification { labels, multi_label })
        }
        Some(OutputKind::NodeLabels(_)) => {
            Box::new(node_classification::NodeClassification { labels })
        }
        Some(OutputKind::Summary) => Box::new(summarization::Summarization {}),
        Some(OutputKind::Value) => Box::new(regression::Regression {}),
        Some(OutputKind::Nodes) => Box::new(evidence_selection::EvidenceSelection {}),
        _ => return Err(bad_input!("the model gives no answers, label or evidence")),
    })
}

/// The figure that picks the best on dev: the metric `best_by`, or else the task's own.
pub(crate) fn merit(task: &dyn Task, best_by: Option<&str>, metrics: &Metrics) -> Result<f64> {
    let Some(name) = best_by else { return Ok(task.merit(metrics)) };
    let score = metrics.get(name).ok_or_else(|| {
        let help = wording::suggest(name, metrics.keys());
        bad_input!("`train.best_by` is `{name}`, which is no metric of the task on dev; {help}")
    })?;
    Ok(if name == MAE { -score } else { *score })
}

/// The outputs that any of `examples` has a target for. An annotation that the task cannot use is
/// an error.
pub(crate) fn targets_given(task: &dyn Task, examples: &[Example]) -> Result<HashSet<String>> {
    let mut given = HashSet::new();
    for example in examples {
        require!(
            example.question.is_some() || !task.needs_question(),
            "example {} has no `question`",
            example.id
        );
        for reference in &example.references {
            given.extend(
                task.targets(reference).blame(format_args!("example {}", example.id))?.into_keys(),
            );
        }
    }
    Ok(given)
}

/// The arguments of `docstruct score`.
#[derive(Debug)]
#[non_exhaustive]
pub struct ScoreRequest<'a> {
    /// One split's file, or the whole data set.
    pub gold: &'a Path,
    /// The file to score.
    pub predictions: &'a Path,
    /// Which split of a whole data set; by default the one that the predictions are for.
    pub split: Option<Split>,
    /// Whether examples without a prediction are left out, instead of counting as wrong.
    pub only_predicted: bool,
    /// Whether figures and tables are left out of the gold evidence.
    pub text_evidence_only: bool,
}

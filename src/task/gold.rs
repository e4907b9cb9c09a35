//! What every `docstruct score` needs: predictions by id, and the split that they are for.

use std::collections::HashMap;

use itertools::Itertools;

use super::ScoreRequest;
use crate::Result;
use crate::component::Catalog;
use crate::data::dataset::{DataFiles, Dataset, Example, Location};
use crate::support::error::{bad_input, require};
use crate::support::{progress, wording};

impl ScoreRequest<'_> {
    /// Two predictions for one id are an error, as neither can be preferred.
    pub(super) fn by_id<T>(&self, predictions: Vec<(String, T)>) -> Result<HashMap<String, T>> {
        match predictions.iter().map(|(id, _)| id).duplicates().next() {
            Some(id) => {
                Err(bad_input!("{}: `{id}` is predicted twice", self.predictions.display()))
            }
            None => Ok(predictions.into_iter().collect()),
        }
    }

    /// The examples of the split that was asked for, or else of the only one with predictions.
    pub(super) fn gold_split<T>(
        &self,
        dataset: &dyn Dataset,
        predictions: &HashMap<String, T>,
    ) -> Result<Vec<Example>> {
        let gold = self.gold.display();
        let data = dataset
            .load(&DataFiles::gather(&[Location(gold.to_string())])?, &Catalog::default())?;
        data.notes.iter().for_each(progress::note);
        let mut splits = data.splits;
        if let Some(split) = self.split {
            return splits.remove(&split).ok_or_else(|| bad_input!("{gold} has no {split} split"));
        }
        if splits.len() > 1 {
            splits.retain(|_, examples| {
                examples.iter().any(|example| predictions.contains_key(&example.id))
            });
        }
        require!(
            splits.len() == 1 || self.only_predicted,
            "the predictions are for {} of {gold}; name one with `--split`, or pool them with `--only-predicted`",
            wording::count(splits.len(), "split")
        );
        progress::note(format!("scoring against {}", splits.keys().join(" and ")));
        Ok(splits.into_values().flatten().collect())
    }

    /// The examples to score. Reports examples without a prediction, and predictions without an
    /// example.
    pub(super) fn scored<T>(
        &self,
        mut examples: Vec<Example>,
        predictions: &HashMap<String, T>,
    ) -> Vec<Example> {
        let is_predicted = |example: &Example| predictions.contains_key(&example.id);
        let predicted = examples.iter().filter(|example| is_predicted(example)).count();
        if predicted < predictions.len() {
            let unknown = wording::count(predictions.len() - predicted, "prediction");
            progress::note(format!("not scored, as the gold data lacks their ids: {unknown}"));
        }
        if self.only_predicted {
            examples.retain(is_predicted);
        } else if predicted < examples.len() {
            progress::note(format!(
                "{} of {} have no prediction and count as wrong; for a run with `resplit` or `limit`, add `--only-predicted`",
                examples.len() - predicted,
                wording::count(examples.len(), "example")
            ));
        }
        examples
    }
}
